"""The user's slices as the solvers see them: compressed, padded and on one scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import jax
import numpy as np
from jaxtyping import Float

from jaxfit._errors import InputError
from jaxfit._labelled._slices import Slices, own_rows
from jaxfit.cp._families.parafac2._gauge import COLUMNS
from jaxfit.cp._families.parafac2._hessian import surveyed
from jaxfit.cp._families.parafac2._observations import Ragged
from jaxfit.cp._problem._kernel import padded_rank, padded_shape
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._search._data import Data, checked_norm
from jaxfit.cp._search._options import Options

_MOST_PADDED = 1 << 27  # Entries: 1 GiB of float64.
_IMPUTATIONS = 20


@dataclass(frozen=True, kw_only=True)
class RaggedData(Data):
    """`counts` are those of the inner tensor that the user sees.

    Attributes:
        slices: As they were given.
        imputed: The `observations`, with any gaps filled from the `leading` axes. Sweeps on these
            cost a small part as much, and lead to good starts.
        basis: If the columns were compressed, the solvers' loadings are coordinates in this.
        leading: The principal axes of all the rows, in the solvers' columns, each times its length.
    """

    observations: Ragged  # type: ignore
    imputed: Ragged
    slices: Slices
    basis: Float[np.ndarray, "columns kept"] | None
    leading: Float[np.ndarray, "kept axes"] = field(repr=False)

    @property
    def has_gaps(self) -> bool:
        return self.observations.has_gaps

    def problem(self, options: Options) -> Problem:
        problem = super().problem(options)
        if self.basis is None:
            return problem
        rows = sum(map(len, self.fitted_rows[:COLUMNS])) + self.basis.shape[1]
        return replace(problem, present=np.ones((rows, 1), bool))

    def screening_problem(self, options: Options) -> Problem:
        """On the `imputed` slices."""
        energy = np.sum(np.asarray(self.imputed.x) ** 2)
        imputed = self.smoothed(self.imputed)
        return replace(
            self.problem(options), observations=imputed, energy=energy, fully_observed=True
        )

    def widened(self, loadings: np.ndarray) -> np.ndarray:
        """From the solvers' columns to the user's."""
        return loadings if self.basis is None else self.basis @ loadings

    def to_user(self, model: Model) -> Model:
        scores, f, loadings = super().to_user(model).factors
        return Model([scores, f, self.widened(loadings)])

    def to_solver(self, models: Model) -> Model:
        scores, f, loadings = super().to_solver(models).factors
        return Model([scores, f, loadings if self.basis is None else self.basis.T @ loadings])

    def projections(self, problem: Problem, model: Model) -> tuple[np.ndarray, ...]:
        """The best Pₖ for a model in the user's columns, with a row of zeros for an absent row."""
        scores, f, loadings = model.factors
        filled = surveyed(problem, self.to_solver(model)).filled if self.has_gaps else None
        seen, projections = self.counts[COLUMNS] > 0, []
        for k, matrix in enumerate(self.slices.matrices):
            gappy, whole = _rows_by_kind(matrix, seen)
            x = np.where(seen, matrix, 0) / (self.norm or 1)
            if filled is not None:
                x[gappy] = filled[k, : np.count_nonzero(gappy), : len(seen)]
            u, _, vt = np.linalg.svd(
                x[gappy | whole] @ loadings * scores[k] @ f.T, full_matrices=False
            )
            projections.append(np.zeros((len(matrix), len(f))))
            projections[-1][gappy | whole] = u @ vt
        return tuple(projections)


def prepare_slices(slices: Slices, rank: int, turn_columns: bool) -> RaggedData:
    """Only XₖᵀXₖ matters, so a slice's complete rows are replaced by a triangle once and for all.

    With `turn_columns`, as when they are free in sign, columns that outnumber the rows of all the
    slices are compressed as well.
    """
    counts = np.array([np.sum(~np.isnan(matrix), axis=0) for matrix in slices.matrices])
    seen = counts.sum(axis=0) > 0
    kinds = [_rows_by_kind(matrix, seen) for matrix in slices.matrices]
    _check_rows(slices, kinds, rank)
    complete = not any(gappy.any() for gappy, _ in kinds)
    lengths = [_compressed_length(len(seen), *kind, rank) for kind in kinds]
    turns = turn_columns and complete and 2 * sum(lengths) <= len(seen)
    _check_padding(slices, lengths, sum(lengths) if turns else len(seen), rank)

    peak = max(np.nanmax(np.abs(matrix)) for matrix in slices.matrices)
    parts = [
        _compressed(np.where(seen, matrix, 0) / (peak or 1), *kind, rank)
        for matrix, kind in zip(slices.matrices, kinds, strict=True)
    ]
    rows = np.nan_to_num(np.concatenate(parts))
    length, basis = float(np.linalg.norm(rows)), None
    if turns and length:
        basis, upper = np.linalg.qr(rows.T)
        basis, rows = basis * seen[:, None], upper.T
        parts = np.split(rows, np.cumsum([len(part) for part in parts[:-1]]))
    rows, parts = rows / (length or 1), [part / (length or 1) for part in parts]
    observations = imputed = _padded(parts, rank, complete)
    if not complete:
        rows = _imputed(np.concatenate(parts), rank)
        filled = np.split(rows, np.cumsum([len(part) for part in parts[:-1]]))
        imputed = _padded([np.linalg.qr(part).R for part in filled], rank, True)
    return RaggedData(
        observations=observations,
        imputed=imputed,
        norm=checked_norm(float(peak), length),
        counts=[counts.sum(axis=1), np.full(rank, counts.sum()), counts.sum(axis=0)],
        modes=slices.modes,
        notices=slices.notices,
        slices=slices,
        basis=basis,
        leading=_leading(rows, 2 * rank),
    )


