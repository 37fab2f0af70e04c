"""A jaxpr as one flat list of nodes: calls inlined, branches as selects, loops as back edges."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from jaxfit.optim._jax_version import Unreadable, require_known

_JAX_FOLDER = os.path.dirname(jax.__file__) + os.sep  # noqa: PTH120
# Primitives that call their body once on their operands. Another that holds a jaxpr may loop.
_CALLS = {"jit", "closed_call", "call", "custom_jvp_call", "custom_vjp_call", "remat2", "remat"}
_CALL_BODIES = ("jaxpr", "call_jaxpr")


@dataclass
class Node:
    """One value. `op` is a primitive's name, or "input", "constant", "carry" or "after_loop"."""

    op: str
    inputs: list[int]
    dtype: Any
    source: Any = None
    params: dict[str, Any] = field(default_factory=dict)
    position: int = 0  # Among the results of its primitive.
    fan_in: int = 1  # Entries of the first operand for each entry of this.
    array: Any = None  # The content of a constant.

    @property
    def is_float(self) -> bool:
        return self.dtype is not None and jnp.issubdtype(self.dtype, np.inexact)

    @property
    def location(self) -> str:
        """The file, line and outermost function that made this."""
        frames = getattr(getattr(self.source, "traceback", None), "frames", ())
        for frame in frames:
            if not frame.file_name.startswith(_JAX_FOLDER):
                file, function = frame.file_name.rpartition(os.sep)[2], frame.function_name
                return f"{file}:{frame.line_num} ({function.partition('.<locals>')[0]})"
        return ""


