"""The objective in coordinates where loadings that differ by many orders are all of one size."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxfit.cp._arrays import Blocks, Scalar, Stacked, nonzero
from jaxfit.cp._divergence._chart import Chart
from jaxfit.cp._divergence._sensitivity import observed_sizes, sensitivity_at
from jaxfit.cp._divergence._unobserved._frame import Frame
from jaxfit.cp._divergence._unobserved._scalings import Scalings, exposure
from jaxfit.cp._problem._blocks import stack_blocks
from jaxfit.cp._problem._hessian import Coupling, Hessian
from jaxfit.cp._problem._model import Model, stack, unstack
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._driver import Solution
from jaxfit.cp._solvers._newton._host import minimise
from jaxfit.cp._solvers._newton._landscape import Landscape, Local, positive_diagonal
from jaxfit.cp._solvers._newton._region import rows_of


def minimise_across(frame: Frame, model: Model, held: Sequence[Scalings], steps: int) -> Solution:
    """Newton's method, with the `held` scalings as symmetries of their terms."""
    problem, (plain, start) = frame.problem, frame.landscape(model)
    sensitivity, point = sensitivity_at(problem, model), stack(start)
    lone = len(frame.lone_terms(model))

    def in_point(array: np.ndarray, elsewhere: float) -> np.ndarray:
        """The lone terms' columns of an array over the model's stacked factors."""
        whole = np.full(point.shape, elsewhere, array.dtype)
        whole[: len(array), start.rank - lone :] = array[:, model.rank - lone :]
        return whole

    is_held = np.isin(range(model.rank), [found.term for found in held])
    own = in_point(~rows_of(problem.constraints.fixed, model.shape) & is_held[None], False)
    exposed = in_point(exposure(sensitivity), 1)
    units = 1 / np.where(own & (exposed > 0), exposed, 1)
    flat = [
        in_point(direction[:, None] * np.eye(model.rank)[None, found.term], 0)
        for found in held
        for direction in np.hstack([found.of_columns, found.directions]).T
    ]
    shares = observed_sizes(model, sensitivity) / nonzero(problem.sizes(model))
    landscape = _Rescaled(
        plain, units, own, exposed > 0, np.reshape(flat, (-1, *own.shape)), shares
    )
    solution = minimise(landscape, unstack(point / units, start.shape), steps)
    return replace(solution, model=landscape.lift(solution.model))


class _Rescaled(NamedTuple):
    """A point is one of the `plain` landscape, divided by `units`.

    `flat` replaces the symmetries of the entries in `own`. Entries that multiply nothing that is
    observed, and so are not `exposed`, stay still. `shares` are the terms' observed parts.
    """

    plain: Landscape
    units: Stacked
    own: np.ndarray
    exposed: np.ndarray
    flat: np.ndarray
    shares: np.ndarray

    @property
    def problem(self) -> Problem:
        return self.plain.problem

    def lift(self, point: Model) -> Model:
        """The CP model that a point stands for."""
        unscaled = self._unscaled(point)
        return self.plain.lift(unscaled) if isinstance(self.plain, Chart) else unscaled

    def value(self, model: Model) -> Scalar:
        return self.plain.value(self._unscaled(model))

    def retract(self, model: Model) -> Model:
        # The factors' own retraction would balance the columns, and so undo the units.
        return (
            self.plain.retract(model)
            if isinstance(self.plain, Chart)
            else self.problem.project(model)
        )

    def correct(self, model: Model) -> Model:
        return self.retract(model)

    def local(self, model: Model, value: Scalar) -> Local:
        plain, point = self.plain.local(self._unscaled(model), value), stack(model)
        hessian = ScaledHessian(plain.hessian, self.units)
        blocks = stack_blocks(hessian.blocks, model.shape)
        scale = positive_diagonal(blocks, self.problem.loss)
        first, *others = self.lift(model).factors
        return replace(
            plain,
            gradient=plain.gradient * self.units,
            hessian=hessian,
            symmetries=np.concatenate([plain.symmetries * ~self.own, self.flat * np.sqrt(scale)]),
            blocks=blocks,
            scale=scale,
            unit=np.sum(scale * point**2, axis=0),
            # Only the observed entries are summed, so only they can round.
            rounding=self.problem.rounding(Model([first * self.shares[None], *others]), value),
            region=replace(plain.region, point=point, movable=plain.region.movable & self.exposed),
        )

    def _unscaled(self, point: Model) -> Model:
        return unstack(stack(point) * self.units, point.shape)


class ScaledHessian(Hessian):
    """The `plain` Hessian, in coordinates that are the loadings divided by `units`."""

    def __init__(self, plain: Hessian, units: Stacked) -> None:
        self.shape, self.plain, self.units = plain.shape, plain, units
        self.explicit, self.smooth = plain.explicit, plain.smooth
        self.interacting = plain.interacting
        self.by_mode = unstack(units, plain.shape).factors

    @cached_property
    def blocks(self) -> list[Blocks]:  # type: ignore
        pairs = zip(self.plain.blocks, self.by_mode, strict=True)
        return [block * units[:, :, None] * units[:, None] for block, units in pairs]

    def product(self, step: Stacked) -> Stacked:
        return self.units * self.plain.product(self.units * step)

    def coupling(self, n: int, m: int) -> Coupling:
        return self.plain.coupling(n, m) * self.by_mode[n][:, :, None, None] * self.by_mode[m].T
