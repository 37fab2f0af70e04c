"""Coordinates in which the limit of diverging terms is an ordinary point.

Put a group of k terms on a polynomial curve, with one vector polynomial pₙ(t) of degree k − 1 for
each mode. The divided difference of outer(p(t)) over k roots is a sum of k rank-one terms while the
roots differ. As they meet, those terms grow and cancel, but the divided difference tends smoothly
to a Taylor coefficient: `jax.jvp(outer, p, v)` for a pair, and a nested `jvp` for more. So the
coefficients and the roots describe finite models and limit models alike.

A divided difference of a polynomial is a weighted sum of its values at fixed nodes. That makes
every point here a CP model with a few more terms, which the one objective can measure.

Coupled views each take the divided difference over their own modes. A view in which the terms stay
finite takes the curve's value at each root instead, which is a weighted sum at fixed nodes too.

A point is a `Model` whose factors hold the coefficients, with one more row for the roots.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxfit.cp._arrays import Array, Blocks, Factor, Scalar, Stacked, namespace, pytree
from jaxfit.cp._problem._blocks import apply, stack_blocks
from jaxfit.cp._problem._hessian import Coupling, Expansion, Hessian
from jaxfit.cp._problem._model import Model, spans, stack, unstack
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._newton._expand import expand
from jaxfit.cp._solvers._newton._factorise import inverse_root, restricted
from jaxfit.cp._solvers._newton._landscape import (
    Local,
    block_diagonal,
    longest_of,
    positive_diagonal,
)
from jaxfit.cp._solvers._newton._region import Region, by_column, rows_of


@pytree
class Nodes:
    """Where each group's polynomials are evaluated, to give the terms of a CP model.

    Attributes:
        powers: For each mode, evaluates each group's polynomials at its nodes.
        weights: Turns a group's divided differences of 1, t, t², … into its nodes' weights.
        at_roots: The same for each root's own 1, t, t², …, in views that stay finite.
        heads: True for each group's constant coefficient; the others follow it.
    """

    powers: Float[np.ndarray, "modes rank nodes"]
    weights: Float[np.ndarray, "degrees rank nodes"]
    at_roots: Float[np.ndarray, "degrees rank nodes"]
    heads: Bool[np.ndarray, " rank"]

    def differences(self, roots: Float[Array, " rank"]) -> Float[Array, "degrees rank"]:
        """Opitz's formula: divided differences are powers of a bidiagonal matrix of the roots."""
        xp = namespace(roots)
        bidiagonal = xp.diag(roots) + np.diag(1.0 * ~self.heads[1:], -1)
        differences = [xp.asarray(1.0 * self.heads)]
        for _ in range(len(self.weights) - 1):
            differences.append(bidiagonal @ differences[-1])
        return xp.stack(differences)

    def node_weights(self, roots: Float[Array, " rank"]) -> Float[Array, " nodes"]:
        xp = namespace(roots)
        weights = xp.einsum("dr,drn->n", self.differences(roots), self.weights)
        if not self.at_roots.any():
            return weights
        monomials = xp.vander(roots, len(self.weights), increasing=True)
        return weights + xp.einsum("rd,drn->n", monomials, self.at_roots)

    def lift(self, point: Model) -> Model:
        """The CP model that a point stands for."""
        *coefficients, roots = point.factors
        first, *others = (f @ own for f, own in zip(coefficients, self.powers, strict=True))
        return Model([first * self.node_weights(roots[0])[None], *others])


@pytree
class Layout(Nodes):
    """With what a Newton step needs to know of the groups.

    Attributes:
        loadings: For each mode, the columns that are loadings, and so obey its constraint.
        anchors: Unit vectors, each within one mode, across the symmetries.
        magnitudes: The norm of the group's leading rank-one term.
        free_roots: Which roots may move.
    """

    loadings: Bool[np.ndarray, "modes rank"]
    anchors: Float[np.ndarray, "anchors rows rank"]
    magnitudes: Float[np.ndarray, " rank"]
    free_roots: Bool[np.ndarray, " rank"]