class Graph:
    """Node 0 is the first argument. Only a "carry" has an input that comes after it."""

    def __init__(self, jaxpr: Any) -> None:
        require_known()
        self.nodes: list[Node] = []
        try:
            arguments = [self._add(Node("input", [], aval.dtype)) for aval in jaxpr.in_avals]
            self.outputs = self._inline(jaxpr, arguments, None)
        except Unreadable:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise Unreadable(
                f"No verdict: jaxfit cannot read this computation as JAX {jax.__version__} wrote "
                f"it ({error!r}). Upgrade jaxfit, or try another version of JAX."
            ) from error

    def same_steps(self, other: "Graph") -> bool:
        """Whether the two differ in their constants alone."""
        mine, theirs = (
            [(node.op, node.inputs, np.shape(node.array)) for node in graph.nodes]
            for graph in (self, other)
        )
        return mine == theirs and self.outputs == other.outputs

    def same_constants(self, other: "Graph") -> bool:
        pairs = zip(self.nodes, other.nodes, strict=True)
        return all(a.array.tobytes() == b.array.tobytes() for a, b in pairs if a.op == "constant")

    def _add(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def _constant(self, value: Any, aval: Any, source: Any) -> int:
        if jnp.issubdtype(aval.dtype, jax.dtypes.extended):
            return self._add(Node("random_seed", [], aval.dtype))
        if isinstance(value, jax.core.Tracer):  # From a caller's jit: it could be any number.
            return self._add(Node("input", [], aval.dtype))
        return self._add(Node("constant", [], aval.dtype, source, array=np.asarray(value)))

    def _inline(self, closed: Any, arguments: Sequence[int], caller: Any) -> list[int]:
        jaxpr = getattr(closed, "jaxpr", closed)
        scope = dict(zip(jaxpr.invars, arguments, strict=True))
        for var, value in zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True):
            scope[var] = self._constant(value, var.aval, caller)

        def read(var: Any, source: Any) -> int:
            is_literal = isinstance(var, core.Literal)
            return self._constant(var.val, var.aval, source) if is_literal else scope[var]

        # JAX caches its own functions, which then remember the line of their first caller.
        cached = _JAX_FOLDER in (jaxpr.debug_info.func_src_info or "")
        for eqn in jaxpr.eqns:
            source = caller if cached and caller else eqn.source_info
            results = self._equation(eqn, [read(var, source) for var in eqn.invars], source)
            scope.update(zip(eqn.outvars, results, strict=True))
        return [read(var, caller) for var in jaxpr.outvars]

    def _equation(self, eqn: Any, operands: list[int], source: Any) -> list[int]:
        if any(hasattr(var.aval, "inner_aval") for var in eqn.invars):
            # What is written to a mutable array reaches its readers by no edge of the jaxpr.
            raise unknown_operation(Node(eqn.primitive.name, operands, None, source))
        match eqn.primitive.name:
            case "cond":
                return self._cond(eqn, operands, source)
            case "scan":
                return self._scan(eqn, operands, source)
            case "while":
                return self._while(eqn, operands, source)
            case "custom_linear_solve":
                return self._solve(eqn, operands, source)
            case "cumprod" if entries := self._entries(eqn, operands[0]):
                # As in a one-cycle schedule: each product holds the first entry exactly once.
                factors = self._like(entries[0], "cumprod", entries[1:], source)
                return [self._like(factors, "mul", [entries[0], factors], source)]
            case name if name in _CALLS:
                (body,) = (eqn.params[key] for key in _CALL_BODIES if key in eqn.params)
                return self._inline(body, operands, source)
        return [self._result(eqn, k, operands, source) for k in range(len(eqn.outvars))]

    def _entries(self, eqn: Any, i: int) -> list[int]:
        """The scalars that were stacked into node i, in the order that `eqn` takes them."""
        node = self.nodes[self._uncast(i)]
        one_each = eqn.invars[0].aval.shape == (len(node.inputs),)
        entries = node.inputs if node.op in ("concatenate", "stack") and one_each else []
        return entries[::-1] if eqn.params["reverse"] else entries

    def _uncast(self, i: int) -> int:
        """Look through conversions that leave the dtype as it is."""
        node = self.nodes[i]
        is_cast = node.op in ("convert_element_type", "copy")
        same = is_cast and node.dtype == self.nodes[node.inputs[0]].dtype
        return self._uncast(node.inputs[0]) if same else i

    def _result(self, eqn: Any, position: int, operands: list[int], source: Any) -> int:
        aval, name = eqn.outvars[position].aval, eqn.primitive.name
        node = Node(name, operands, getattr(aval, "dtype", None), source, eqn.params, position)
        if name.startswith("reduce_"):
            node.fan_in = eqn.invars[0].aval.size // max(aval.size, 1)
        return self._add(node)

    def _like(self, model: int, op: str, inputs: Sequence[int], source: Any) -> int:
        return self._add(Node(op, list(inputs), self.nodes[model].dtype, source))

    def _cond(self, eqn: Any, operands: list[int], source: Any) -> list[int]:
        index, *shared = operands
        results = [self._inline(branch, shared, source) for branch in eqn.params["branches"]]
        cases = zip(*results, strict=True)
        return [self._like(case[0], "select_n", [index, *case], source) for case in cases]

    def _scan(self, eqn: Any, operands: list[int], source: Any) -> list[int]:
        # The stacked operands and results are those with one more axis than the body sees.
        body = eqn.params["jaxpr"]
        inner_inputs, inner_outputs = _variables(body)
        end = _count_unstacked(eqn.invars, inner_inputs)
        start = end - _count_unstacked(eqn.outvars, inner_outputs)
        carries = [self._like(first, "carry", [first], source) for first in operands[start:end]]
        results = self._inline(body, [*operands[:start], *carries, *operands[end:]], source)
        self._close(carries, results[: len(carries)])
        return [*carries, *results[len(carries) :]]

    def _while(self, eqn: Any, operands: list[int], source: Any) -> list[int]:
        test, body = eqn.params["cond_jaxpr"], eqn.params["body_jaxpr"]
        start = len(operands) - len(eqn.outvars)
        middle = len(_variables(test)[0]) - len(eqn.outvars)
        carries = [self._like(first, "carry", [first], source) for first in operands[start:]]
        (go_on,) = self._inline(test, [*operands[:middle], *carries], source)
        self._close(carries, self._inline(body, [*operands[middle:start], *carries], source))
        return [self._like(carry, "after_loop", [carry, go_on], source) for carry in carries]

    def _close(self, carries: list[int], results: list[int]) -> None:
        for carry, result in zip(carries, results, strict=True):
            if self._uncast(result) == carry:  # The loop hands it on untouched.
                self.nodes[carry].op = "copy"
            else:
                self.nodes[carry].inputs.append(result)

    def _solve(self, eqn: Any, operands: list[int], source: Any) -> list[int]:
        """The solution of A x = b has the units of x = b * b / (A b)."""
        lengths, matvec = eqn.params["const_lengths"], eqn.params["jaxprs"].matvec
        sides = operands[sum(lengths) :]
        images = self._inline(matvec, [*operands[: lengths.matvec], *sides], source)
        squares = [self._like(b, "square", [b], source) for b in sides]
        pairs = zip(squares, images, strict=True)
        solutions = [self._like(pair[0], "div", pair, source) for pair in pairs]
        extras = range(len(solutions), len(eqn.outvars))
        return [*solutions, *(self._result(eqn, k, operands, source) for k in extras)]


def unknown_operation(node: Node) -> Unreadable:
    return Unreadable(
        f"No verdict: jaxfit cannot see how `{node.op}` at {node.location} responds to the "
        "scale of its input. Write that step with other JAX operations."
    )


def _variables(closed: Any) -> tuple[list[Any], list[Any]]:
    jaxpr = getattr(closed, "jaxpr", closed)
    return jaxpr.invars, jaxpr.outvars


def _count_unstacked(outer: list[Any], inner: list[Any]) -> int:
    return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outer, inner, strict=True))
