"""The objective as a landscape over the factors themselves."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg import helmert

from jaxfit.cp._arrays import Array, Scalar, Stacked, namespace, nonzero, on_host
from jaxfit.cp._problem._blocks import stack_blocks
from jaxfit.cp._problem._model import Model, spans, stack
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._views import Views
from jaxfit.cp._solvers._batch import sweep_one
from jaxfit.cp._solvers._newton._bound import SizeBound
from jaxfit.cp._solvers._newton._expand import expand
from jaxfit.cp._solvers._newton._landscape import (
    Local,
    block_diagonal,
    longest_of,
    positive_diagonal,
)
from jaxfit.cp._solvers._newton._region import Region, by_column, rows_of
from jaxfit.cp._solvers._sweep import pack, sweep, unpack
from jaxfit.cp._tolerances import DEAD


class Factors(NamedTuple):
    """Its points are models, kept balanced and inside the constraints."""

    problem: Problem

    def value(self, model: Model) -> Scalar:
        return self.problem.value(model)

    def retract(self, model: Model) -> Model:
        return self.problem.constraints.retract(model, DEAD * self.problem.norm)

    def correct(self, model: Model) -> Model:
        """A straight step leaves the floor of a curved valley. One sweep brings it back."""
        if not self.problem.is_squares:  # The loss may not be defined outside the constraints.
            model = self.retract(model)
        if not on_host(model.factors[0]):
            return self.retract(unpack(sweep(self.problem, pack(model))[0], model.shape))
        return self.retract(sweep_one(self.problem, model, sweeps=1))

    def local(self, model: Model, value: Scalar) -> Local:
        problem, shape, point = self.problem, model.shape, stack(model)
        slopes, hessian = expand(problem, model)
        gradient = stack(slopes)
        blocks = stack_blocks(hessian.blocks, shape)
        scale = positive_diagonal(blocks, problem.loss)
        unit = (scale * point**2).sum(axis=0)
        movable = [n for n, kind in enumerate(problem.constraints.kinds) if kind.movable]
        compressible = problem.observations.can_precondition(problem, model.rank)
        own = problem.observations.symmetries(model, scale)
        region, bound = self._region(model, point, movable, scale), problem.constraints.bound
        metric = problem.constraints.metric
        if not problem.views.are_several:
            imbalances = _imbalances(stack(metric.pulls(model)), unit, movable, shape)
        else:
            imbalances = _imbalances_of_parts(problem.views, point, scale, shape)
        if bound is not None and (problem.views.are_several or metric.roots):
            surface = SizeBound(problem.constraints, model)
            gradient, hessian = surface.lagrangian(gradient, hessian)
            region = replace(region, headroom=surface.headroom, outward=surface.outward)
        return Local(
            gradient=gradient,
            hessian=hessian,
            symmetries=namespace(point).concatenate([imbalances, own]) if len(own) else imbalances,
            blocks=blocks,
            scale=scale,
            unit=unit,
            rounding=problem.rounding(model, value),
            region=region,
            longest=longest_of(movable, hessian),
            compressed=partial(self._compressed, model, value) if compressible else None,
        )

    def _compressed(self, model: Model, value: Scalar) -> tuple[Array, Local]:
        small = self.problem.observations.compressed(self.problem, model.factors)
        local = Factors(small.problem).local(Model(small.factors), value)
        return block_diagonal(small.bases), local

    def _region(self, model: Model, point: Stacked, movable: list[int], scale: Stacked) -> Region:
        constraints, shape, sizes = self.problem.constraints, model.shape, self.problem.sizes(model)
        headroom = nonnegative = None
        if constraints.bound is not None:
            headroom = (constraints.bound / nonzero(sizes)) ** (1 / len(movable)) - 1
            headroom = namespace(sizes).where(sizes > 0, headroom, np.inf)
        if modes := constraints.nonnegative:
            nonnegative = rows_of(modes, shape)
        curved = [
            (rows, kind)
            for rows, kind in zip(spans(shape), constraints.kinds, strict=True)
            if kind.curved
        ]
        entries = rows_of(movable, shape) & (sizes > 0)[None] & self.problem.present
        near = scale if self.problem.is_multiplicative else None
        return Region(point, entries, nonnegative, headroom, curved, near)


def _imbalances(
    point: Stacked, unit: Float[Array, " rank"], modes: list[int], shape: tuple[int, ...]
) -> Float[Array, "symmetries rows rank"]:
    """Growing one of a term's columns and shrinking another changes nothing but the penalty."""
    member, contrasts = _memberships(tuple(modes), shape)
    growth = point / nonzero(member @ (member.T @ point**2)) * (unit[None] / len(modes)) ** 0.5
    return by_column(contrasts[:, :, None] * growth[None])


def _imbalances_of_parts(
    views: Views, point: Stacked, scale: Stacked, shape: tuple[int, ...]
) -> Float[Array, "symmetries rows rank"]:
    """In several views the columns differ in length, and those of a dead part scale no symmetry."""
    steps = np.repeat(views.scalings(range(len(shape))), shape, axis=1)[:, :, None] * point[None]
    curvatures = np.sum(scale * steps**2, axis=1, keepdims=True)
    return by_column(steps * np.sqrt(curvatures) / nonzero(np.sum(steps**2, axis=1, keepdims=True)))


@lru_cache
def _memberships(
    modes: tuple[int, ...], shape: tuple[int, ...]
) -> tuple[Float[np.ndarray, "rows modes"], Float[np.ndarray, "modes-1 rows"]]:
    """Which of these modes each row is in, and orthonormal contrasts between them."""
    member = np.hstack([rows_of([n], shape) for n in modes]).astype(float)
    return member, helmert(len(modes)) @ member.T
