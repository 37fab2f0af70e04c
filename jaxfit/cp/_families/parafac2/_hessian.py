"""PARAFAC2's Hessian: that of CP on the projected slices, less what the Pₖ gain by moving too.

With Xₖ Mₖᵀ = U Σ Vᵀ, a change dM lets Pₖ gain a sum of squares in two ways. It can turn in the
plane of two singular vectors, which gains (yᵢ·dmⱼ − yⱼ·dmᵢ)² / (σᵢ + σⱼ), where y and dm are the
rows of Uᵀ X and Vᵀ dM. And it can tilt towards the part Z of X that lies outside U, which gains
‖Z dmⱼ‖² / σⱼ.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxfit.cp._arrays import Array, Blocks, Scalar, Stacked
from jaxfit.cp._families.dense._complete import Complete
from jaxfit.cp._families.parafac2._absent import absent_terms, is_smooth, spare_pull
from jaxfit.cp._families.parafac2._gain import LessGain, complete_gain, gain_with_gaps, twists
from jaxfit.cp._families.parafac2._gaps import Each, Entries, Inner
from jaxfit.cp._families.parafac2._gauge import COLUMNS, ROWS, SLICES
from jaxfit.cp._families.parafac2._polar import Singular, reciprocal
from jaxfit.cp._problem._blocks import apply
from jaxfit.cp._problem._contract import Pairs, pair_contractions
from jaxfit.cp._problem._hessian import Coupling, Expansion, Hessian
from jaxfit.cp._problem._kernel import Kernel, crop
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._model import Model, spans
from jaxfit.cp._problem._objective import gradient_of
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import full_tensor

if TYPE_CHECKING:
    from jaxfit.cp._families.parafac2._observations import Ragged

# Past this many column loadings, or entries in the slices' Gram matrices, products are quicker.
_MOST_LOADINGS, _MOST_HELD = 500, 1 << 25


class Survey(NamedTuple):
    """How each slice meets one model.

    Attributes:
        filled: The slices with the model's values in their gaps, if they have any.
        singular: That of each Xₖ Mₖᵀ.
        along: Each slice, multiplied by the transpose of its `singular.u`.
        proved: Whether its Pₖ is shown to be the best, which gaps can leave open.
        clear_rank: How many of the singular values are clear of zero.
        most_rank: How many could be. Below that lies a kink.
    """

    filled: Entries | None
    singular: Singular
    along: Inner
    misfits: Each
    proved: Bool[Array, " slices"]
    clear_rank: Int[Array, " slices"]
    most_rank: Int[Array, " slices"]


class _Gain(NamedTuple):
    """Its second derivatives. The `shared` rows are those of F and then of the columns."""

    scores: Float[np.ndarray, "slices rank rank"]
    mixed: Float[np.ndarray, "slices rank shared rank"]
    shared: Float[np.ndarray, "shared rank shared rank"]


def expand_ragged(slices: "Ragged", problem: Problem, model: Model) -> Expansion:
    count, inner, columns = model.shape
    gradient, slopes, survey = _by_projection(slices, problem.loss, problem.ridge, model)
    held, x = Complete(model, problem.ridge, slopes), np.asarray(slices.x)[:count, :, :columns]
    u, values, v = (part[:count] for part in survey.singular)
    v, along = v[:, :inner], survey.along[:count, :, :columns]
    if slices.observed is not None:
        observed, m = np.asarray(slices.observed)[:count, :, :columns], full_tensor(model.factors)
        hessian = LessGain(held, model, gain_with_gaps(x, observed, u @ v.mT, m))
    elif columns * model.rank > _MOST_LOADINGS or count * columns**2 > _MOST_HELD:
        hessian = LessGain(held, model, complete_gain(x - u @ along, values, v, along))
    else:
        turning, tilting = (
            _turning(values, v, along, model),
            _tilting(x - u @ along, values, v, model),
        )
        hessian = _Projected(
            held, _Gain(*(2 * (a + b) for a, b in zip(turning, tilting, strict=True)))
        )
    gradient, smooth = _one_sided(problem, model, gradient, survey)
    hessian.interacting, hessian.smooth = (ROWS, COLUMNS), bool(smooth.all())
    return Expansion(gradient, hessian)


def smooth_slices(problem: Problem, model: Model) -> Bool[np.ndarray, " slices"]:
    """Whether each slice's part of the objective is smooth enough for a proof."""
    gradient, _, survey = _by_projection(problem.observations, problem.loss, problem.ridge, model)
    return _one_sided(problem, model, gradient, survey)[1]


