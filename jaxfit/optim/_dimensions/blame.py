"""An equation that cannot hold, in words."""

from fractions import Fraction

from jaxfit._errors import InputError
from jaxfit.optim._dimensions.facts import COMPARISONS, reach
from jaxfit.optim._dimensions.graph import Node
from jaxfit.optim._dimensions.linear import System
from jaxfit.optim._dimensions.rules import Equation, Kind, Rules, Side

# Functions that no scaling passes through. Of an operation with no rule and no place here,
# nothing is known.
_NOT_HOMOGENEOUS = {
    *("exp", "exp2", "expm1", "log", "log1p", "logistic", "pow", "cumprod", "cumlogsumexp"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh"),
    *("atanh", "erf", "erfc", "erf_inv", "lgamma", "digamma", "floor", "ceil", "round"),
    "convert_element_type",
}
_VERBS = dict.fromkeys(COMPARISONS, "is compared with") | {
    **dict.fromkeys(("add", "add_any", "sub"), "is summed with"),
    **dict.fromkeys(("max", "min", "clamp"), "bounds"),
    "carry": "shares a place in the state with",
}


def explain(equation: Equation, rules: Rules, system: System) -> str:
    """What is to blame and where. Raises if the cause may be the analysis, not the optimiser."""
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


def _function(node: Node) -> str:
    if node.op not in _NOT_HOMOGENEOUS:
        raise InputError(
            f"No verdict: jaxfit cannot see how `{node.op}` at {node.location} responds to the "
            "scale of its input. Write that step with other JAX operations."
        )
    return "Rounding to an integer" if node.op == "convert_element_type" else f"`{node.op}`"


def _describe(side: Side, rules: Rules, system: System) -> str:
    facts, i = rules.facts, side.node
    if i is None or i in facts.varying:
        return _quantity(system.value(side.exponent))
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


def _quantity(exponent: Fraction) -> str:
    if exponent == 0:
        return "a quantity that does not change with c"
    return f"a quantity that scales as {power_of_c(exponent)}"


def power_of_c(exponent: float | Fraction) -> str:
    fraction = Fraction(exponent).limit_denominator(1000)
    if fraction == 1:
        return "c"
    return f"c^{fraction}" if fraction.denominator == 1 else f"c^({fraction})"