def _rows_by_kind(matrix: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have gaps, and those that have none. The rest are absent."""
    observed, most = np.sum(~np.isnan(matrix), axis=1), np.count_nonzero(seen)
    return (observed > 0) & (observed < most), (observed > 0) & (observed == most)


def _check_rows(slices: Slices, kinds: Sequence[tuple[np.ndarray, np.ndarray]], rank: int) -> None:
    for k, (matrix, (gappy, whole)) in enumerate(zip(slices.matrices, kinds, strict=True)):
        if (rows := np.count_nonzero(gappy | whole)) < rank:
            raise InputError(
                f"Rank {rank} needs that many rows with data in every slice, and {slices.name(k)} "
                f"has {rows}. Leave it out{', or lower the rank' if rows else ''}."
            )
        if thin := np.flatnonzero(gappy & (np.sum(~np.isnan(matrix), axis=1) < rank)).tolist():
            row = own_rows(slices.modes, k).label(thin[0])
            raise InputError(
                f"Row {row} of {slices.name(k)} has too few observed "
                f"entries to place it among {rank} terms. Remove the row, or lower the rank."
            )


def _compressed(matrix: np.ndarray, gappy: np.ndarray, whole: np.ndarray, rank: int) -> np.ndarray:
    """The rows with gaps come first."""
    tall = _is_tall(whole, matrix.shape[1], rank)
    return np.concatenate(
        [matrix[gappy], np.linalg.qr(matrix[whole], mode="r") if tall else matrix[whole]]
    )


def _compressed_length(columns: int, gappy: np.ndarray, whole: np.ndarray, rank: int) -> int:
    kept = columns if _is_tall(whole, columns, rank) else np.count_nonzero(whole)
    return int(np.count_nonzero(gappy) + kept)


def _is_tall(whole: np.ndarray, columns: int, rank: int) -> bool:
    """Whether a slice has enough `whole` rows for a triangle to take their place."""
    return bool(np.count_nonzero(whole) > max(columns, rank))


def _padded_shape(lengths: Sequence[int], columns: int, rank: int) -> tuple[int, ...]:
    return padded_shape((len(lengths), max(padded_rank(rank), *lengths), columns))


def _check_padding(slices: Slices, lengths: Sequence[int], columns: int, rank: int) -> None:
    """This needs only the slices' sizes, and so comes before the work of compressing them."""
    entries = math.prod(_padded_shape(lengths, columns, rank))
    if entries > max(_MOST_PADDED, 4 * sum(lengths) * columns):
        raise InputError(
            f"Every slice is padded to the length of {slices.name(int(np.argmax(lengths)))}, which "
            f"would take {8 * entries / 2**30:.3g} GiB. Leave out or split the longest slices."
        )


def _padded(parts: Sequence[np.ndarray], rank: int, complete: bool) -> Ragged:
    inner = padded_rank(rank)
    shape = _padded_shape(list(map(len, parts)), parts[0].shape[1], rank)
    x = np.zeros(shape)
    for padded, part in zip(x, parts, strict=False):
        padded[: len(part), : part.shape[1]] = part
    gaps = np.isnan(x)
    x[gaps] = 0
    ranks = np.where(gaps.any(axis=(1, 2)), rank, _ranks_up_to(rank, x))
    arrays = (x, None if complete else 1.0 * ~gaps, 1.0 * (np.arange(inner) < rank), ranks)
    return Ragged(*jax.device_put(arrays))


def _ranks_up_to(rank: int, x: np.ndarray) -> np.ndarray:
    """A few random mixtures of a matrix's columns have its rank, up to their number."""
    mixed = x @ np.random.default_rng(0).standard_normal((x.shape[2], rank + 2))
    return np.minimum(np.linalg.matrix_rank(mixed), rank)


def _imputed(rows: np.ndarray, rank: int) -> np.ndarray:
    """With the gaps filled by principal components, in turn with finding those."""
    gaps, rows = np.isnan(rows), np.nan_to_num(rows)
    axes = _leading(rows, rank)
    for _ in range(_IMPUTATIONS):
        axes = np.linalg.qr(rows.T @ (rows @ axes)).Q
        rows = np.where(gaps, rows @ axes @ axes.T, rows)
    return rows


def _leading(rows: np.ndarray, count: int) -> np.ndarray:
    """By a few steps of subspace iteration, which is accurate enough to start from."""
    axes = np.random.default_rng(0).standard_normal((rows.shape[1], count + 2))
    for _ in range(3):
        axes = np.linalg.qr(rows.T @ (rows @ axes)).Q
    _, lengths, turn = np.linalg.svd(rows @ axes, full_matrices=False)
    return (axes @ turn.T * lengths)[:, :count]
