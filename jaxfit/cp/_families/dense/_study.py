"""The dense family."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool

from jaxfit._labelled._tensor import Tensor, as_tensor, check_shape, modes_of
from jaxfit.cp._divergence._finding import Finding
from jaxfit.cp._families._core_consistency import best_core, core_consistency
from jaxfit.cp._families._deviances import deviance_residuals, held_out_shares
from jaxfit.cp._families._dispersion import CountSums
from jaxfit.cp._families._like import like
from jaxfit.cp._families._regression import Design
from jaxfit.cp._families._study import (
    Divisors,
    Draw,
    HeldOut,
    Moves,
    Part,
    PartFit,
    SliceMisfits,
    taken,
)
from jaxfit.cp._families._tensor_study import TensorStudy, peak_levels
from jaxfit.cp._families.dense._courses._data import prepare_courses
from jaxfit.cp._families.dense._data import Cells, prepare, relative_weights
from jaxfit.cp._families.dense._delta import with_delta
from jaxfit.cp._families.dense._devices import (
    distribute,
    is_distributed,
    observed_entries,
    stays_in_place,
)
from jaxfit.cp._families.dense._hidden import hidden_cells, visit_modes
from jaxfit.cp._families.dense._observations import Dense
from jaxfit.cp._families.dense._outliers import with_outliers
from jaxfit.cp._families.dense._sample_noise import entry_precisions
from jaxfit.cp._families.dense._support import support_of, without_whole_modes
from jaxfit.cp._present._cautions import Support
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._contract import khatri_rao, slice_sums
from jaxfit.cp._problem._losses._refusals import check_entries
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._terms import full_tensor
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._options import Options


class DenseStudy(TensorStudy):
    """`x` is a `Tensor`."""

    @classmethod
    def of(cls, x: Any, noise: Any = None, mesh: Mesh | None = None) -> Self:
        if stays_in_place(x, mesh):
            check_shape(x.shape)
            return cls(Tensor(x, modes_of(x, x.ndim)), noise, mesh)
        return cls(as_tensor(x), noise, mesh)

    @property
    def observed(self) -> Bool[np.ndarray, "*levels"]:
        return ~np.isnan(self.x.values)

    @property
    def weights(self) -> Cells:
        """Each entry's weight in the objective: 1 on average, and zero where it is missing."""
        return relative_weights(self.x.shape, self.observed, self.noise)

    def observed_levels(self) -> list[Bool[np.ndarray, " levels"]]:
        return [counts > 0 for counts in slice_sums(self.observed)]

    # Fitting

    def load(self, options: Options) -> Data:
        is_local = self.mesh is None and not is_distributed(self.x.values)
        courses = prepare_courses(self.x, options) if is_local and self.noise is None else None
        return courses or super().load(options)

    def prepared(self, options: Options) -> Data:
        loss, fixed = options.loss_function, bool(options.fixed)
        if self.mesh is not None or is_distributed(self.x.values):
            return distribute(self.x, self.mesh, self.noise, loss, fixed)
        return prepare(self.x, self.noise, loss, fixed)

    def tuned(self, data: Data, options: Options, starts: Model) -> tuple[Data, Options]:
        return with_delta(self.x, data, options, starts)

    def presented(self, result: Result, data: Data, best: Finding) -> Result:
        if result.options.loss_kind.robust and data.norm:
            return with_outliers(result, self.x, data.parameters(result.options))
        return super().presented(result, data, best)

    def count_sums(self, result: Result) -> CountSums:
        seen = self.observed
        noise = np.broadcast_to(1 if self.noise is None else self.noise, seen.shape)
        # Only where seen, since the mean can overflow where no entry holds the model down.
        means = result.options.loss_function.mean(result.reconstruct()[seen])
        misses = (self.x.values[seen] - means) / noise[seen]
        return CountSums(len(means), means.sum(), means @ means, misses @ misses)

    # A result beside its data

    def support(self, data: Data, result: Result, n: int) -> Support:
        if not data.has_gaps and self.noise is None:
            return super().support(data, result, n)
        pairs = zip(self.terms(result).factors, data.covered, strict=True)
        factors = [factor * covered[:, None] for factor, covered in pairs]
        observed = observed_entries(self.x.values)
        if self.noise is None:
            factors, observed = without_whole_modes(factors, n, observed)
        weights = relative_weights(observed.shape, observed, self.noise)
        return support_of(factors, n, observed, weights)

    def error(self, data: Data, result: Result) -> float:
        if not result.options.loss_kind.least_squares:
            return super().error(data, result)
        # This way compiles nothing.
        return math.sqrt(np.sum(self.weights * self._unit_residuals(data, result) ** 2))

    def residuals(self, result: Result) -> Cells:
        if result.options.loss_kind.least_squares:
            return np.asarray(self.x.values) - result.reconstruct()
        return deviance_residuals(self.x.values, result)

    def _unit_residuals(self, data: Data, result: Result) -> Cells:
        return np.where(self.observed, self.residuals(result) / (data.norm or 1), 0)

    def slice_misfits(self, data: Data, result: Result) -> Mapping[int, SliceMisfits]:
        weights = self.weights * 1.0
        deviances = slice_sums(weights * self._unit_residuals(data, result) ** 2)
        return dict(enumerate(map(SliceMisfits, deviances, slice_sums(weights))))

    def filled(self, given: Any, data: Data, result: Result) -> Any:
        model = result.predict()
        for n, covered in enumerate(data.covered):
            if n not in result.options.fixed:
                np.moveaxis(model, n, 0)[~covered] = np.nan
        return like(given, np.where(self.observed, self.x.values, model))

    def core_consistency(self, data: Data, result: Result) -> float | None:
        residuals = self._unit_residuals(data, result)
        return core_consistency(result, partial(best_core, residuals, self.weights))

    def negative_share(self, data: Data) -> float:
        below = np.minimum(np.asarray(self.x.values) / (data.norm or 1), 0)
        return float(np.nansum(self.weights * below**2))

    def moves(self) -> Moves:
        weights = None if self.observed.all() and self.noise is None else self.weights * 1.0
        return Moves(weights, lambda x: Dense(x, weights))

    # Parts of the data

    def drawn(self, n: int, draw: Draw) -> Part:
        """An empty level stays as a missing slice, so that every part shares one compilation."""
        values, noise = np.asarray(self.x.values), self.noise
        if noise is not None:
            noise = taken(np.broadcast_to(noise, values.shape), draw, n, np.nan)
        tensor = Tensor(taken(values, draw, n, np.nan), self.modes)
        return Part(DenseStudy(tensor, noise), draw)

    def held_out(self, n: int, rng: np.random.Generator) -> HeldOut:
        """Random entries or visits, predicted by a fit to the rest. Each has one miss."""
        values, observed = np.asarray(self.x.values), self.observed
        kept = visit_modes(observed, n)
        hidden, cells = hidden_cells(observed, kept, rng)
        weights = relative_weights(values.shape, hidden, self.noise)[hidden] * 1.0

        def misses(fits: Sequence[PartFit], options: Options) -> np.ndarray:
            (fit,) = fits
            predicted = full_tensor(fit.model.factors)[hidden] * fit.data.norm
            shares = held_out_shares(options.loss_function, values[hidden], predicted, weights)
            return np.bincount(cells, shares)

        rest = replace(self.x, values=np.where(hidden, np.nan, values))
        names = " × ".join(self.modes[m].name for m in kept)
        what = "entries" if len(kept) == values.ndim else f"whole cells of {names}"
        return HeldOut([DenseStudy(rest, self.noise)], misses, what)

    # Samples, fitted or new

    def _samples(self, n: int) -> np.ndarray:
        """Each slice of mode n as a row."""
        return np.moveaxis(self.x.values, n, 0).reshape(self.x.shape[n], -1)

    def designs(self, factors: Sequence[np.ndarray], n: int, result: Result) -> Iterator[Design]:
        check_entries(result.options.loss_function, self.x.values, self.modes)
        basis = khatri_rao([factor.T for m, factor in enumerate(factors) if m != n]).T
        weights = entry_precisions(result, n, self.x) ** 2
        return (Design(basis, sample, weights) for sample in self._samples(n))

    def is_scaled(self, n: int) -> bool:
        """Scaling leaves every sample that is not blank with a root mean square of 1."""
        samples = self._samples(n)
        lengths = np.hypot.reduce(np.nan_to_num(samples), axis=1, initial=0)
        counts = np.sum(~np.isnan(samples), axis=1)[lengths > 0]
        return bool(counts.size) and np.allclose(lengths[lengths > 0], np.sqrt(counts), 1e-9, 0)

    def extrapolated_amounts(
        self, result: Result, n: int, divisors: Divisors
    ) -> Bool[np.ndarray, " samples"]:
        missing = np.moveaxis(~self.observed, n, 0)
        peaks = peak_levels(result, n, divisors)
        for axis, m in enumerate(peaks, start=1):
            if m in (result.options.smooth or ()):  # Any visit tells of the whole curve.
                missing, peaks[m] = np.all(missing, axis=axis, keepdims=True), 0 * peaks[m]
        at_peaks = missing[:, *peaks.values()]
        # A mask that all samples share is a matter for the term's caution, and not for each amount.
        at_peaks &= ~at_peaks[self.observed_levels()[n]].all(axis=0)
        return at_peaks[:, result.sizes > 0].any(axis=1) & self.observed_levels()[n]
