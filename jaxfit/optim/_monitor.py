"""A wrapper that records epsilon's share of each leaf's step inside a training loop."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxfit._errors import InputError, whole_number
from jaxfit._optax import is_optimiser, with_extra_args
from jaxfit.optim import _shadow, _share
from jaxfit.optim._state_units import state_exponents
from jaxfit.optim._trees import leaf_name

_PREFIX = "share"  # Before a leaf's path, so that no key is one that `optax.tree.get` may seek.


class _Fields(NamedTuple):
    """Beside `inner` there are only arrays in plain tuples, which any checkpoint can hold.

    None of them repeats a name of `inner`, so `optax.tree.get` finds each name once.
    """

    inner: Any
    shadow: Any  # What `inner` would be, had the loss always been a little larger.
    exponents: Any  # Each leaf's power of c, if all have one. They give the shadow, then None.
    shares: Any  # One dict for each leaf of the parameters, from its path to its latest share.
    wait: Any  # Steps until the next measurement.


class MonitorState(_Fields):
    """The wrapped optimiser's state is `inner`, and its fields can be read and replaced here."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.inner, name)

    def _replace(self, **changes: Any) -> "MonitorState":  # pyright: ignore
        own = {name: changes.pop(name, old) for name, old in zip(self._fields, self, strict=True)}
        if changes:
            own["inner"] = own["inner"]._replace(**changes)
        return MonitorState(**own)


class _Monitored(optax.GradientTransformationExtraArgs):
    """It has the methods of the optimiser that it wraps, such as `MultiSteps.has_updated`."""

    wrapped: Any = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.wrapped, name)


def monitor(optimiser: Any, every: int = 100) -> optax.GradientTransformationExtraArgs:
    """Wrap `optimiser`, with its steps unchanged, so that `shares` can read its state.

    It measures at the first step, and then once in `every`, on up to 16,384 evenly spaced
    entries of each leaf, or on all if `every` is 1. Where a constant shapes the state, as a
    clip or an initial accumulator does, it also keeps a second state of the same size.

    >>> watched, g = monitor(optax.adam(1e-3)), jnp.array([1e-12])
    >>> _, state = watched.update(g, watched.init(g))
    >>> round(float(shares(state)["params"]), 2)
    1.0
    """
    if not is_optimiser(optimiser):
        raise InputError("monitor wraps an optimiser, such as optax.adam(1e-3), not its factory.")
    every, inner = whole_number("every", every, 1), with_extra_args(optimiser)
    layouts = set()  # The structures that `init` has given to the monitor's own fields.

    def init(params: Any) -> MonitorState:
        state = inner.init(params)
        if isinstance(params, _placeholder_type()):
            return MonitorState(state, *_outline(layouts))
        powers = state_exponents(inner, params)
        paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(params)]
        own = (
            _shadow.pack(state, state) if powers is None else None,
            jnp.array(powers, jnp.float32) if powers else None,
            tuple({_PREFIX + path: _share.unmeasured()} for path in paths),
            jnp.int32(0),
        )
        layouts.add(jax.tree.structure(own))
        return MonitorState(state, *own)

    def update(updates: Any, state: Any, params: Any = None, **extras: Any) -> Any:
        steps, new = inner.update(updates, state.inner, params, **extras)
        call, shadow = _share.Call(inner, updates, params, extras), None
        if state.shadow is not None:
            _, larger = call.scaled(call.nudge, _larger(state, call.nudge))
            shadow = _shadow.pack(larger, new)
        after = state._replace(inner=new, shadow=shadow, wait=state.wait - 1)

        def measure(at: MonitorState) -> tuple[Any, jax.Array]:
            fresh = call.shares(at.inner, _larger(at, call.nudge), whole=every == 1)
            return _record(fresh, at, every)

        if every == 1:
            latest, wait = measure(state)
        else:
            # A branch that read the old state would make XLA copy it at every step, taken or
            # not. So this one tries the same gradient once more, from the new state.
            latest, wait = jax.lax.cond(
                state.wait > 0, lambda s: (s.shares, s.wait), measure, after
            )
        # A derivative through training must not pass through the measurement's divisions.
        shadow, latest = jax.lax.stop_gradient((shadow, latest))
        return steps, after._replace(shadow=shadow, shares=latest, wait=wait)

    monitored = _Monitored(init, update)
    monitored.wrapped = optimiser
    return monitored


def shares(state: Any) -> dict[str, jax.Array]:
    """Epsilon's latest share of each leaf's step, from any state that holds a `monitor`'s.

    The share is d log|step| / d log c, for the loss times c and the part of the step that the
    gradients cause: 0 where the optimiser adapts, and 1 where it is plain gradient descent.
    It is NaN for a leaf that has not moved yet.

    >>> shares(monitor(optax.adam(1e-3)).init({"w": jnp.ones(2)}))
    {"['w']": Array(nan, dtype=float32)}
    """
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, MonitorState))
    found = [node for node in nodes if isinstance(node, MonitorState)]
    # Flax's NNX puts each array of a state in a box, of which it is the only leaf.
    entries = [(*entry, *jax.tree.leaves(entry)) for node in found for entry in node.shares]
    if not found or len(dict(entries)) < len(entries):
        raise InputError(
            f"This state holds {len(found)} monitors, and each leaf needs one. Wrap the whole "
            "optimiser once, as in optim.monitor(optax.adam(1e-3)), and pass the state that it "
            "returns."
        )
    return {
        leaf_name(key.removeprefix(_PREFIX)): jnp.where(_share.is_measured(share), share, jnp.nan)
        for key, share in entries
    }


def _larger(state: MonitorState, c: float) -> Any:
    """The wrapped optimiser's state on c times the loss."""
    if state.shadow is not None:
        return _shadow.unpack(state.shadow, state.inner)
    if state.exponents is not None:
        return _shadow.from_exponents(state.exponents, c, state.inner)
    return state.inner  # It is empty, and Orbax could not have saved an empty array of exponents.


def _record(fresh: list[jax.Array], state: MonitorState, every: int) -> tuple[Any, jax.Array]:
    """Keep what was measured. If nothing moved, as while gradients accumulate, try again soon."""
    old, structure = jax.tree.flatten(state.shares)
    moved = jnp.array([_share.is_measured(new) for new in fresh], bool).any()
    # Lookahead's steps are those of the fast and then the slow parameters, and `init` may have
    # been given the fast ones alone.
    latest = [
        jnp.where(_share.is_measured(new), new, last).astype(last.dtype)
        for new, last in zip(fresh, old, strict=False)
    ]
    return structure.unflatten(latest), jnp.where(moved, every - 1, 0).astype(state.wait.dtype)


@functools.cache
def _placeholder_type() -> type:
    """The type of the stand-in for the parameters that `optax.tree_map_params` gives to `init`."""
    seen = []

    def init(params: Any) -> Any:
        seen.append(params)
        return ()

    optax.tree_map_params(init, lambda leaf: leaf, ())
    return type(seen[0])


def _outline(layouts: set[Any]) -> tuple[Any, ...]:
    """The monitor's own fields as `optax.tree_map_params` must see them: as no parameters.

    Their structure depends on the real parameters. Unless just one is known, a leaf stands for
    each whole field, which makes a prefix of the tree: enough for shardings and for mapping.
    """
    if len(layouts) != 1:
        return 0, 0, 0, 0
    (layout,) = layouts
    return layout.unflatten([0] * layout.num_leaves)
