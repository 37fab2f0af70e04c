"""The equations between exponents that each operation imposes.

A value has exponent p if multiplying the loss by c multiplies it by c**p. Zero and infinity
suit every exponent, which is written None. An operation without a rule is refused if the
gradients reach it.
"""

from collections.abc import Sequence
from enum import IntEnum
from fractions import Fraction
from typing import NamedTuple

from jaxfit.optim._dimensions.facts import COMPARISONS, RELABELLINGS, Facts, is_scale_free, reach
from jaxfit.optim._dimensions.graph import Node, unknown_operation
from jaxfit.optim._dimensions.linear import LOSS, Form, combine, simple_fraction, unknown
from jaxfit.optim._dimensions.literals import Dependence

_HALF = Fraction(1, 2)
# All the floating-point operands share one exponent, and the result has it too.
_ALIKE = RELABELLINGS | {
    *("add", "add_any", "sub", "rem", "max", "min", "clamp", "select_n", "after_loop"),
    *("neg", "abs", "real", "imag", "conj", "complex", "reduce_precision", "fft", "name"),
    *("concatenate", "pad", "rev", "slice", "split", "stack", "unstack", "tile", "top_k"),
    *("dynamic_slice", "dynamic_update_slice", "gather", "approx_top_k"),
    *("scatter", "scatter-add", "scatter-sub", "scatter-min", "scatter-max"),
    *("reduce_sum", "reduce_max", "reduce_min", "cumsum", "cummax", "cummin"),
    *("reduce_window_sum", "reduce_window_max", "reduce_window_min"),
}
# The operands share one exponent, and the result has none.
_SCALE_FREE = {*COMPARISONS, "lt_to", "le_to", "eq_to", "sign", "is_finite", "atan2"}
_SCALE_FREE |= {"argmax", "argmin"}
# No scaling passes through these, so their operands must not change.
_NOT_HOMOGENEOUS = {
    *("exp", "exp2", "expm1", "log", "log2", "log1p", "logistic", "pow", "cumprod"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh"),
    *("atanh", "erf", "erfc", "erf_inv", "lgamma", "digamma", "polygamma", "igamma", "igammac"),
    *("bessel_i0e", "bessel_i1e", "zeta", "cumlogsumexp", "floor", "ceil", "round"),
    "convert_element_type",
}
# For each result, the power of each operand in it.
_PRODUCTS: dict[str, Sequence[Sequence[Fraction | int]]] = {
    "mul": [(1, 1)],
    "dot_general": [(1, 1)],
    "conv_general_dilated": [(1, 1)],
    "div": [(1, -1)],
    "square": [(2,)],
    "sqrt": [(_HALF,)],
    "rsqrt": [(-_HALF,)],
    "cbrt": [(Fraction(1, 3),)],
    "cholesky": [(_HALF,)],
    "triangular_solve": [(-1, 1)],
    "svd": [(1,), (0,), (0,)],
    "eigh": [(0,), (1,)],
    "qr": [(0,), (1,), (0,)],
}


class Kind(IntEnum):
    """Equations are imposed in this order, so that a contradiction falls on the likeliest cause."""

    TIE = 0
    OPERATION = 1
    STEP = 2
    CONSTANT = 3
    GUARD = 4  # It binds only where the data are zero, and may not matter even there.


class Side(NamedTuple):
    node: int | None
    exponent: Form


class Equation(NamedTuple):
    """At `node`, the two sides must have one exponent."""

    kind: Kind
    node: int
    left: Side
    right: Side = Side(None, {})

    @property
    def form(self) -> Form:
        return combine((1, self.left.exponent), (-1, self.right.exponent))


class Rules:
    """The `equations` under which the outputs stay the same when input 0 is multiplied by c."""

    def __init__(self, facts: Facts, dependences: dict[int, Dependence]) -> None:
        self.facts, self.dependences = facts, dependences
        self.equations: list[Equation] = []
        self._exponent: dict[int, Form | None] = {}
        self.logarithms: dict[int, Form] = {}  # Each gains this multiple of log c.
        # The numbers made from c. A flag or a count that follows the gradients has no units.
        self._from_loss = reach([0], lambda i: facts.users[i] if facts.nodes[i].is_float else ())
        live = sorted(facts.live)
        for i in live:
            self._exponent[i] = self._visit(i, facts.nodes[i])
        for i in live:
            if facts.nodes[i].op == "carry":
                self._unshifted(i, facts.uses[i])
                self._alike(i, [i, *facts.uses[i]])
        for i in facts.outputs:
            self._unshifted(i, [i])
            self._unchanged(i, [i], Kind.STEP)

    def _visit(self, i: int, node: Node) -> Form | None:
        operands = self.facts.uses[i]
        if node.op in ("input", "carry"):
            return LOSS if i == 0 else unknown(i) if node.op == "carry" and node.is_float else {}
        if node.op == "constant":
            return self._constant(i, node)
        if node.op in ("log", "exp") or any(k in self.logarithms for k in operands):
            if self._follow_logarithm(i, node, operands):
                return self.logarithms.pop(i) if node.op == "exp" else {}
            self._unshifted(i, operands)
        exponent = self._operation(i, node, operands)
        return None if self.facts.value.get(i) == 0 else exponent if node.is_float else {}

    def _constant(self, i: int, node: Node) -> Form | None:
        if is_scale_free(node.array):
            return None
        exponent, ties, _ = self.dependences.get(i, ({}, [], []))
        if not node.is_float:
            exponent, ties = {}, [exponent, *ties]
        is_sum = bool(exponent) and all(len(tie) > 1 for tie in ties)
        kind = Kind.CONSTANT if is_sum else Kind.TIE
        self.equations += [Equation(kind, i, Side(i, tie)) for tie in ties]
        return exponent

    def _operation(self, i: int, node: Node, operands: list[int]) -> Form | None:
        floats = [k for k in operands if self.facts.nodes[k].is_float]
        if node.op in _SCALE_FREE:
            self._alike(i, floats)
            return {}
        if node.op in ("sort", "optimization_barrier"):
            return self._exponent[operands[node.position]]
        if node.op in _ALIKE and floats and (node.is_float or not _truncates(node)):
            return self._alike(i, floats)
        if (powers := self._powers(i, node, operands)) is not None:
            exponents = [self._exponent[k] for k in operands]
            known = [exponent for exponent in exponents if exponent is not None]
            return combine(*zip(powers, known, strict=False)) if known == exponents else None
        if node.op not in _NOT_HOMOGENEOUS and not self._from_loss.isdisjoint(floats):
            raise unknown_operation(node)
        self._unchanged(i, floats, Kind.OPERATION)
        return {}

    def _powers(self, i: int, node: Node, operands: list[int]) -> Sequence[Fraction | int] | None:
        if node.op == "integer_pow":
            return [node.params["y"]]
        if node.op == "reduce_prod":
            return [node.fan_in]
        if node.op == "pow" and (power := self._number(operands[1])) is not None:
            self._unchanged(i, operands[1:], Kind.TIE)
            return [power]
        return _PRODUCTS[node.op][node.position] if node.op in _PRODUCTS else None

    def _number(self, i: int) -> Fraction | None:
        value = self.facts.value.get(i)
        if value is None or value.imag or is_scale_free(value):
            return None
        return simple_fraction(float(value.real), 1e-15, 10**6) or Fraction(float(value.real))

    def _alike(self, i: int, operands: list[int]) -> Form | None:
        """Equate the operands with the first that follows the data, and give its exponent."""
        sides = [Side(k, e) for k in operands if (e := self._exponent[k]) is not None]
        sides.sort(key=lambda side: side.node not in self.facts.varying or self._is_flag(side))
        for side in sides[1:]:
            if side.exponent != sides[0].exponent and (kind := self._kind(i, side)) is not None:
                self.equations.append(Equation(kind, i, sides[0], side))
        return sides[0].exponent if sides else None

    def _is_flag(self, side: Side) -> bool:
        """Whether this is the `v == 0` of `v + (v == 0)`."""
        return side.node is not None and self.facts.tests_for_zero(side.node)

    def _kind(self, i: int, side: Side) -> Kind | None:
        node = self.facts.nodes[i]
        if node.op == "add" and self._is_flag(side):
            return Kind.GUARD
        if side.node in self.facts.varying or i not in self.facts.varying:
            return Kind.OPERATION
        if node.op == "select_n" and side.node is not None:
            if self.facts.is_discarded(i, node.inputs[1:].index(side.node)):
                return None
            if self.facts.tests_for_zero(node.inputs[0]):
                return Kind.GUARD
        return Kind.OPERATION if side.exponent else Kind.CONSTANT

    def _unchanged(self, i: int, operands: list[int], kind: Kind) -> None:
        sides = [Side(k, exponent) for k in operands if (exponent := self._exponent[k])]
        self.equations += [Equation(kind, i, side) for side in sides]

    def _unshifted(self, i: int, operands: list[int]) -> None:
        sides = [Side(k, self.logarithms[k]) for k in operands if k in self.logarithms]
        self.equations += [Equation(Kind.OPERATION, i, side) for side in sides]

    def _follow_logarithm(self, i: int, node: Node, operands: list[int]) -> bool:
        """Record node i's shift, if it is a logarithm, a linear function of some, or their exp."""
        if node.op == "log":
            self._unshifted(i, operands)
            self.logarithms[i] = self._exponent[operands[0]] or {}
            return True
        if (weights := self._linear_weights(node, operands)) is None:
            return False
        self._unchanged(i, operands, Kind.OPERATION)
        shifts = [self.logarithms.get(k, {}) for k in operands]
        self.logarithms[i] = combine(*zip(weights, shifts, strict=True))
        return True

    def _linear_weights(self, node: Node, operands: list[int]) -> Sequence[Fraction | int] | None:
        numbers = [self._number(k) for k in operands]
        match node.op, numbers:
            case ("mul", [Fraction() as k, None]):
                return [0, k]
            case ("mul" | "div", [None, Fraction() as k]):
                return [k if node.op == "mul" else 1 / k, 0]
        linear = {"add": [1, 1], "sub": [1, -1], "neg": [-1], "exp": [1]}
        linear |= {"reduce_sum": [node.fan_in]} | {op: [1] for op in RELABELLINGS}
        return linear.get(node.op) if node.is_float else None


def _truncates(node: Node) -> bool:
    return node.op == "convert_element_type" and node.dtype != bool
