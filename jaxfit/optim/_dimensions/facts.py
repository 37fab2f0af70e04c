"""What holds in a graph whatever its inputs: known values, unused nodes and guards."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxfit.optim._dimensions.graph import Graph, Node

COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
# Operations that leave every entry as it is.
RELABELLINGS = {
    *("broadcast_in_dim", "reshape", "squeeze", "expand_dims", "transpose", "copy", "copy_p"),
    *("convert_element_type", "stop_gradient", "device_put", "sharding_constraint", "reshard"),
}
_LOGIC = {"and", "or", "not", "reduce_and", "reduce_or"}
_EXACT = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "neg": np.negative}
_EXACT |= {"max": np.maximum, "min": np.minimum, "abs": np.abs, "rem": np.fmod} | COMPARISONS
_EXACT |= {"and": np.bitwise_and, "or": np.bitwise_or, "not": np.invert}
_FLOAT_ONLY = {"div": np.divide, "sqrt": np.sqrt, "pow": np.power}


def is_scale_free(array: Any) -> bool:
    """Whether every entry is 0, infinite or NaN, or so extreme that it can only stand for one."""
    size = np.abs(np.asarray(array, complex))
    return not np.any((size > 1e-150) & (size < 1e150))


class Facts:
    """For each node: its `value` if that is one known number, and the operands that it `uses`."""

    def __init__(self, graph: Graph) -> None:
        self.nodes = graph.nodes
        self.value: dict[int, Any] = {}
        self.uses: dict[int, list[int]] = {}
        for i, node in enumerate(self.nodes):
            self.uses[i] = self._used_operands(node)
            if (value := self._fold(node, self.uses[i])) is not None:
                self.value[i] = value
        self._keep(graph.outputs)

    def of_outputs(self, outputs: list[int]) -> "Facts":
        """The facts of the part of the graph that these nodes need."""
        part = copy.copy(self)
        part._keep(outputs)
        return part

    def _keep(self, outputs: list[int]) -> None:
        self.outputs = outputs
        self.users: dict[int, list[int]] = defaultdict(list)
        self.live = reach(self.outputs, self.uses.__getitem__)
        for i in self.live:
            for operand in self.uses[i]:
                self.users[operand].append(i)
        inputs = [i for i in self.live if self.nodes[i].op == "input"]
        self.varying = reach(inputs, self.users.__getitem__)

    def _used_operands(self, node: Node) -> list[int]:
        first, *rest = node.inputs or [-1]
        if node.op == "select_n" and first in self.value:
            return [first, rest[int(np.clip(self.value[first], 0, len(rest) - 1))]]
        zeros = [i for i in node.inputs if self.value.get(i) == 0]
        return zeros[:1] if node.op == "mul" and zeros else node.inputs

    def _fold(self, node: Node, operands: list[int]) -> Any:
        if node.op == "constant":
            entries = np.unique(node.array)
            return entries[0] if entries.size == 1 else None
        if not operands or any(i not in self.value for i in operands):
            return None
        values = [self.value[i] for i in operands]
        passes_on = node.op in RELABELLINGS or node.op == "select_n"
        with np.errstate(all="ignore"):
            if passes_on or (node.op == "mul" and len(values) == 1):
                return np.asarray(values[-1]).astype(node.dtype)[()]
            function = _EXACT.get(node.op) or (_FLOAT_ONLY.get(node.op) if node.is_float else None)
            return function(*values) if function else None

    def coarsest_dtype(self) -> np.dtype:
        """The floating-point dtype with the fewest bits on the way to an output."""
        dtypes = {jnp.finfo(self.nodes[i].dtype).dtype for i in self.live if self.nodes[i].is_float}
        return min(dtypes, key=lambda dtype: (dtype.itemsize, dtype.name), default=np.dtype(float))

    def origin(self, i: int) -> int:
        """The node of which node i is a reshaped or converted copy."""
        while self.nodes[i].op in RELABELLINGS:
            i = self.nodes[i].inputs[0]
        return i

    def tests_for_zero(self, i: int) -> bool:
        """Whether node i asks only if the data are zero or not finite, as a guard does."""
        node = self.nodes[self.origin(i)]
        if node.op in _LOGIC:
            return all(map(self.tests_for_zero, node.inputs))
        if node.op not in COMPARISONS or not self.nodes[node.inputs[0]].is_float:
            return node.op == "is_finite"
        a, b = map(self.origin, node.inputs)
        return a == b or any(
            x in self.varying and self.nodes[x].op != "sub" and is_scale_free(self.value.get(y, 1))
            for x, y in ((a, b), (b, a))
        )

    def is_discarded(self, select: int, case: int) -> bool:
        """Whether later selects on the same test throw away all that comes of this case."""
        test = self._test(select)

        def onward(i: int) -> list[int]:
            return [user for user in self.users[i] if not discards(user, i)]

        def discards(user: int, i: int) -> bool:
            node = self.nodes[user]
            same_test = node.op == "select_n" and self._test(user) == test
            return same_test and i not in (node.inputs[0], node.inputs[1 + case])

        reached = reach([select], onward)
        return reached.isdisjoint(self.outputs) and all(
            self.nodes[i].op != "carry" for i in reached
        )

    def _test(self, select: int) -> Any:
        """A key that is equal for selects which ask the same question."""
        i = self.origin(self.nodes[select].inputs[0])
        if self.nodes[i].op not in COMPARISONS:
            return i
        sides = map(self.origin, self.nodes[i].inputs)
        return self.nodes[i].op, [(self.value[k],) if k in self.value else k for k in sides]


def reach(starts: Iterable[int], neighbours: Callable[[int], Iterable[int]]) -> set[int]:
    """`starts`, and everything that steps to neighbours lead to."""
    seen: set[int] = set()
    pending = list(starts)
    while pending:
        if (i := pending.pop()) not in seen:
            seen.add(i)
            pending.extend(neighbours(i))
    return seen
