"""Short runs of the user's own training, at any scale of the loss."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxfit._errors import InputError
from jaxfit.optim._monitor import monitor, shares
from jaxfit.optim._run import descend, gradient_point, named_leaves, split
from jaxfit.optim._settings import Settings, brief

STEPS_WITHOUT_BATCHES, MOST_STEPS = 20, 100
_BOOST = 2.0**10


class Outcome(NamedTuple):
    """One run: its last parameters, the sum of each leaf's steps, and shares by step and leaf."""

    params: Any
    travel: list[np.ndarray]
    shares: np.ndarray

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(leaf).all() for leaf in self.travel)


class Gradient(NamedTuple):
    """Of one leaf's gradient: its root mean square, and the part whose squares underflow."""

    size: float
    underflow: float
    is_noise: bool  # It is zero but for rounding, like that of a bias before a normalisation.


class Rehearsal:
    """The loss, parameters and batches, checked once."""

    def __init__(
        self, loss: Callable[..., Any], params: Any, batches: Iterable[Any] | None
    ) -> None:
        self.start, join = split(params)
        self.arguments = _arguments(batches)

        def scaled_loss(trained: Any, c: np.ndarray, arguments: tuple[Any, ...]) -> jax.Array:
            value = loss(join(trained), *arguments)
            value = value.astype(jnp.promote_types(value.dtype, jnp.float32))
            return c.astype(value.dtype) * value

        self._loss = eqx.filter_jit(scaled_loss)
        self._gradient = eqx.filter_jit(jax.grad(scaled_loss))
        self._check(batches is None)

    def trainer(self, settings: Settings) -> Callable[[float], Outcome]:
        """The function from c to the run on c times the loss. It compiles once."""
        optimiser = monitor(settings.build(), every=1)
        origin = jax.tree.map(_wide_zeros, self.start)

        @eqx.filter_jit
        def step(carry: Any, c: np.ndarray, arguments: Any) -> Any:
            params, state, travel = carry
            updates, state = descend(
                optimiser, lambda p: self._loss(p, c, arguments), params, state
            )
            travel = jax.tree.map(lambda total, u: total + u.astype(total.dtype), travel, updates)
            measured = jnp.stack(list(shares(state).values()))
            return (optax.apply_updates(params, updates), state, travel), measured

        def train(c: float) -> Outcome:
            carry, history = (self.start, optimiser.init(self.start), origin), []
            for arguments in self.arguments:
                try:
                    carry, measured = step(carry, np.array(c), arguments)
                except (TypeError, ValueError) as error:
                    raise InputError(f"A training step failed. {brief(error)}.") from error
                history.append(measured)
            return Outcome(carry[0], jax.device_get(jax.tree.leaves(carry[2])), np.array(history))

        return train

    def mean_loss(self, params: Any) -> float:
        point, one = gradient_point(params), np.array(1.0)
        return float(np.mean([self._loss(point, one, arguments) for arguments in self.arguments]))

    def gradients(self, *points: Any) -> dict[str, Gradient]:
        """Each leaf's gradient on the first batch, pooled over these parameters."""

        def pooled(c: float) -> Any:
            each = [
                self._gradient(gradient_point(p), np.array(c), self.arguments[0]) for p in points
            ]
            paired = isinstance(self.start, optax.LookaheadParams)
            stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *each)
            return optax.LookaheadParams(stacked, stacked) if paired else stacked

        plain, rerounded, boosted = (named_leaves(pooled(c)) for c in (1.0, 1.1, _BOOST))
        return {name: _describe(g, rerounded[name], boosted[name]) for name, g in plain.items()}

    def _check(self, without_batches: bool) -> None:
        call = "loss(params)" if without_batches else "loss(params, batch)"
        try:
            self._gradient(gradient_point(self.start), np.array(1.0), self.arguments[0])
        except Exception as error:
            raise InputError(
                f"The gradient of {call} failed ({brief(error)}). It must return one number and "
                "work under jax.jit. batches is a list of batches, so a single one is [batch]."
            ) from error
        if not np.isfinite(self.mean_loss(self.start)):
            raise InputError(f"{call} is not finite at the start. Check the data and parameters.")


def _arguments(batches: Iterable[Any] | None) -> list[tuple[Any, ...]]:
    """What each step passes to the loss after the parameters."""
    if batches is None:
        return [()] * STEPS_WITHOUT_BATCHES
    usable = isinstance(batches, Iterable) and not isinstance(batches, Mapping | str)
    chosen = [(batch,) for batch in itertools.islice(batches, MOST_STEPS)] if usable else []
    if not chosen:
        raise InputError("batches must yield one batch a step. For one batch, pass [batch] * 20.")
    return chosen


def _wide_zeros(leaf: jax.Array) -> jax.Array:
    return jnp.zeros(leaf.shape, jnp.promote_types(leaf.dtype, jnp.float32))


def _describe(plain: np.ndarray, rerounded: np.ndarray, boosted: np.ndarray) -> Gradient:
    """A larger loss shows the entries that were flushed to zero, and an odd one shows noise."""
    smallest = float(jnp.finfo(plain.dtype).tiny) ** 0.5
    plain, rerounded, boosted = (
        np.abs(np.nan_to_num(g.astype(complex), posinf=0, neginf=0))
        for g in (plain, rerounded, boosted)
    )
    true = np.where(plain > 0, plain, boosted / _BOOST)
    underflow = np.count_nonzero((true > 0) & (true < smallest)) / max(np.count_nonzero(true), 1)
    wobble = np.linalg.norm(rerounded / 1.1 - plain) > 0.3 * np.linalg.norm(plain)
    size = float(np.linalg.norm(true)) / max(true.size, 1) ** 0.5
    return Gradient(size, float(underflow), bool(wobble and underflow < 0.5))
