"""What the dense and the sparse family share: the CP model of one tensor."""

import abc
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Float, Int

from jaxfit._errors import InputError
from jaxfit._labelled._align import lined_up, with_own_levels
from jaxfit.cp._divergence._finding import Finding
from jaxfit.cp._families._dispersion import CountSums, with_dispersion
from jaxfit.cp._families._pencil_start import pencil_start
from jaxfit.cp._families._regression import Design, Regression
from jaxfit.cp._families._study import Divisors, Scored, Study
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._scale import balanced_model, data_norm
from jaxfit.cp._present._terms import Terms, as_terms, column_lengths
from jaxfit.cp._problem._model import Model
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._plan import Plan, place
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._search import Search, search
from jaxfit.cp._search._starts import batched, compile_kernels, draw_starts, pick

# Of the sum of squares. Noise about zero puts a little below it, and centring puts half.
MOST_NEGATIVE = 0.05


class TensorStudy(Study[Data, Result]):
    model: ClassVar[str] = "cp"
    title: ClassVar[str] = "CP"
    default_starts: ClassVar[int] = 32
    part_starts: ClassVar[int] = 8
    amount: ClassVar[str] = "peak"

    @classmethod
    def recognises(cls, model: Any) -> bool:
        return True

    @classmethod
    def terms(cls, model: Any) -> Terms:
        return as_terms(model)

    @classmethod
    def to_tensorly(cls, model: Any, tensorly: ModuleType) -> Any:
        weights, factors = as_terms(model)
        parts = tensorly.tensor(weights), list(map(tensorly.tensor, factors))
        return tensorly.cp_tensor.CPTensor(parts)

    def factor_shape(self, rank: int) -> tuple[int, ...]:
        return self.x.shape

    def most_terms(self, options: Options) -> float:
        """A term for each fibre along the longest mode gives any tensor exactly."""
        # Those terms may be large, and need be neither orthogonal nor on the fixed factors.
        if options.fixed or options.bound or options.ridge or options.orthogonal is not None:
            return math.inf
        return math.prod(self.x.shape) // max(self.x.shape)

    def starts(self, data: Data, options: Options, batch: int = 0) -> Model:
        return draw_starts(data, options, batch)

    def search(self, data: Data, options: Options, plan: Plan, progress: Progress) -> Search:
        problem = data.problem(options)
        compile_kernels(problem, plan.first)
        if plan.explore and options.starts > 1:
            pencil = pencil_start(problem, pick(plan.first, -1))
            if pencil is not None:
                place(pick(plan.first, slice(-1, None)), batched([pencil]), data.views)
        return search(problem, plan.first, progress, regrow=plan.explore, more=plan.more)

    def presented(self, result: Result, data: Data, best: Finding) -> Result:
        if result.options.loss_kind.poisson and result.sizes.any():
            return with_dispersion(result, self.count_sums(result), data.parameters(result.options))
        return result

    @abc.abstractmethod
    def count_sums(self, result: Result) -> CountSums: ...

    def check_shape(self, result: Result) -> None:
        if self.x.shape != result.shape:
            raise InputError(
                f"The data have shape {self.x.shape}, and the result was fitted to shape "
                f"{result.shape}. Give the data that were fitted; for new samples, use cp.score."
            )

    def error(self, data: Data, result: Result) -> float:
        weights, (first, *others) = as_terms(result)
        model = Model([first * weights / (data.norm or 1), *others])
        value = data.problem(result.options).unpenalised().value(data.to_solver(model))
        return math.sqrt(max(value, 0))

    def could_be_nonnegative(self, data: Data, options: Options) -> set[int]:
        # The signs of the data say nothing of those of their logarithms or log-odds.
        if options.loss_kind.linked or self.negative_share(data) > MOST_NEGATIVE:
            return set()
        return set(range(len(self.modes))) - {options.orthogonal, *options.fixed}

    @abc.abstractmethod
    def negative_share(self, data: Data) -> float:
        """The share of the sum of squares that lies below zero."""

    @classmethod
    def of_new(cls, new: Any, result: Result, n: int, preprocessing: Any) -> Self:
        smooth = tuple(result.options.smooth or ())
        if preprocessing is not None:
            new = preprocessing._applied(new, n, smooth)
        grid = with_own_levels(new, result.modes, result.shape, n, smooth)
        return cls(lined_up(new, *grid, free=n))

    def scored(self, result: Result, n: int) -> Scored:
        live = result.sizes > 0
        balanced = [np.asarray(factor)[:, live] for factor in balanced_model(result).factors]
        balanced = result._read_at(balanced, self.modes)
        regression = Regression.of(result.options, n, data_norm(result), result.null_deviance)
        coefficients, errors, residuals = regression.solve_all(self.designs(balanced, n, result))

        # The coefficient, in the data's units, that a score of 1 stands for.
        lengths = math.prod(column_lengths(f) for m, f in enumerate(result.factors) if m != n)
        units = (result.weights * lengths)[live] * column_lengths(balanced[n]) / result.sizes[live]
        scores = np.zeros((len(errors), result.rank))
        scores[:, live] = coefficients / units
        factors = (*result.factors[:n], scores, *result.factors[n + 1 :])
        modes = (*result.modes[:n], self.modes[n], *result.modes[n + 1 :])
        return Scored(replace(result, factors=factors, modes=modes), errors, residuals)

    @abc.abstractmethod
    def designs(self, factors: Sequence[np.ndarray], n: int, result: Result) -> Iterator[Design]:
        """Each slice of mode n, as a regression on the other modes' `factors`."""

    @classmethod
    def amounts(
        cls, result: Result, n: int, divisors: Divisors
    ) -> Float[np.ndarray, "samples rank"]:
        """Each term's entry of largest magnitude in each sample (Fmax), with its sign."""
        terms = np.arange(result.rank)
        peaks = [
            result.factors[m][levels, terms] * divisors[m][levels]
            for m, levels in peak_levels(result, n, divisors).items()
        ]
        scores = result.factors[n] * divisors[n][:, None]
        return scores * (result.weights * math.prod(peaks))


def peak_levels(result: Result, n: int, divisors: Divisors) -> dict[int, Int[np.ndarray, " rank"]]:
    """For each mode but n, the level at which each term peaks once the scaling is undone."""
    levels = {}
    for m, factor in enumerate(result.factors):
        if m != n:
            heights = np.abs(factor * divisors[m][:, None])
            heights = heights / np.maximum(heights.max(axis=0), np.finfo(float).tiny)
            # Of two opposite peaks that are equal but for rounding, the first is taken.
            levels[m] = heights.round(9).argmax(axis=0)
    return levels
