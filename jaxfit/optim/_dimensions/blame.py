"""An equation that cannot hold, in words."""

import itertools
import math
from fractions import Fraction

import jax.numpy as jnp
import numpy as np

from jaxfit.optim._dimensions.facts import COMPARISONS, reach
from jaxfit.optim._dimensions.graph import Graph, Node
from jaxfit.optim._dimensions.linear import System
from jaxfit.optim._dimensions.rules import Equation, Kind, Rules, Side

_VERBS = dict.fromkeys(COMPARISONS, "is compared with") | {
    **dict.fromkeys(("add", "add_any", "sub"), "is summed with"),
    **dict.fromkeys(("max", "min", "clamp"), "bounds"),
    "carry": "shares a place in the state with",
}


def explain(equation: Equation, rules: Rules, system: System) -> str:
    """What is to blame and where."""
    node = rules.facts.nodes[equation.node]
    left, right = (_describe(side, rules, system) for side in (equation.left, equation.right))
    place = f" at {node.location}" if node.location else ""
    if equation.kind == Kind.STEP:
        return f"The step is {left}, and no hyperparameter can cancel that."
    if node.op == "constant":
        names = " and ".join(rules.dependences[equation.node].names)
        return f"{names} need different powers of c, but are combined in one number{place}."
    if equation.right.node is None:
        if equation.left.node in rules.logarithms:
            return f"The logarithm of {left} does not cancel{place}."
        return f"{_function(node)} is applied to {left}{place}."
    if node.op == "select_n":
        branch = "A guard against zero" if equation.kind == Kind.GUARD else "A branch"
        return f"{branch} chooses between {right} and {left}{place}."
    return f"{right[0].upper()}{right[1:]} {_VERBS.get(node.op, 'is mixed with')} {left}{place}."


def departure(graph: Graph, scaled: Graph, c: float, rules: Rules, system: System) -> str | None:
    """The first place where the optimiser for c times the loss is not as `system` expects."""
    start = f"A Python branch on the size of a hyperparameter is crossed at c = 2^{math.log2(c):g}:"
    if not graph.same_steps(scaled):
        pairs = itertools.zip_longest(graph.nodes, scaled.nodes, fillvalue=graph.nodes[-1])
        node = next((b for a, b in pairs if (a.op, a.inputs) != (b.op, b.inputs)), scaled.nodes[-1])
        return f"{start} the computation is another from {node.location or 'its start'} on."
    for i in sorted(rules.facts.live):
        node, found = graph.nodes[i], rules.dependences.get(i)
        if node.op != "constant":
            continue
        needed = np.ravel(node.array) * np.float64(c) ** float(
            system.value(found.exponent if found else {})
        )
        actual = np.ravel(scaled.nodes[i].array)
        limits = jnp.finfo(node.dtype if node.is_float else float)
        # A number that leaves the range of its dtype has met no branch.
        fits = (needed == 0) | (
            (abs(needed) >= float(limits.tiny)) & (abs(needed) <= float(limits.max))
        )
        close = np.isclose(actual, needed, rtol=max(1e-5, 2 * float(limits.eps)), atol=0)
        if (wrong := np.flatnonzero(fits & ~close)).size:
            return (
                f"{start} the constant at {node.location} becomes {actual[wrong[0]]:.6g}, "
                f"where the steps need {needed[wrong[0]]:.6g}."
            )
    return None


def _function(node: Node) -> str:
    return "Rounding to an integer" if node.op == "convert_element_type" else f"`{node.op}`"


def _describe(side: Side, rules: Rules, system: System) -> str:
    facts, i = rules.facts, side.node
    if i is None or i in facts.varying:
        return _quantity(system.value(side.exponent)) + ("" if i is None else _factor(i, rules))
    sources = reach([i], facts.uses.__getitem__)
    names = sorted(
        {n for k, found in rules.dependences.items() if k in sources for n in found.names}
    )
    if names:
        return f"a value made from {', '.join(names)} (which another use ties to other units)"
    if i in facts.value and facts.nodes[facts.origin(i)].op == "constant":
        return f"the constant {facts.value[i]:.6g}"
    numbers = {f"{facts.value[k]:.6g}" for k in sources if k in facts.value and not facts.uses[k]}
    return f"a value made from constants ({', '.join(sorted(numbers)[:4])})"


def _factor(i: int, rules: Rules) -> str:
    """The hidden constant that node i is a multiple of, such as a rate of weight decay."""
    facts = rules.facts
    node = facts.nodes[facts.origin(i)]
    for k in map(facts.origin, node.inputs if node.op in ("mul", "div") else ()):
        is_hidden = facts.nodes[k].op == "constant" and k not in rules.dependences
        if is_hidden and abs(facts.value.get(k, 1)) != 1:
            return f" (made with the constant {facts.value[k]:.6g})"
    return ""


def _quantity(exponent: Fraction) -> str:
    if exponent == 0:
        return "a quantity that does not change with c"
    return f"a quantity that scales as {power_of_c(exponent)}"


def power_of_c(exponent: float | Fraction) -> str:
    fraction = Fraction(exponent).limit_denominator(1000)
    if fraction == 1:
        return "c"
    return f"c^{fraction}" if fraction.denominator == 1 else f"c^({fraction})"
