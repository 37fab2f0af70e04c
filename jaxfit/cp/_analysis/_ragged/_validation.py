"""Tests of a PARAFAC2 rank: halves of the slices, held-out entries, and core consistency."""

from dataclasses import dataclass, replace

import numpy as np

from jaxfit._labelled._slices import Slices
from jaxfit._labelled._tensor import Tensor
from jaxfit.cp._analysis._compare import compare
from jaxfit.cp._analysis._core import core_consistency
from jaxfit.cp._analysis._fitted import Fitted, balanced_model
from jaxfit.cp._analysis._ragged._fitted import fitted_slices
from jaxfit.cp._analysis._validation import HELD_OUT, distinct_halves
from jaxfit.cp._divergence._verdict import polish_until_cancelled
from jaxfit.cp._parafac2 import load_slices
from jaxfit.cp._present._parafac2 import Parafac2Result
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._ragged._gauge import COLUMNS, SLICES
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._ragged_search import draw_ragged_starts
from jaxfit.cp._search._screen import screen
from jaxfit.cp._search._starts import pick

_MOST_STARTS = 4
_LEAST_NOISE = 1e-14  # As a share of the signal's variance, so that an exact fit can be solved.


@dataclass(frozen=True)
class SliceParts:
    """The `slices`, of unit norm, with masks for their `held_out` entries and for `halves`."""

    slices: Slices
    held_out: list[np.ndarray]
    halves: list[np.ndarray]
    split: int = SLICES

    def squared_misses(self, options: Options, progress: Progress) -> np.ndarray:
        """Squared errors on held-out entries, over their sum of squares.

        Each is predicted from the rest of its row, by a fit to the other half of the slices. A
        slice's own profiles follow its noise, so its error alone would fall with every term.
        """
        misses, hidden = [], []
        for half in (self.halves[0], ~self.halves[0]):
            signal, noise = self._covariance(half, options, progress)
            for k in np.flatnonzero(~half):
                x, out = self.slices.matrices[k], self.held_out[k]
                known = ~np.isnan(x) & ~out
                grams = (signal.T * known[:, None]) @ signal + noise * np.eye(options.rank)
                rows = np.linalg.solve(grams, (np.where(known, x, 0) @ signal)[..., None])[..., 0]
                misses.append((rows @ signal.T - x)[out])
                hidden.append(x[out])
        return np.concatenate(misses) ** 2 / (np.sum(np.concatenate(hidden) ** 2) or 1)

    def fitted_halves(self, options: Options, progress: Progress) -> list[tuple[Model, Model]]:
        """For each split, a model of each half, of which only the columns are to be compared."""
        pairs, quiet = [], Progress()
        for n, half in enumerate(progress.track(self.halves, "splits")):
            one, other = (replace(options, seed=options.seed + 2 * n + k) for k in (0, 1))
            fits = self._fit(half, one, quiet), self._fit(~half, other, quiet)
            pairs.append(tuple(columns_only(model, len(half)) for model, _ in fits))
        return pairs

    def similarity(self, one: Model, other: Model) -> float:
        """The least cosine between the loadings of partner terms of two halves."""
        matches = compare(one, other, ignore=SLICES).matches
        return min(m.congruence for m in matches) if len(matches) == one.rank else 0.0

    def _covariance(
        self, half: np.ndarray, options: Options, progress: Progress
    ) -> tuple[np.ndarray, float]:
        """That of a row under a fit to one half: `signal` times its transpose, plus `noise`."""
        model, error = self._fit(half, options, progress)
        scores, f, loadings = model.factors
        seen = np.concatenate([~np.isnan(self.slices.matrices[k]) for k in np.flatnonzero(half)])
        values, axes = np.linalg.eigh((scores.T @ scores) * (f.T @ f) / seen.any(axis=1).sum())
        signal = loadings @ axes * np.sqrt(np.maximum(values, 0))
        return signal, max(error / seen.sum(), _LEAST_NOISE * np.sum(signal**2)) or 1.0

    def _fit(self, half: np.ndarray, options: Options, progress: Progress) -> tuple[Model, float]:
        """From fresh starts and with no verdict: the model, and its residual sum of squares."""
        data = load_slices(self.slices.take(np.flatnonzero(half).tolist()), options)
        if data.norm == 0:
            return Model(np.zeros((levels, options.rank)) for levels in data.shape), 0.0
        options = replace(options, starts=min(options.starts, _MOST_STARTS))
        problem = data.problem(options)
        starts, values, _ = screen(
            data.rough_problem(options), draw_ragged_starts(data, options), progress
        )
        best = polish_until_cancelled(problem, pick(starts, int(np.argmin(values)))).model
        scores, f, loadings = best.factors
        error = float(problem.unpenalised().value(best)) * data.norm**2
        return Model([scores * data.norm, f, data.widened(loadings)]), error


def draw_slice_parts(
    slices: Slices, norm: float, rng: np.random.Generator, splits: int
) -> SliceParts:
    """Random parts, to be used for every rank so that the ranks can be compared entry by entry."""
    levels = list(range(len(slices.matrices)))
    held_out = [(rng.random(x.shape) < HELD_OUT) & ~np.isnan(x) for x in slices.matrices]
    halves = [np.isin(levels, half) for half in distinct_halves(levels, splits, rng)]
    units = replace(slices, matrices=tuple(x / norm for x in slices.matrices))
    return SliceParts(units, held_out, halves)


def columns_only(model: Model, slices: int) -> Model:
    """With the other modes made alike in all terms, since F is known only up to a rotation."""
    loadings = model.factors[COLUMNS]
    alike = np.ones((model.rank, model.rank))
    return Model([np.tile(model.sizes, (slices, 1)), alike, loadings])


def projected_consistency(slices: Slices, result: Parafac2Result) -> float | None:
    """Core consistency of the inner CP model, on the projected slices Pₖᵀ Xₖ."""
    fit, inner = fitted_slices(slices, result), result._inner()
    residual = np.array([p.T @ e for p, e in zip(result.projections, fit.residuals, strict=True)])
    projected = Tensor(inner.reconstruct() + residual * fit.data.norm, inner.modes)
    return core_consistency(Fitted(projected, fit.data, inner, balanced_model(inner), residual))
