"""Short runs of the user's own training, at any scale of the loss."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxfit._errors import InputError
from jaxfit.optim._jax_version import quick_compilation
from jaxfit.optim._monitor import monitor, shares
from jaxfit.optim._run import descend, with_aux
from jaxfit.optim._settings import Settings, brief
from jaxfit.optim._trees import gradient_point, named_leaves, split

STEPS_WITHOUT_BATCHES, MOST_STEPS = 20, 100
LONGEST_WAIT = 1024  # Batches, for the first step of an optimiser that accumulates gradients.
_BOOST = 2.0**10


class Outcome(NamedTuple):
    """One run: its last parameters, and what happened to each leaf."""

    params: Any
    travel: list[np.ndarray]  # The sum of the steps.
    shares: np.ndarray  # By step and leaf.
    # By leaf, the part of the steps' length that rounding kept from reaching the parameters.
    lost: np.ndarray

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(leaf).all() for leaf in self.travel)

    @property
    def is_idle(self) -> bool:
        """Whether the gradients caused no step at all."""
        return self.is_finite and bool(np.isnan(self.shares).all())


class Gradient(NamedTuple):
    """Of one leaf's gradient: its root mean square, and the part whose squares underflow."""

    size: float
    underflow: float
    is_noise: bool  # It is zero but for rounding, like that of a bias before a normalisation.


class Rehearsal:
    """The loss, parameters and batches, checked once."""

    def __init__(
        self, loss: Callable[..., Any], params: Any, batches: Iterable[Any] | None, has_aux: bool
    ) -> None:
        self.start, join = split(params)
        self._unused = _arguments(batches)
        count = STEPS_WITHOUT_BATCHES if batches is None else MOST_STEPS
        self.arguments = list(itertools.islice(self._unused, count))
        if not self.arguments:
            raise InputError(
                "batches must yield one batch a step. For one batch, pass [batch] * 20."
            )
        paired = with_aux(loss, has_aux)

        def scaled_loss(trained: Any, c: np.ndarray, arguments: tuple[Any, ...]) -> jax.Array:
            value, _ = paired(join(trained), *arguments)
            value = value.astype(jnp.promote_types(value.dtype, jnp.float32))
            return c.astype(value.dtype) * value

        self.scaled_loss = eqx.filter_jit(scaled_loss)
        self._loss, self._gradient = map(_compiled, (self.scaled_loss, jax.grad(self.scaled_loss)))
        self._check(batches is None)

    def extend(self, count: int) -> None:
        """Take more of the batches, if there are any, up to `count` in all."""
        self.arguments += itertools.islice(self._unused, max(0, count - len(self.arguments)))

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
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The gradient of {call} failed ({brief(error)}). It must return one number and "
                "work under jax.jit. batches is a list of batches, so a single one is [batch]."
            ) from error
        if not np.isfinite(self.mean_loss(self.start)):
            raise InputError(f"{call} is not finite at the start. Check the data and parameters.")


class Trainer:
    """Runs of one optimiser on the rehearsal's batches. It compiles once for all scales."""

    def __init__(self, rehearsal: Rehearsal, settings: Settings) -> None:
        self._rehearsal, self._optimiser = rehearsal, monitor(settings.build(), every=1)
        self.first_state = self._optimiser.init(rehearsal.start)
        self._step = _compiled(self._take_step)

    def __call__(self, c: float, damped: Iterable[int] = ()) -> Outcome:
        """The run on c times the loss. The steps of the leaves at `damped` are divided by c."""
        last: Any = None
        rows = []
        for carry, row in self._steps(c, damped, self._rehearsal.arguments):
            last = carry
            rows.append(row)
        (params, _, travel), (measured, length, lost) = last, np.stack(rows, axis=1)
        with np.errstate(all="ignore"):
            part = np.nan_to_num(lost.sum(axis=0) / length.sum(axis=0))
        return Outcome(params, jax.device_get(travel), measured, part)

    def batches_for_a_step(self) -> int | None:
        """How many batches pass before the gradients cause a step, if they ever do."""
        batches = itertools.islice(itertools.cycle(self._rehearsal.arguments), LONGEST_WAIT)
        moved = (np.isfinite(np.asarray(row)[0]).any() for _, row in self._steps(1.0, (), batches))
        return next(itertools.compress(itertools.count(1), moved), None)

    def _steps(self, c: float, damped: Iterable[int], batches: Iterable[Any]) -> Iterator[Any]:
        start = self._rehearsal.start
        travel = [_wide_zeros(leaf) for leaf in jax.tree.leaves(start)]
        damping = 1 / np.where(np.isin(np.arange(len(travel)), list(damped)), c, 1)
        carry = (start, self.first_state, travel)
        for arguments in batches:
            try:
                carry, row = self._step(carry, np.array(c), damping, arguments)
            except (TypeError, ValueError) as error:
                raise InputError(f"A training step failed. {brief(error)}.") from error
            yield carry, row

    def _take_step(self, carry: Any, c: Any, damping: Any, arguments: Any) -> tuple[Any, jax.Array]:
        """The next carry, and each leaf's share, length of step, and length lost to rounding."""
        params, state, travel = carry
        loss = self._rehearsal.scaled_loss
        updates, state, _ = descend(
            self._optimiser, lambda p: (loss(p, c, arguments), None), params, state
        )
        leaves, structure = jax.tree.flatten(updates)
        steps = [u * k.astype(u.dtype) for u, k in zip(leaves, damping, strict=True)]
        moved = optax.apply_updates(params, structure.unflatten(steps))
        lengths, lost = zip(
            *map(_lengths, steps, *map(jax.tree.leaves, (params, moved))), strict=True
        )
        travel = [total + u.astype(total.dtype) for total, u in zip(travel, steps, strict=True)]
        return (moved, state, travel), jnp.array([list(shares(state).values()), lengths, lost])


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return eqx.filter_jit(function, compiler_options=quick_compilation())  # pyright: ignore


def _arguments(batches: Iterable[Any] | None) -> Iterator[tuple[Any, ...]]:
    """What each step passes to the loss after the parameters."""
    if batches is None:
        return itertools.repeat(())
    usable = isinstance(batches, Iterable) and not isinstance(batches, Mapping | str)
    return zip(batches if usable else ())


def _wide_zeros(leaf: jax.Array) -> np.ndarray:
    return np.zeros(leaf.shape, jnp.promote_types(leaf.dtype, jnp.float32))


def _lengths(step: jax.Array, before: jax.Array, after: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The summed size of a step's entries, and of those that left the parameter as it was."""
    size = jnp.abs(step).astype(jnp.float32)
    # XLA may keep a sum in a wider dtype than it is stored in, unless told to round it.
    if not jnp.iscomplexobj(after):
        limits = jnp.finfo(after.dtype)
        after = jax.lax.reduce_precision(after, limits.nexp, limits.nmant)
    return size.sum(), jnp.where(after == before, size, 0).sum()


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
