"""What the other terms do while some grow: they stay finite, or some cancel at their limit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaxfit.cp._divergence._chart import Chart
from jaxfit.cp._divergence._curves import Curve, moved_to, to_layout, to_nodes, to_point
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._newton._factors import Factors
from jaxfit.cp._solvers._newton._landscape import Landscape


@dataclass(frozen=True)
class Frame:
    """Growth is followed on CP models. This says how Newton's method may move their terms.

    With `curves`, a model is the chart's lift of them: the nodes of the groups, which are at their
    limit, and then the lone terms. Only those can grow.
    """

    problem: Problem
    curves: Sequence[Curve] = ()

    @classmethod
    def at_limit(cls, problem: Problem, curves: Sequence[Curve]) -> tuple["Frame", Model]:
        """For `curves` whose groups come first, with the model that they stand for."""
        collapsed = [c.collapsed() if len(c.terms) > 1 else _as_columns(c) for c in curves]
        frame = cls(problem, collapsed)
        return frame, to_nodes(collapsed).lift(to_point(collapsed))

    def lone_terms(self, model: Model) -> dict[int, int]:
        """For each column of `model` that is a term of its own, that term's number."""
        if not self.curves:
            return {r: r for r in range(model.rank)}
        numbers = [curve.terms[0] for curve in self.curves if len(curve.terms) == 1]
        return dict(enumerate(numbers, start=model.rank - len(numbers)))

    def landscape(self, model: Model) -> tuple[Landscape, Model]:
        """With `model` as a point of it. The lone terms are the last columns of both."""
        if not self.curves:
            return Factors(self.problem), model
        curves = self.curves_at(model)
        return Chart(self.problem, to_layout(curves)), to_point(curves)

    def curves_at(self, model: Model) -> list[Curve]:
        layout, lone = to_layout(self.curves), len(self.lone_terms(model))
        roots = np.zeros(len(layout.heads))
        maps = [layout.powers[0] * layout.node_weights(roots), *layout.powers[1:]]
        grouped, nodes = len(roots) - lone, model.rank - lone
        # The lone terms are copied, since they may be larger than the rest by any amount.
        coefficients = (
            np.hstack([f[:, :nodes] @ np.linalg.pinv(own[:grouped, :nodes]), f[:, nodes:]])
            for f, own in zip(model.factors, maps, strict=True)
        )
        point = Model([*coefficients, roots[None]])
        return moved_to(self.curves, Chart(self.problem, layout).retract(point))


def _as_columns(lone: Curve) -> Curve:
    """With its scale in its first column, so that the lift leaves it as it is."""
    first, *others = lone.coefficients
    return replace(lone, coefficients=(first * lone.scale, *others), scale=1.0)
