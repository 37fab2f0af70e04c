"""A stand-in training problem on which any optimiser can be traced and run."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxfit._errors import InputError
from jaxfit.optim._dimensions.graph import Graph
from jaxfit.optim._jax_version import Unreadable, require_known
from jaxfit.optim._scan import scan_in_pieces, types
from jaxfit.optim._settings import Settings, brief
from jaxfit.optim._trees import gradient_point, split

# Tried in turn. The first has the sizes and ranks that optimisers treat differently; the
# others suit masks written for a linear model, and transformations of a single array.
_STAND_INS = (
    {"w": (1024, 512), "b": (3,), "kernel": (2, 2, 3, 4)},
    {"w": (4, 3), "b": (3,)},
    (5,),
    (4, 3),
)


class Bowl(NamedTuple):
    """The loss `sum(weight * (params - centre)**2) / 2`, with both shaped like the parameters."""

    weight: Any
    centre: Any


@jax.jit
def _value(bowl: Bowl, c: Any, params: Any) -> jax.Array:
    terms = jax.tree.map(lambda w, centre, p: jnp.sum(w * (p - centre) ** 2), *bowl, params)
    return c * sum(jax.tree.leaves(terms)) / 2


_gradient = jax.jit(jax.grad(_value, argnums=2))


class Convention(NamedTuple):
    """How `update` wants to be called."""

    extras: tuple[str, ...] = ()
    paired: bool = False  # The parameters are optax.LookaheadParams.
    per_example: bool = False  # The gradients have a first axis of examples.


_CONVENTIONS = (
    Convention(paired=True),
    Convention(("value", "grad", "value_fn")),
    Convention(("value",)),
    Convention(),
    Convention(("obj_fn",)),
    Convention(("grad_fn",)),
    Convention(per_example=True),
)


class Probe(NamedTuple):
    """The shapes of some parameters, and a way to call the optimiser on them."""

    shapes: Any
    convention: Convention

    def start(self, params: Any) -> Any:
        return optax.LookaheadParams(params, params) if self.convention.paired else params

    def update(self, optimiser: Any, c: Any, bowl: Bowl, params: Any, state: Any) -> Any:
        """The optimiser's updates and next state, on c times the bowl."""
        point = gradient_point(params)
        gradient = _gradient(bowl, c, point)
        offered = {
            "value": _value(bowl, c, point),
            "grad": gradient,
            "value_fn": lambda p: _value(bowl, c, p),
            "obj_fn": lambda p: _value(bowl, c, p),
            "grad_fn": lambda p, _: _gradient(bowl, c, p),
        }
        if self.convention.per_example:
            gradient = jax.tree.map(lambda g: jnp.stack([g / 2, 3 * g / 2]), gradient)
        extras = {name: offered[name] for name in self.convention.extras}
        return optimiser.update(gradient, state, params, **extras)

    def trace(self, settings: Settings) -> Graph:
        """The updates of the first step and of all later ones, as a function of c."""

        def program(c: Any, bowl: Bowl, params: Any) -> Any:
            optimiser, params = settings.build(), self.start(params)

            @jax.jit
            def step(state: Any, _: Any) -> Any:
                updates, state = self.update(optimiser, c, bowl, params, state)
                return state, updates

            # Apart from the loop, the first step shows which initial values are never read.
            state, first = step(optimiser.init(params), 0)
            if types(optax.apply_updates(params, first)) != types(params):
                raise ValueError("the updates do not have the shapes of the parameters")
            return first, scan_in_pieces(step, state, np.arange(5))[1]

        return Graph(jax.make_jaxpr(program)(1.0, Bowl(self.shapes, self.shapes), self.shapes))

    def try_trace(self, settings: Settings) -> Graph | None:
        try:
            return self.trace(settings)
        except Unreadable:
            raise
        except Exception:  # An optimiser may refuse a value or a shape in any way it likes.
            return None


def find(settings: Settings, params: Any) -> Probe:
    """The first probe on which the optimiser can be traced."""
    require_known()
    failures = []
    for shapes in _candidate_shapes(params):
        for convention in _CONVENTIONS:
            try:
                Probe(shapes, convention).trace(settings)
            except Unreadable:
                raise
            except Exception as error:
                failures += [error] if convention == Convention() else []
            else:
                return Probe(shapes, convention)
    raise InputError(
        f"The optimiser cannot be run ({brief(failures[0])}). It must work under jax.jit; if it "
        "needs parameters of a certain structure, pass an example as params=."
    ) from failures[0]


def _candidate_shapes(params: Any) -> list[Any]:
    if params is not None:
        return [jax.tree.map(lambda p: abstract(p.shape), split(gradient_point(params))[0])]
    return [jax.tree.map(abstract, s, is_leaf=lambda x: isinstance(x, tuple)) for s in _STAND_INS]


def abstract(shape: tuple[int, ...]) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.float64)


@contextlib.contextmanager
def laboratory() -> Iterator[None]:
    """Float64 and JAX's usual rules, whatever the caller's. Safe, as no outside tracer enters."""
    with (
        jax.enable_x64(True),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.debug_nans(False),
        jax.disable_jit(False),
        warnings.catch_warnings(action="ignore"),
    ):
        yield
