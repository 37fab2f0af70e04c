"""Whether an optimiser's state on c times the loss follows from its state on the loss."""

from typing import Any

import jax

from jaxfit.optim._dimensions.facts import Facts
from jaxfit.optim._dimensions.graph import Graph
from jaxfit.optim._dimensions.linear import System
from jaxfit.optim._dimensions.rules import Kind, Rules
from jaxfit.optim._trees import is_float_array, times


def state_exponents(optimiser: Any, params: Any) -> list[float] | None:
    """The power of c for each leaf of the state, or None unless all provably have one.

    Adam's moments have, as its epsilon never enters them. A clip before them spoils that.
    """

    def program(c: jax.Array, edit: jax.Array, gradients: Any, params: Any) -> Any:
        def step(state: Any, _: None) -> tuple[Any, None]:
            return optimiser.update(times(c, gradients), state, params)[1], None

        def edited(path: Any, leaf: Any) -> Any:
            # An injected hyperparameter may be set later, so one that starts at 0 proves nothing.
            injected = jax.tree_util.GetAttrKey("hyperparams") in path
            return leaf + edit.astype(leaf.dtype) if injected and is_float_array(leaf) else leaf

        return jax.lax.scan(step, jax.tree.map_with_path(edited, optimiser.init(params)), length=2)[
            0
        ]

    try:
        jaxpr = jax.make_jaxpr(program)(1.0, 0.0, params, params)
        rules = Rules(Facts(Graph(jaxpr)), {})
    except Exception:  # It needs more than gradients, or jaxfit cannot read it.
        return None
    system = System()
    if not all(system.add(e.form) for e in rules.equations if e.kind != Kind.STEP):
        return None
    powers = {e.node: system.value(e.form) for e in rules.equations if e.kind == Kind.STEP}
    return [float(powers.get(i, 0)) for i in rules.facts.outputs]
