"""The PARAFAC2 family."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any, ClassVar, Self, cast

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float

from jaxfit._errors import InputError
from jaxfit._labelled._given import GivenModel, GivenParafac2
from jaxfit._labelled._slices import as_slices
from jaxfit._labelled._tensor import Mode
from jaxfit.cp._divergence._finding import Finding
from jaxfit.cp._families._core_consistency import best_core, core_consistency
from jaxfit.cp._families._study import (
    Divisors,
    Draw,
    HeldOut,
    Moves,
    Part,
    Scored,
    SliceMisfits,
    Study,
)
from jaxfit.cp._families._tensor_study import MOST_NEGATIVE
from jaxfit.cp._families.parafac2._data import RaggedData, prepare_slices
from jaxfit.cp._families.parafac2._fill import filled_slices
from jaxfit.cp._families.parafac2._gauge import COLUMNS, ROWS, SLICES, alignment
from jaxfit.cp._families.parafac2._held_out import held_out_entries
from jaxfit.cp._families.parafac2._result import Parafac2Result, as_parafac2, realigned
from jaxfit.cp._families.parafac2._scores import new_slices, slice_scores
from jaxfit.cp._families.parafac2._search import draw_ragged_starts, search_slices
from jaxfit.cp._present._cautions import Support, peak_ratios
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._terms import Terms, as_terms
from jaxfit.cp._problem._model import Model
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._plan import Plan
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._search import Search
from jaxfit.cp._search._starts import compile_kernels


class Parafac2Study(Study[RaggedData, Parafac2Result]):
    """`x` is a `Slices`."""

    model: ClassVar[str] = "parafac2"
    title: ClassVar[str] = "PARAFAC2"
    lacks: ClassVar[tuple[str, ...]] = ("orthogonal", "fixed", "mesh", "noise", "loss", "delta")
    default_starts: ClassVar[int] = 8
    part_starts: ClassVar[int] = 4
    rotating: ClassVar[tuple[int, ...]] = (ROWS,)
    amount: ClassVar[str] = "area"
    no_standard_errors: ClassVar[str | None] = (
        "Every row of a PARAFAC2 slice has loadings of its own, which more data do not settle, so "
        "the delta method does not apply. cp.resample gives standard errors from the slices."
    )

    @classmethod
    def of(cls, x: Any, noise: Any = None, mesh: Mesh | None = None) -> Self:
        return cls(as_slices(x))

    @classmethod
    def recognises(cls, model: Any) -> bool:
        return hasattr(model, "projections")

    @classmethod
    def terms(cls, model: Any) -> Terms:
        return as_terms((model.weights, list(model.factors)))

    @classmethod
    def to_tensorly(cls, model: Any, tensorly: ModuleType) -> Any:
        parts = (list(map(tensorly.tensor, part)) for part in (model.factors, model.projections))
        return tensorly.parafac2_tensor.Parafac2Tensor((tensorly.tensor(model.weights), *parts))

    def factor_shape(self, rank: int) -> tuple[int, ...]:
        return len(self.x.matrices), rank, self.x.matrices[0].shape[1]

    def observed_levels(self) -> list[Bool[np.ndarray, " levels"]]:
        seen = np.array([(~np.isnan(matrix)).any(axis=0) for matrix in self.x.matrices])
        return [seen.sum(axis=1) > 0, np.zeros(0, bool), seen.sum(axis=0) > 0]

    @classmethod
    def check_samples(cls, modes: Sequence[Mode], n: int) -> None:
        """Rows do not correspond between slices, and the projections tie the columns together."""
        if n != SLICES:
            raise InputError(
                f"PARAFAC2's samples are its slices, {modes[SLICES].name}, and cannot be "
                f"{modes[n].name}. Put the samples in the first mode."
            )

    @classmethod
    def default_samples(cls) -> int:
        return SLICES

    # Fitting

    def check(self, options: Options) -> None:
        if ROWS in options.nonnegative:
            first, rows, last = (mode.name for mode in self.modes)
            raise InputError(
                f"nonnegative: PARAFAC2 cannot keep the profiles over {rows} non-negative. List "
                f"the other modes, {first} and {last}: nonnegative=[{SLICES}, {COLUMNS}], or "
                f"--nonnegative {SLICES},{COLUMNS}."
            )
        self._check_smooth(options)
        slices, _, columns = self.factor_shape(options.rank)
        shape = slices, min(max(1, *map(len, self.x.matrices)), columns), columns
        most = math.prod(shape) // max(shape)
        # A spare term cannot be left at zero here, since it changes every slice's projection.
        if options.rank > most and not (options.bound or options.ridge):
            raise InputError(
                f"rank {options.rank} is more than any tensor of shape {shape} can need, which "
                f"is {most} at the very most. Lower the rank."
            )

    def _check_smooth(self, options: Options) -> None:
        first, rows, last = (mode.name for mode in self.modes)
        if ROWS in (options.smooth or ()):
            raise InputError(
                f"smooth: PARAFAC2's profiles over {rows} are Pₖ F, and each slice's Pₖ is free to "
                f"turn any F off the splines. Smooth {last}. If the rows correspond between "
                "slices, fit a CP model, in which each slice may still have rows of its own."
            )
        if SLICES in (options.smooth or ()) and SLICES not in options.nonnegative:
            raise InputError(
                f"smooth: each slice's Pₖ can take up a change of sign, so scores that are free in "
                f"sign trace no curve along {first}. Make {first} non-negative too."
            )

    def prepared(self, options: Options) -> RaggedData:
        is_free = COLUMNS not in (*options.nonnegative, *(options.smooth or ()))
        return prepare_slices(self.x, options.rank, turn_columns=is_free)

    def starts(self, data: RaggedData, options: Options, batch: int = 0) -> Model:
        return draw_ragged_starts(data, options, batch)

    def first_start(self, init: Any) -> Terms:
        if not self.recognises(init):
            raise InputError("init must be a result of cp.parafac2, or TensorLy's Parafac2Tensor.")
        return Terms(init.weights, tuple(init.factors))

    def search(self, data: RaggedData, options: Options, plan: Plan, progress: Progress) -> Search:
        compile_kernels(data.screening_problem(options), plan.first)
        return search_slices(data, options, plan, progress)

    def presented(self, result: Result, data: RaggedData, best: Finding) -> Parafac2Result:
        return as_parafac2(result, data, data.problem(result.options), best)

    # A result beside its data

    def support(self, data: RaggedData, result: Parafac2Result, n: int) -> Support:
        if not data.has_gaps:
            return super().support(data, result, n)
        scores, _, loadings = map(np.abs, result.factors)
        peaks, seen = np.zeros((2, result.rank)), np.zeros(scores.shape)
        for k, (matrix, profiles) in enumerate(zip(self.x.matrices, result.profiles, strict=True)):
            patterns = np.abs(profiles)[:, None] * loadings
            observed = ~np.isnan(matrix)
            own = [patterns[where].max(axis=0, initial=0) for where in (~observed, observed)]
            peaks = np.maximum(peaks, scores[k] * own)
            seen[k] = np.sum(patterns[observed] ** 2, axis=0)
        return Support(peak_ratios(*peaks), seen, seen)

    def check_shape(self, result: Parafac2Result) -> None:
        fitted = [(len(rows), result.shape[COLUMNS]) for rows in result.projections]
        if [matrix.shape for matrix in self.x.matrices] != fitted:
            raise InputError(
                "These slices differ in number or shape from those that were fitted. Give the data "
                "that were fitted; for new slices, use cp.score."
            )

    def error(self, data: RaggedData, result: Parafac2Result) -> float:
        return math.sqrt(sum(np.sum(own**2) for own in self._unit_residuals(data, result)))

    def residuals(self, result: Parafac2Result) -> list[np.ndarray]:
        return list(map(np.subtract, self.x.matrices, result.reconstruct()))

    def _unit_residuals(self, data: RaggedData, result: Parafac2Result) -> list[np.ndarray]:
        return [np.nan_to_num(own / (data.norm or 1)) for own in self.residuals(result)]

    def slice_misfits(self, data: RaggedData, result: Parafac2Result) -> Mapping[int, SliceMisfits]:
        squares = np.array([np.sum(own**2, axis=0) for own in self._unit_residuals(data, result)])
        return {
            SLICES: SliceMisfits(squares.sum(axis=1), data.counts[SLICES]),
            COLUMNS: SliceMisfits(squares.sum(axis=0), data.counts[COLUMNS]),
        }

    def filled(self, given: Any, data: RaggedData, result: Parafac2Result) -> Any:
        return filled_slices(given, self.x, data.covered[COLUMNS], result)

    def core_consistency(self, data: RaggedData, result: Parafac2Result) -> float | None:
        """That of the inner CP model, on the projected slices Pₖᵀ Xₖ."""
        pairs = zip(result.projections, self._unit_residuals(data, result), strict=True)
        projected = np.array([projection.T @ residuals for projection, residuals in pairs])
        return core_consistency(result, partial(best_core, projected, 1.0))

    def could_be_nonnegative(self, data: RaggedData, options: Options) -> set[int]:
        """Non-negative scores suit any data, and loadings those that have little below zero."""
        below = sum(np.nansum(np.minimum(x / (data.norm or 1), 0) ** 2) for x in self.x.matrices)
        return {SLICES, COLUMNS} if below <= MOST_NEGATIVE else {SLICES}

    def moves(self) -> Moves:
        raise InputError(
            "PARAFAC2's second factor is known only up to a rotation, so it has no derivative in "
            "the data. cp.resample shows how the scores and the loadings vary."
        )

    # Parts of the data

    def drawn(self, n: int, draw: Draw) -> Part:
        levels = draw[draw >= 0]
        return Part(Parafac2Study(self.x.take(levels.tolist())), levels)

    def lined_up(self, finding: Finding, data: RaggedData, like: Model) -> Finding:
        return realigned(finding, data, like)

    def held_out(self, n: int, rng: np.random.Generator) -> HeldOut:
        return held_out_entries(self.x, rng, Parafac2Study)

    # A model from elsewhere

    def narrowed(self, n: int, levels: Sequence[int]) -> Self:
        if n == SLICES:
            return replace(self, x=self.x.take(levels))
        matrices = tuple(matrix[:, list(levels)] for matrix in self.x.matrices)
        modes = (*self.modes[:COLUMNS], self.modes[COLUMNS].take(levels))
        return replace(self, x=replace(self.x, matrices=matrices, modes=modes))

    def given_error(self, data: RaggedData, given: GivenModel) -> float:
        """With its own projections, where the solvers would take the best ones."""
        scores, f, loadings = given.factors
        squares = 0.0
        for k, projection in enumerate(cast(GivenParafac2, given).projections):
            matrix = self.x.matrices[k]
            if len(matrix) != len(projection):  # One of them may be padded with absent rows.
                matrix = matrix[~np.isnan(matrix).all(axis=1)]
            if len(matrix) != len(projection):
                projection = projection[projection.any(axis=1)]
            if projection.shape != (len(matrix), len(f)) or not np.isfinite(projection).all():
                raise InputError(
                    f"In {self.x.name(k)}, the data have {len(matrix)} rows, so the model needs a "
                    f"finite projection of shape {(len(matrix), len(f))}, and has one of shape "
                    f"{projection.shape}. Give the slices that it was fitted to."
                )
            own = projection @ f * (scores[k] * given.weights) @ loadings.T
            squares += np.nansum(((matrix - own) / data.norm) ** 2)
        return math.sqrt(squares)

    @classmethod
    def near(cls, model: Model, like: Model) -> Model:
        (scores, f, loadings), (signs, turn) = model.factors, alignment(model, like)
        return Model([signs * scores, turn @ f, loadings])

    # Samples, fitted or new

    @classmethod
    def of_new(cls, new: Any, result: Parafac2Result, n: int, preprocessing: Any) -> Self:
        return cls(new_slices(new, result, preprocessing))

    def scored(self, result: Parafac2Result, n: int) -> Scored:
        return slice_scores(self.x, result)

    @classmethod
    def amounts(
        cls, result: Parafac2Result, n: int, divisors: Divisors
    ) -> Float[np.ndarray, "samples rank"]:
        """The sum of each term over a slice's rows and columns: its area in the total signal."""
        scores, _, loadings = result.factors
        of_slices, of_rows, of_columns = divisors
        areas = [of_rows[: len(profiles)] @ profiles for profiles in result.profiles]
        return result.weights * scores * of_slices[:, None] * areas * (of_columns @ loadings)