class Chart(NamedTuple):
    """The objective as a landscape over coefficients and roots."""

    problem: Problem
    layout: Layout

    def lift(self, point: Model) -> Model:
        return self.layout.lift(point)

    def value(self, model: Model) -> Scalar:
        return self.problem.value(self.lift(model))

    def retract(self, model: Model) -> Model:
        loadings, modes = self.layout.loadings, self.problem.constraints.nonnegative
        return Model(
            np.where(loadings[n], np.maximum(factor, 0), factor) if n in modes else factor
            for n, factor in enumerate(model.factors)
        )

    def correct(self, model: Model) -> Model:
        """Past a single pair, the roots move along a curved valley, which a sweep keeps to."""
        problem = self.problem
        exact = problem.is_squares and problem.observations.has_exact_quadratics
        # So do the terms of a view that stays finite, which mix more freely as the roots near.
        is_curved = self.layout.free_roots.sum() > 2 or self.layout.at_roots.any()
        if not (exact and is_curved):
            return self.retract(model)
        region, rows = self._region(model), spans(model.shape)
        # A smooth mode's rows overlap, so their blocks alone would overshoot.
        for n in [n for n in np.argsort(model.shape[:-1]) if n not in problem.observations.bases]:
            hessian = _PulledBack(self.layout, model, expand(problem, self.lift(model)))
            free, blocks = region.movable[rows[n]], hessian.blocks[n]
            shared = len(blocks) == 1
            blocks = restricted(blocks, free.any(axis=0, keepdims=True) if shared else free)
            root, definite = inverse_root(blocks)
            step = apply(root.mT @ root, hessian.gradient[rows[n]] * free) if definite else 0
            model = Model(f - step if m == n else f for m, f in enumerate(model.factors))
        return model

    def local(self, model: Model, value: Scalar) -> Local:
        layout, shape, point, lifted = self.layout, model.shape, stack(model), self.lift(model)
        hessian = _PulledBack(layout, model, expand(self.problem, lifted))
        # A root's own curvature can be zero or negative, so it is scaled by its group instead.
        blocks = stack_blocks([*hessian.blocks[:-1], np.diag(layout.magnitudes**2)[None]], shape)
        scale = positive_diagonal(blocks, self.problem.loss)
        stiffness = np.sum(layout.anchors**2 * scale, axis=1, keepdims=True)
        compressible = self.problem.observations.can_precondition(self.problem, model.rank)
        own = self.problem.observations.symmetries(model, scale)
        return Local(
            gradient=hessian.gradient,
            hessian=hessian,
            symmetries=np.concatenate([by_column(layout.anchors * np.sqrt(stiffness)), own]),
            blocks=blocks,
            scale=scale,
            unit=np.sum(scale * point**2, axis=0) + np.mean(scale, axis=0),
            rounding=self.problem.rounding(lifted, value),
            region=self._region(model),
            longest=longest_of(range(len(shape) - 1), hessian),
            compressed=partial(self._compressed, model, value) if compressible else None,
        )

    def _compressed(self, point: Model, value: Scalar) -> tuple[Array, Local]:
        *coefficients, roots = point.factors
        small = self.problem.observations.compressed(self.problem, coefficients, self.lift(point))
        basis = block_diagonal([*small.bases, np.ones((1, 1))])
        layout = replace(self.layout, anchors=basis.T @ self.layout.anchors)
        return basis, Chart(small.problem, layout).local(Model([*small.factors, roots]), value)

    def _region(self, point: Model) -> Region:
        layout, modes = self.layout, self.problem.constraints.nonnegative
        given = rows_of(self.problem.constraints.fixed, point.shape[:-1])
        coefficients = self.problem.present & ~given & (layout.magnitudes > 0)[None]
        movable = np.concatenate([coefficients, layout.free_roots[None]])
        loadings = np.repeat([*layout.loadings, layout.heads], point.shape, axis=0)
        nonnegative = rows_of(modes, point.shape) & loadings if modes else None
        return Region(stack(point), movable, nonnegative)


