"""The coupled family."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float

from jaxfit._errors import InputError
from jaxfit._labelled._coupled import SAMPLES, as_coupled
from jaxfit._labelled._new_views import lined_up_views
from jaxfit._labelled._tensor import Mode
from jaxfit.cp._arguments import Request
from jaxfit.cp._divergence._finding import Finding, Verdict
from jaxfit.cp._families._deviances import held_out_shares
from jaxfit.cp._families._study import (
    Divisors,
    Draw,
    HeldOut,
    Part,
    PartFit,
    Scored,
    SliceMisfits,
    Study,
    taken,
)
from jaxfit.cp._families._tensor_study import MOST_NEGATIVE
from jaxfit.cp._families.coupled._data import CoupledData, norm_of, prepare_views, view_scales
from jaxfit.cp._families.coupled._fill import filled_views
from jaxfit.cp._families.coupled._result import CoupledResult
from jaxfit.cp._families.coupled._scores import sample_scores
from jaxfit.cp._families.coupled._shares import cancelling_in_views, with_views
from jaxfit.cp._families.dense._hidden import hidden_cells, visit_modes
from jaxfit.cp._families.dense._support import support_of
from jaxfit.cp._present._cautions import Support
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._terms import Terms
from jaxfit.cp._problem._contract import slice_sums
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._terms import full_tensor, unit_columns
from jaxfit.cp._problem._views import Views
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._plan import Plan
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._search import Search, search
from jaxfit.cp._search._starts import compile_kernels, draw_starts


@dataclass(frozen=True)
class CoupledStudy(Study[CoupledData, CoupledResult]):
    """`x` is a `Coupled`, and `scales` has the square root of each view's weight."""

    scales: tuple[float, ...] = ()

    model: ClassVar[str] = "coupled"
    title: ClassVar[str] = "coupled CP"
    lacks: ClassVar[tuple[str, ...]] = ("fixed", "mesh", "noise", "loss", "delta")
    default_starts: ClassVar[int] = 32
    part_starts: ClassVar[int] = 8
    amount: ClassVar[str] = ""
    no_standard_errors: ClassVar[str | None] = (
        "The delta method needs one level of noise, and each view has its own. cp.resample gives "
        "standard errors from the samples."
    )
    no_check: ClassVar[str | None] = (
        "Only CP and PARAFAC2 models are checked. To continue a coupled one and try fresh starts "
        "beside it, use cp.coupled(views, rank, init=model, starts=32)."
    )

    @classmethod
    def of(cls, x: Any, noise: Any = None, mesh: Mesh | None = None) -> Self:
        return cls.requested(x, Request(None))

    @classmethod
    def requested(cls, x: Any, asked: Request) -> Self:
        x = as_coupled(x, asked.samples if isinstance(asked.samples, str) else None)
        for name, view in x.views.items():
            if np.isnan(view.values).all():
                raise InputError(f"Every entry of view {name!r} is missing. Leave it out.")
        return cls(x, scales=view_scales(x, asked.weights))

    @classmethod
    def of_fitted(cls, x: Any, result: CoupledResult) -> Self:
        scales = tuple(record.scale for record in result.records)
        names = [record.name for record in result.records]
        if isinstance(x, Mapping) and set(map(str, x)) == set(names):
            x = {name: {str(key): view for key, view in x.items()}[name] for name in names}
        return cls(as_coupled(x, result.modes[SAMPLES].name), scales=scales)

    @classmethod
    def recognises(cls, model: Any) -> bool:
        return isinstance(model, CoupledResult)

    @classmethod
    def terms(cls, model: Any) -> Terms:
        return Terms(model.weights, model.factors)

    @classmethod
    def views_of(cls, model: Any) -> Views:
        return model._views

    @classmethod
    def to_tensorly(cls, model: Any, tensorly: ModuleType) -> Any:
        return {
            name: tensorly.cp_tensor.CPTensor(
                (tensorly.tensor(view.weights), list(map(tensorly.tensor, view.factors)))
            )
            for name, view in model.views.items()
        }

    @property
    def views(self) -> Views:
        return Views(self.x.reads)

    def factor_shape(self, rank: int) -> tuple[int, ...]:
        return self.x.shape

    def observed_levels(self) -> list[Bool[np.ndarray, " levels"]]:
        observed = [~np.isnan(values) for values in self._in_order()]
        return [counts > 0 for counts in self._slice_sums(observed)]

    @classmethod
    def check_samples(cls, modes: Sequence[Mode], n: int) -> None:
        if n != SAMPLES:
            raise InputError(
                f"The samples of these views are {modes[SAMPLES].name}, and cannot be "
                f"{modes[n].name}. To use another mode that all the views have, name it in the fit."
            )

    @classmethod
    def default_samples(cls) -> int:
        return SAMPLES

    # Fitting

    def prepared(self, options: Options) -> CoupledData:
        return prepare_views(self.x, self.scales)

    def starts(self, data: CoupledData, options: Options, batch: int = 0) -> Model:
        return draw_starts(data, options, batch)

    def first_start(self, init: Any) -> Model:
        if not self.recognises(init) or init._views != self.views:
            raise InputError("init must be a result of cp.coupled, for views with the same modes.")
        factors = [init.factors[SAMPLES] * init.weights, *init.factors[1:]]
        for record, scale in zip(init.records, self.scales, strict=True):
            factors[record.reads[-1]] = factors[record.reads[-1]] * (scale / record.scale)
        return Model(factor[None] for factor in factors)

    def search(self, data: CoupledData, options: Options, plan: Plan, progress: Progress) -> Search:
        problem = data.problem(options)
        compile_kernels(problem, plan.first)
        found = search(problem, plan.first, progress, regrow=plan.explore, more=plan.more)
        if found.best.verdict != Verdict.OPTIMUM:
            return found
        model = problem.observations.standardised(found.best.model)
        return replace(found, best=replace(found.best, model=model))

    def presented(self, result: Result, data: CoupledData, best: Finding) -> CoupledResult:
        return with_views(self.x, self.scales, result, data.rotates(result.options))

    # A result beside its data

    def support(self, data: CoupledData, result: CoupledResult, n: int) -> Support:
        groups = cancelling_in_views(self.x, self.scales, result)
        if not data.has_gaps:
            return super().support(data, result, n)._replace(groups=groups)
        pairs = zip(unit_columns(result.factors), data.counts, strict=True)
        units = Model(factor * (counts > 0)[:, None] for factor, counts in pairs)
        shares = self.views.part_sizes(Model(result.factors)) ** 2
        ratios, seen = np.zeros(result.rank), np.zeros(units.factors[SAMPLES].shape)
        each = zip(self._in_order(), self.views.parts(units), shares, result.records, strict=True)
        for values, part, share, record in each:
            observed = ~np.isnan(values)
            own = support_of(part.factors, SAMPLES, observed, observed)
            # A part that only fits noise may peak anywhere, unless it is most of its term.
            counts = np.array(record.found) | (share == shares.max(axis=0))
            ratios, seen = np.maximum(ratios, own.peak_ratios * counts), seen + share * own.seen
        return Support(ratios, seen, seen, groups)

    def check_shape(self, result: CoupledResult) -> None:
        def described(names: Sequence[str], axes: Sequence[Any], shape: Sequence[int]) -> str:
            pairs = zip(names, axes, strict=True)
            return ", ".join(f"{name} {tuple(shape[n] for n in own)}" for name, own in pairs)

        names, axes = zip(*((own.name, own.axes) for own in result.records), strict=True)
        fitted = described(names, axes, result.shape)
        given = described(list(self.x.views), [v.axes for v in self.x.views.values()], self.x.shape)
        if given != fitted or self.views != result._views:
            raise InputError(
                f"The views are {given}, and the result was fitted to {fitted}. Give the data that "
                "were fitted; for new samples, use cp.score."
            )

    def error(self, data: CoupledData, result: CoupledResult) -> float:
        return math.sqrt(sum(np.sum(own**2) for own in self._unit_residuals(data, result)))

    def residuals(self, result: CoupledResult) -> dict[str, np.ndarray]:
        models = result.reconstruct()
        return {name: view.values - models[name] for name, view in self.x.views.items()}

    def slice_misfits(self, data: CoupledData, result: CoupledResult) -> Mapping[int, SliceMisfits]:
        deviances = self._slice_sums([own**2 for own in self._unit_residuals(data, result)])
        return dict(enumerate(map(SliceMisfits, deviances, data.counts)))

    def filled(self, given: Any, data: CoupledData, result: CoupledResult) -> Any:
        return filled_views(given, self.x, data.covered, result)

    def core_consistency(self, data: CoupledData, result: CoupledResult) -> float | None:
        """A matrix has no core, and a tensor's is undetermined wherever a term is not in it."""
        return None

    def could_be_nonnegative(self, data: CoupledData, options: Options) -> set[int]:
        """The modes that no view with much below zero needs, to take its signs."""
        modes = set(range(len(self.modes))) - {options.orthogonal}
        for read, values in zip(self.x.reads, self._in_order(), strict=True):
            if norm_of(np.minimum(values, 0)) > math.sqrt(MOST_NEGATIVE) * norm_of(values):
                modes -= set(read)
        return modes

    # Parts of the data

    def drawn(self, n: int, draw: Draw) -> Part:
        views = self.x.views.items()
        drawn = {name: taken(v.values, draw, v.axes.index(n), np.nan) for name, v in views}
        return Part(replace(self, x=self.x.holding(drawn)), draw)

    def held_out(self, n: int, rng: np.random.Generator) -> HeldOut:
        """Random entries or visits of each view, predicted by a fit to the rest."""
        rest = {}
        for name, view in self.x.views.items():
            observed = ~np.isnan(view.values)
            where, _ = hidden_cells(observed, visit_modes(observed, view.axes.index(n)), rng)
            rest[name] = np.where(where, np.nan, view.values)
        study = replace(self, x=self.x.holding(rest))
        pairs = list(zip(self._in_order(), study._in_order(), strict=True))
        hidden = [np.isnan(left) & ~np.isnan(values) for values, left in pairs]
        each = zip(self._in_order(), hidden, self.scales, strict=True)
        entries = np.concatenate([values[where] * scale for values, where, scale in each])

        def misses(fits: Sequence[PartFit], options: Options) -> np.ndarray:
            (fit,) = fits
            parts = zip(self.views.parts(fit.model), hidden, strict=True)
            predicted = np.concatenate([full_tensor(part.factors)[where] for part, where in parts])
            loss, weights = options.loss_function, np.ones(len(entries))
            return held_out_shares(loss, entries, predicted * fit.data.norm, weights)

        return HeldOut([study], misses)

    # Samples, fitted or new

    @classmethod
    def of_new(cls, new: Any, result: CoupledResult, n: int, preprocessing: Any) -> Self:
        smooth = tuple(result.options.smooth or ())
        if preprocessing is not None:
            new = preprocessing._applied(new, n, smooth)
        axes = {record.name: record.axes for record in result.records}
        x = lined_up_views(new, axes, result.modes, result.shape, result._views.reads, smooth)
        return cls(x, scales=tuple(record.scale for record in result.records))

    def scored(self, result: CoupledResult, n: int) -> Scored:
        return sample_scores(self.x, result)

    @classmethod
    def amounts(
        cls, result: CoupledResult, n: int, divisors: Divisors
    ) -> Float[np.ndarray, "samples rank"]:
        raise InputError(
            "Coupled views have units of their own, so a term has no one amount in a sample. Use "
            "the scores, result.factors[0], with each view's weights."
        )

    def _in_order(self) -> list[np.ndarray]:
        return list(map(self.x.in_order, self.x.views))

    def _unit_residuals(self, data: CoupledData, result: CoupledResult) -> list[np.ndarray]:
        """Weighted, on the solvers' scale and in their order of the modes."""
        residuals = replace(self, x=self.x.holding(self.residuals(result)))._in_order()
        pairs = zip(residuals, self.scales, strict=True)
        return [np.nan_to_num(own * scale / (data.norm or 1)) for own, scale in pairs]

    def _slice_sums(self, arrays: Sequence[np.ndarray]) -> list[Float[np.ndarray, " levels"]]:
        """For each mode, the sum of each slice in all the views that read it."""
        sums = [np.zeros(length) for length in self.x.shape]
        for read, array in zip(self.x.reads, arrays, strict=True):
            for n, own in zip(read, slice_sums(array), strict=True):
                sums[n] += own
        return sums
