"""Whether an optimiser's state on c times the loss follows from its state on the loss."""

from dataclasses import dataclass
from typing import Any

import jax

from jaxfit.optim._dimensions.facts import Facts
from jaxfit.optim._dimensions.graph import Graph
from jaxfit.optim._dimensions.linear import System
from jaxfit.optim._dimensions.rules import Kind, Rules


@jax.tree_util.register_static
@dataclass(frozen=True)
class Exponents:
    """A power of c for each leaf of a state. Being static, it costs a compiled step nothing."""

    powers: tuple[float, ...]

    def scale(self, state: Any, c: float) -> Any:
        leaves, structure = jax.tree.flatten(state)
        pairs = zip(leaves, self.powers, strict=True)
        return structure.unflatten(leaf * c**power if power else leaf for leaf, power in pairs)


def state_exponents(optimiser: Any, params: Any) -> Exponents | None:
    """The power of c for each leaf of the state, or None unless all provably have one.

    Adam's moments have, as its epsilon never enters them. A clip before them spoils that.
    """

    def program(c: jax.Array, gradients: Any, params: Any) -> Any:
        def step(state: Any, _: None) -> tuple[Any, None]:
            return optimiser.update(jax.tree.map(lambda g: c * g, gradients), state, params)[
                1
            ], None

        return jax.lax.scan(step, optimiser.init(params), length=2)[0]

    try:
        jaxpr = jax.make_jaxpr(program)(1.0, params, params)
        rules = Rules(Facts(Graph(jaxpr)), {})
    except Exception:  # It needs more than gradients, or holds a caller's tracer.
        return None
    system = System()
    if not all(system.add(e.form) for e in rules.equations if e.kind != Kind.STEP):
        return None
    powers = {e.node: system.value(e.form) for e in rules.equations if e.kind == Kind.STEP}
    return Exponents(tuple(float(powers.get(i, 0)) for i in rules.facts.outputs))