def _one_sided(
    problem: Problem, model: Model, gradient: Model, survey: Survey
) -> tuple[Model, Bool[np.ndarray, " slices"]]:
    """The gradient with each absent term's slope taken from above, and which slices are smooth."""
    slopes, *others = crop(gradient, model).factors
    absent = absent_terms(problem, model)
    if absent.any():
        count, _, columns = model.shape
        slices: Any = problem.observations
        x = np.asarray(slices.x if survey.filled is None else survey.filled)[:count, :, :columns]
        slopes = slopes - absent * spare_pull(x, survey, model)
    return Model([slopes, *others]), is_smooth(survey, absent, slopes)


def surveyed(problem: Problem, model: Model) -> Survey:
    """As NumPy arrays that are still padded."""
    slices, model = problem.observations.unsmoothed, problem.observations.at_levels(model)
    return _by_projection(slices, problem.loss, problem.ridge, model)[2]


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
    slices: "Ragged", loss: Loss, ridge: Scalar, model: Model
) -> tuple[Model, Pairs, Survey]:
    m = slices.inner(model)
    survey = slices.survey(m)
    slope = 2 * (m - survey.singular.v @ survey.along)
    slopes = pair_contractions(slope, [factor.T for factor in model.factors])
    return gradient_of(slices, loss, ridge, model), slopes, survey


def _turning(values: np.ndarray, v: np.ndarray, along: np.ndarray, model: Model) -> _Gain:
    """Each plane of each slice gains the square of one linear function of the step."""
    scores, f, loadings = model.factors
    turns = twists(values, v, along)  # (slices, planes, inner, columns)
    on_loadings = turns @ loadings

    # That function's slopes: in the slice's own scores, and in the rows that all slices share.
    own = np.sum(on_loadings * f, axis=2)  # (slices, planes, rank)
    shared = np.concatenate([on_loadings, turns.mT @ f], axis=2) * scores[:, None, None]

    return _Gain(
        scores=own.mT @ own,
        mixed=_contract("kpr,kpis->kris", own, shared),
        shared=_contract("kpir,kpjs->irjs", shared, shared),
    )


def _tilting(outside: np.ndarray, values: np.ndarray, v: np.ndarray, model: Model) -> _Gain:
    """CP's Gauss-Newton part for each slice, with V Σ⁻¹ Vᵀ and Zᵀ Z as the modes' metrics.

    In the subscripts, k is a slice, r and s are terms, and i and j are rows of F or of A.
    """
    scores, f, a = model.factors
    f_metric = v * reciprocal(values)[:, None] @ v.mT
    a_metric = outside.mT @ outside
    f_image = f_metric @ f
    a_image = a_metric @ a
    f_gram = f.T @ f_image
    a_gram = a.T @ a_image
    score_pairs = scores[:, :, None] * scores[:, None]

    scores_with_f = np.einsum("kir,krs->kris", f_image, a_gram * scores[:, None])
    scores_with_a = np.einsum("kir,krs->kris", a_image, f_gram * scores[:, None])

    f_with_f = _contract("kij,krs->irjs", f_metric, score_pairs * a_gram)
    a_with_a = _contract("kij,krs->irjs", a_metric, score_pairs * f_gram)
    weighted = np.einsum("kis,krs->kirs", f_image, score_pairs)
    f_with_a = _contract("kirs,kjr->irjs", weighted, a_image)
    a_with_f = np.einsum("irjs->jsir", f_with_a)

    rows_of_f = np.concatenate([f_with_f, f_with_a], axis=2)
    rows_of_a = np.concatenate([a_with_f, a_with_a], axis=2)
    return _Gain(
        scores=f_gram * a_gram,
        mixed=np.concatenate([scores_with_f, scores_with_a], axis=2),
        shared=np.concatenate([rows_of_f, rows_of_a]),
    )


def _contract(subscripts: str, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """`einsum` by matrix products, where its own loops would be many times slower."""
    return np.einsum(subscripts, one, other, optimize=True)
