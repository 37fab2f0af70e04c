"""Coordinates in which the limit of diverging terms is an ordinary point.

Put a group of k terms on a polynomial curve, with one vector polynomial pₙ(t) of degree k − 1 for
each mode. The divided difference of outer(p(t)) over k roots is a sum of k rank-one terms while the
roots differ. As they meet, those terms grow and cancel, but the divided difference tends smoothly
to a Taylor coefficient: `jax.jvp(outer, p, v)` for a pair, and a nested `jvp` for more. So the
coefficients and the roots describe finite models and limit models alike.

A divided difference of a polynomial is a weighted sum of its values at fixed nodes. That makes
every point here a CP model with a few more terms, which the one objective can measure.

A point is a `Model` whose factors hold the coefficients, with one more row for the roots.
"""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import block_diag

from jaxfit.cp._problem._model import Model, stack, unstack
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._newton._landscape import Local, positive_diagonal, stack_blocks
from jaxfit.cp._solvers._newton._region import Region, rows_of
from jaxfit.cp._squares._coarse import compress
from jaxfit.cp._squares._expansion import expand


class Layout(eqx.Module):
    """Which terms form groups, as arrays, so that one compilation serves every grouping.

    Attributes:
        powers: (terms, nodes). Evaluates each group's polynomials at its nodes.
        weights: (degrees, terms, nodes). Turns divided differences of 1, t, t², … into weights.
        heads: (terms,). True for each group's constant coefficient; the others follow it.
        anchors: (2, rows, terms). Unit vectors, mode by mode, across the symmetries.
        magnitudes: (terms,). The norm of the group's leading rank-one term.
        free_roots: (terms,). Which roots may move.
    """

    powers: np.ndarray
    weights: np.ndarray
    heads: np.ndarray
    anchors: np.ndarray
    magnitudes: np.ndarray
    free_roots: np.ndarray


class Chart(eqx.Module):
    """The objective as a function of coefficients and roots."""

    problem: Problem
    layout: Layout

    def lift(self, point: Model) -> Model:
        """The CP model that a point stands for."""
        *coefficients, roots = point.factors
        first, *others = (factor @ self.layout.powers for factor in coefficients)
        return Model([first * self._node_weights(roots[0])[None], *others])

    def value(self, model: Model) -> Array:
        return self.problem.value(self.lift(model))

    def retract(self, model: Model) -> Model:
        return Model(
            jnp.where(self.layout.heads[None], jnp.maximum(factor, 0), factor)
            if n in self.problem.constraints.nonnegative
            else factor
            for n, factor in enumerate(model.factors)
        )

    def correct(self, model: Model) -> Model:
        return self.retract(model)

    def local(self, model: Model, value: Array) -> Local:
        shape, point, lifted = model.shape, stack(model), self.lift(model)
        expansion = expand(self.problem, lifted)

        def pull_back(point: Array, cotangent: Model) -> tuple[Array, Model]:
            image, transpose = jax.vjp(lambda rows: self.lift(unstack(rows, shape)), point)
            return transpose(cotangent)[0], image

        # The chain rule, twice: the lift's own curvature, and the objective's Hessian through it.
        (gradient, _), linear = jax.linearize(lambda p: pull_back(p, expansion.gradient), point)
        blocks = self._blocks(expansion.blocks, model)
        scale = positive_diagonal(blocks)
        member = np.hstack([rows_of([n], shape) for n in range(len(shape) - 1)]).astype(float)
        anchors = self.layout.anchors
        stiffness = jnp.einsum("in,air->anr", member, anchors**2 * scale[None])

        def hessian(step: Array) -> Array:
            bend, move = linear(step)
            drift = stiffness * jnp.einsum("in,air->anr", member, anchors * step[None])
            held = jnp.sum(anchors * jnp.einsum("in,anr->air", member, drift), axis=0)
            return bend + pull_back(point, expansion.hessian(move))[0] + held

        unit = jnp.sum(scale * point**2, axis=0) + jnp.mean(scale, axis=0)
        rounding = self.problem.rounding(lifted, value)
        region, coarse = self._region(model), self._coarse(model, value)
        return Local(gradient, hessian, blocks, scale, unit, rounding, region, coarse)

    def _coarse(self, point: Model, value: Array) -> tuple[Array, Local] | None:
        *coefficients, roots = point.factors
        if (small := compress(self.problem, coefficients)) is None:
            return None
        basis = block_diag(*small.bases, jnp.ones((1, 1)))
        layout = replace(self.layout, anchors=jnp.einsum("ik,air->akr", basis, self.layout.anchors))
        return basis, Chart(small.problem, layout).local(Model([*small.factors, roots]), value)

    def _node_weights(self, roots: Array) -> Array:
        """Opitz's formula: divided differences are powers of a bidiagonal matrix of the roots."""
        heads = self.layout.heads
        differences = [jnp.asarray(heads, roots.dtype)]
        for _ in range(len(self.layout.weights) - 1):
            last = differences[-1]
            differences.append(roots * last + jnp.where(heads, 0, jnp.pad(last[:-1], (1, 0))))
        return jnp.einsum("dr,drl->l", jnp.stack(differences), self.layout.weights)

    def _blocks(self, lifted_blocks: list[Array], point: Model) -> Array:
        powers = self.layout.powers
        weighted = powers * self._node_weights(point.factors[-1][0])[None]
        maps = [weighted, *[powers] * (len(lifted_blocks) - 1)]
        blocks = [
            jnp.einsum("rl,ilm,sm->irs", m, b, m) for m, b in zip(maps, lifted_blocks, strict=True)
        ]
        return stack_blocks([*blocks, jnp.diag(self.layout.magnitudes**2)[None]], point.shape)

    def _region(self, point: Model) -> Region:
        layout, modes = self.layout, self.problem.constraints.nonnegative
        coefficients = self.problem.present & (layout.magnitudes > 0)[None]
        movable = jnp.concatenate([coefficients, layout.free_roots[None]])
        nonnegative = rows_of(modes, point.shape) & layout.heads[None] if modes else None
        return Region(stack(point), movable, nonnegative)