class _PulledBack(Hessian):
    """The chain rule, twice: the objective's Hessian through the lift, and the lift's own bend.

    The lift is linear in each mode's coefficients, by that mode's matrix in `maps`. The roots act
    only on the nodes' weights, which the first mode carries.
    """

    def __init__(self, layout: Layout, point: Model, lifted: Expansion) -> None:
        roots, (powers, *others) = point.factors[-1][0], layout.powers
        self.shape, self.lifted, self.explicit = (
            point.shape,
            lifted.hessian,
            lifted.hessian.explicit,
        )
        self.interacting, self.smooth = lifted.hessian.interacting, lifted.hessian.smooth
        self.maps = [powers * layout.node_weights(roots), *others]
        self.powers, self.unweighted = powers, point.factors[0] @ powers
        self.first_slope = lifted.gradient.factors[0]
        weight_slopes = np.sum(self.unweighted * self.first_slope, axis=0)
        self.jacobian, self.root_bend = _weight_derivatives(layout, roots, weight_slopes)
        self.gradient = self._pulled_back(lifted.gradient)

    @cached_property
    def blocks(self) -> list[Blocks]:  # type: ignore
        blocks = self.lifted.blocks
        weights = np.sum(self.unweighted[:, :, None] * self._first_with_weights, axis=0)
        of_roots = self.jacobian @ weights @ self.jacobian.T + self.root_bend
        return [*(m @ b @ m.T for m, b in zip(self.maps, blocks, strict=True)), of_roots[None]]

    def product(self, step: Stacked) -> Stacked:
        *moves, (shift,) = unstack(step, self.shape).factors
        reweighting = shift @ self.jacobian
        lifted = [move @ m for move, m in zip(moves, self.maps, strict=True)]
        lifted[0] += self.unweighted * reweighting
        image = self.lifted.product(np.concatenate(lifted))
        image = self._pulled_back(unstack(image, self.lifted.shape))
        image[: self.shape[0]] += (self.first_slope * reweighting) @ self.powers.T
        image[-1] += self.jacobian @ np.sum(self.first_slope * (moves[0] @ self.powers), axis=0)
        image[-1] += self.root_bend @ shift
        return image

    def coupling(self, n: int, m: int) -> Coupling:
        if m == len(self.maps):
            return (self._with_weights(n) @ self.jacobian.T)[..., None]
        lifted = self._lifted_coupling(n, m)
        levels, nodes, *_ = lifted.shape
        half = self.maps[n] @ lifted.reshape(levels, nodes, -1)
        return self.maps[m] @ half.reshape(levels, -1, *lifted.shape[2:])

    def _with_weights(self, n: int) -> Float[Array, "levels rank nodes"]:
        """The second derivatives between mode n's coefficients and the nodes' weights."""
        if n == 0:
            curved = self.maps[0] @ self._first_with_weights
            return curved + self.powers * self.first_slope[:, None]
        if (0, n) in self._couplings:
            return self.maps[n] @ np.einsum("jsri,js->irs", self._couplings[0, n], self.unweighted)
        return self.maps[n] @ np.einsum(
            "irsj,js->irs", self._lifted_coupling(n, 0), self.unweighted
        )

    @cached_property
    def _first_with_weights(self) -> Float[Array, "levels nodes nodes"]:
        """The lifted Hessian within the first mode, times each node's own column there."""
        within_rows = self.lifted.blocks[0] * self.unweighted[:, None]
        if 0 not in self.interacting or not self.explicit:
            return within_rows
        return within_rows + np.einsum("irsj,js->irs", self._lifted_coupling(0, 0), self.unweighted)

    def _lifted_coupling(self, n: int, m: int) -> Coupling:
        """Those with the first mode serve again for the roots."""
        if (n, m) not in self._couplings:
            self._couplings[n, m] = self.lifted.coupling(n, m)
        return self._couplings[n, m]

    @cached_property
    def _couplings(self) -> dict[tuple[int, int], Coupling]:
        return {}

    def _pulled_back(self, lifted: Model) -> Stacked:
        of_roots: Factor = self.jacobian @ np.sum(self.unweighted * lifted.factors[0], axis=0)
        parts = (part @ m.T for part, m in zip(lifted.factors, self.maps, strict=True))
        return np.concatenate([*parts, of_roots[None]])


def _weight_derivatives(
    layout: Layout, roots: Float[Array, " rank"], slopes: Float[Array, " nodes"]
) -> tuple[Float[Array, "rank nodes"], Float[Array, "rank rank"]]:
    """The Jacobian of the nodes' weights in the roots, and the Hessian of `slopes` · weights.

    The derivative of a divided difference in a root is the one with that root repeated. Over the
    powers of t, repeating a root ρ multiplies their generating series by z / (1 − ρz).
    """
    group, degrees = np.cumsum(layout.heads), np.arange(len(layout.weights))
    last = np.searchsorted(group, group, side="right") - 1
    lag = np.subtract.outer(degrees, degrees) - 1
    repeat = np.where(lag >= 0, roots[:, None, None] ** np.maximum(lag, 0), 0)
    repeated = np.einsum("qde,eq->qd", repeat, layout.differences(roots)[:, last])
    weights = layout.weights[:, last]
    twice = np.einsum("dp,pde->pe", weights @ slopes, repeat) @ repeated.T
    together = np.equal.outer(group, group) * (1 + np.eye(len(roots)))
    jacobian, bend = np.einsum("qd,dql->ql", repeated, weights), twice * together
    if not layout.at_roots.any():
        return jacobian, bend
    monomials = np.vander(roots, len(degrees), increasing=True)
    differentiate = np.diag(degrees[1:], 1)
    jacobian += np.einsum("qd,dql->ql", monomials @ differentiate, layout.at_roots)
    own = np.einsum("qd,dq->q", monomials @ differentiate @ differentiate, layout.at_roots @ slopes)
    return jacobian, bend + np.diag(own)
