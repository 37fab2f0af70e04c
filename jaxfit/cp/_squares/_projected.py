"""PARAFAC2's Hessian: that of CP on the projected slices, less what the Pₖ gain by moving too.

With Xₖ Mₖᵀ = U Σ Vᵀ, a change dM lets Pₖ gain a sum of squares in two ways. It can turn in the
plane of two singular vectors, which gains (yᵢ·dmⱼ − yⱼ·dmᵢ)² / (σᵢ + σⱼ), where y and dm are the
rows of Uᵀ X and Vᵀ dM. And it can tilt towards the part Z of X that lies outside U, which gains
‖Z dmⱼ‖² / σⱼ.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Blocks, Scalar, Stacked
from jaxfit.cp._problem._blocks import apply
from jaxfit.cp._problem._contract import Pairs, pair_contractions
from jaxfit.cp._problem._hessian import Coupling, Expansion, Hessian
from jaxfit.cp._problem._kernel import Kernel, crop
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._model import Model, spans
from jaxfit.cp._problem._problem import Problem, gradient_of
from jaxfit.cp._problem._ragged._gauge import COLUMNS, ROWS, SLICES
from jaxfit.cp._problem._ragged._polar import reciprocal
from jaxfit.cp._problem._ragged._slices import Ragged, Survey
from jaxfit.cp._problem._terms import full_tensor
from jaxfit.cp._squares._complete import Complete
from jaxfit.cp._squares._regained import Regained, complete_gain, gain_with_gaps, twists

# Past this many column loadings, or entries in the slices' Gram matrices, products are quicker.
_MOST_LOADINGS, _MOST_HELD = 500, 1 << 25


class _Gain(NamedTuple):
    """Its second derivatives. The `shared` rows are those of F and then of the columns."""

    scores: Float[np.ndarray, "slices rank rank"]
    mixed: Float[np.ndarray, "slices rank shared rank"]
    shared: Float[np.ndarray, "shared rank shared rank"]


def expand_ragged(problem: Problem, model: Model) -> Expansion:
    slices, (count, inner, columns) = problem.observations, model.shape
    assert isinstance(slices, Ragged)
    gradient, slopes, survey = _by_projection(slices, problem.loss, problem.ridge, model)
    held, x = Complete(model, problem.ridge, slopes), np.asarray(slices.x)[:count, :, :columns]
    u, values, v = (part[:count] for part in survey.singular)
    v, along = v[:, :inner], survey.along[:count, :, :columns]
    if slices.observed is not None:
        observed, m = np.asarray(slices.observed)[:count, :, :columns], full_tensor(model.factors)
        hessian = Regained(held, model, gain_with_gaps(x, observed, u @ v.mT, m))
    elif columns * model.rank > _MOST_LOADINGS or count * columns**2 > _MOST_HELD:
        hessian = Regained(held, model, complete_gain(x - u @ along, values, v, along))
    else:
        turning, tilting = (
            _turning(values, v, along, model),
            _tilting(x - u @ along, values, v, model),
        )
        hessian = _Projected(
            held, _Gain(*(2 * (a + b) for a, b in zip(turning, tilting, strict=True)))
        )
    hessian.interacting, hessian.smooth = (ROWS, COLUMNS), bool(survey.smooth.all())
    return Expansion(crop(gradient, model), hessian)


def surveyed(problem: Problem, model: Model) -> Survey:
    """As NumPy arrays that are still padded."""
    return _by_projection(problem.observations, problem.loss, problem.ridge, model)[2]


class _Projected(Hessian):
    def __init__(self, held: Hessian, gain: _Gain) -> None:
        self.held, self.gain, self.shape = held, gain, held.shape
        self.rows = dict(zip((ROWS, COLUMNS), spans(held.shape[1:]), strict=True))

    @cached_property
    def blocks(self) -> list[Blocks]:  # type: ignore
        scores, *others = self.held.blocks
        return [scores - self.gain.scores, *others]

    def product(self, step: Stacked) -> Stacked:
        gain, (scores, shared) = self.gain, np.split(step, [self.shape[SLICES]])
        of_scores = apply(gain.scores, scores) + np.tensordot(gain.mixed, shared)
        of_shared = np.tensordot(scores, gain.mixed) + np.tensordot(gain.shared, shared)
        return self.held.product(step) - np.concatenate([of_scores, of_shared])

    def coupling(self, n: int, m: int) -> Coupling:
        if n > m:
            return self.coupling(m, n).transpose(3, 2, 1, 0)
        gain = self.gain.mixed if n == SLICES else self.gain.shared[self.rows[n]]
        held = 0 if n == m else self.held.coupling(n, m)
        return held - gain[:, :, self.rows[m]].swapaxes(2, 3)


@Kernel
def _by_projection(
    slices: Ragged, loss: Loss, ridge: Scalar, model: Model
) -> tuple[Model, Pairs, Survey]:
    m = slices.inner(model)
    survey = slices.survey(m)
    slope = 2 * (m - survey.singular.v @ survey.along)
    slopes = pair_contractions(slope, [factor.T for factor in model.factors])
    return gradient_of(slices, loss, ridge, model), slopes, survey


def _turning(values: np.ndarray, v: np.ndarray, along: np.ndarray, model: Model) -> _Gain:
    (scores, f, loadings), rank, turns = model.factors, model.rank, twists(values, v, along)
    on_loadings = turns @ loadings
    own = np.sum(on_loadings * f, axis=2)
    shared = np.concatenate([on_loadings, turns.mT @ f], axis=2) * scores[:, None, None]
    rows = shared.shape[2]
    flat = shared.reshape(-1, rows * rank)
    mixed = own.mT @ shared.reshape(*own.shape[:2], -1)
    return _Gain(
        own.mT @ own,
        mixed.reshape(-1, rank, rows, rank),
        (flat.T @ flat).reshape(rows, rank, rows, rank),
    )


def _tilting(outside: np.ndarray, values: np.ndarray, v: np.ndarray, model: Model) -> _Gain:
    """CP's Gauss-Newton part for each slice, with V Σ⁻¹ Vᵀ and Zᵀ Z as the modes' metrics."""
    scores, f, loadings = model.factors
    of_rows, of_columns = v * reciprocal(values)[:, None] @ v.mT, outside.mT @ outside
    f_image, image = of_rows @ f, of_columns @ loadings
    f_gram, gram = f.T @ f_image, loadings.T @ image
    pairs = scores[:, :, None] * scores[:, None]
    with_f, with_columns = (g * scores[:, None] for g in (gram, f_gram))
    mixed = [
        f_image.mT[..., None] * with_f[:, :, None],
        image.mT[..., None] * with_columns[:, :, None],
    ]
    ff = np.tensordot(of_rows, pairs * gram, (0, 0)).swapaxes(1, 2)
    aa = np.tensordot(of_columns, pairs * f_gram, (0, 0)).swapaxes(1, 2)
    fa = (f_image[:, :, None] * pairs[:, None]).transpose(2, 1, 3, 0)  # At [r, i, s, k].
    fa = (fa @ image.transpose(2, 0, 1)[:, None]).transpose(1, 0, 3, 2)
    shared = [np.concatenate(row, axis=2) for row in ([ff, fa], [fa.transpose(2, 3, 0, 1), aa])]
    return _Gain(f_gram * gram, np.concatenate(mixed, axis=2), np.concatenate(shared))
