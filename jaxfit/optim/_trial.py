"""Confirmation by running: do the scaled optimisers take the original's steps?"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxfit._errors import InputError
from jaxfit.optim._jax_version import quick_compilation
from jaxfit.optim._probe import Bowl, Probe, abstract
from jaxfit.optim._scan import scan_in_pieces
from jaxfit.optim._settings import Settings

STEPS = 200
SCALES = (2.0**-20, 2.0**20)  # Powers of two multiply without rounding.
# The gap that rounding explains, by the bits of the coarsest number in the optimiser. Scaling is
# exact, but XLA fuses multiplications and additions differently in each copy of a computation,
# and optax keeps schedules and accumulated gradients in float32 whatever the parameters' dtype.
# The first two allow 1,000 to 5,000 roundings to add up, and the last a few of bfloat16's.
_ROUNDING = {64: 1e-12, 32: 1e-4, 16: 3e-2}
# Tiny and huge gradients are there to find a branch. They can make a matrix root so ill
# conditioned that it magnifies rounding, up to about this much.
_EXTREME_ROUNDING = 1e-7


class _Case(NamedTuple):
    gradient_size: float = 1.0
    start_size: float = 1.0
    gaps: bool = False  # Entries, leaves and the first steps have no gradient.
    leap: int = 0  # Halfway, every counter in the state jumps by this, to reach late branches.


_CASES = (
    _Case(),
    _Case(gradient_size=2.0**-24, leap=850),
    _Case(gradient_size=2.0**16, leap=9_850),
    _Case(start_size=0.0, leap=99_850),
    _Case(gaps=True),
    _Case(start_size=0.0, gaps=True, leap=10**7),
)


class _Gap(NamedTuple):
    """For one leaf and step: the original's largest entry, and the others' largest difference."""

    size: Any
    difference: Any


class Trial(NamedTuple):
    """The largest relative difference between a step on the loss and that on c times it."""

    ordinary: float
    extreme: float  # In the cases with tiny and huge gradients.

    @property
    def difference(self) -> float:
        return max(self)

    def agrees(self, bits: int) -> bool:
        """Whether rounding to numbers of this many bits explains the differences."""
        allowed = _ROUNDING[max(bits, 16)]
        return self.ordinary <= allowed and self.extreme <= max(allowed, _EXTREME_ROUNDING)


def compare(
    probe: Probe, settings: Settings, exponents: Mapping[str, Any], scales: Sequence[float]
) -> Trial:
    """Run the optimiser on each case, beside its copies that are scaled by `exponents`."""
    variants = [(1.0, settings), *((c, settings.scaled(exponents, c)) for c in scales)]
    small = probe._replace(shapes=jax.tree.map(_shrink, probe.shapes))
    cases = jax.tree.map(lambda *x: np.stack(x), *(_draw(case, small.shapes) for case in _CASES))
    run = partial(_run, small if small.try_trace(settings) else probe, variants)
    # Compiled ahead of time, it runs at once even inside a caller's jit.
    lowered = jax.jit(partial(jax.lax.map, run)).lower(cases)
    options: Any = quick_compilation() | {"xla_backend_optimization_level": 0}
    sizes, gaps = map(np.asarray, lowered.compile(options)(cases))
    if not np.any(sizes >= 0):
        raise InputError("Every step of the optimiser is NaN or infinite. Check its settings.")
    # Relative to a leaf's largest step in a case, with a floor for the parameters' own rounding.
    by_case = np.max(gaps / sizes.max(axis=1, keepdims=True, initial=1e-3), axis=(1, 2))
    extreme = np.array([case.gradient_size != 1 for case in _CASES])
    return Trial(float(by_case[~extreme].max()), float(by_case[extreme].max()))


def _shrink(leaf: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
    return abstract(tuple(min(size, 3 + axis) for axis, size in enumerate(leaf.shape)))


def _run(probe: Probe, variants: list[tuple[float, Settings]], case: Any) -> _Gap:
    """The gaps of one case, by step and leaf.

    All variants see the parameters of the first. If they take the same steps there, they would
    follow the same path on their own, and rounding has no chance to grow on the way.
    """

    def fill(tree: Any) -> Any:
        return jax.tree.map(lambda x, leaf: jnp.resize(x, leaf.shape), tree, probe.shapes)

    @jax.jit
    def step(carry: Any, x: Any) -> Any:
        (params, states), (bowl, leap) = carry, x
        results = [
            probe.update(optimiser, c, Bowl(*map(fill, bowl)), params, state)
            for (c, _), optimiser, state in zip(variants, optimisers, states, strict=True)
        ]
        updates, states = map(list, zip(*results, strict=True))
        params = jax.tree.map(_bounded, optax.apply_updates(params, updates[0]))
        gaps = map(_gap, *map(jax.tree.leaves, updates))
        states = jax.tree.map(lambda leaf: _advance(leaf, leap), states)
        return (params, states), _Gap(*map(jnp.stack, zip(*gaps, strict=True)))

    start, schedule = case
    params, optimisers = probe.start(fill(start)), [settings.build() for _, settings in variants]
    states = [optimiser.init(params) for optimiser in optimisers]
    _, pieces = scan_in_pieces(step, (params, states), schedule)
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), *pieces)


def _draw(case: _Case, shapes: Any) -> Any:
    """The first parameters, and each step's bowl and leap."""
    random = np.random.default_rng(_CASES.index(case))
    steps = np.arange(STEPS)

    def weight(leaf: Any) -> np.ndarray:
        sizes = case.gradient_size * 10 ** random.uniform(-2, 0, (STEPS, *leaf.shape))
        if case.gaps:
            sizes *= random.random(sizes.shape) < 0.6
            sizes[(steps < 3) | (steps % 50 == 49) | (random.random(STEPS) < 0.1)] = 0
        return sizes

    def centre(leaf: Any) -> np.ndarray:
        return random.normal(size=leaf.shape) + random.normal(0, 0.3, (STEPS, *leaf.shape))

    start = jax.tree.map(lambda leaf: random.normal(0, case.start_size, leaf.shape), shapes)
    bowls = Bowl(jax.tree.map(weight, shapes), jax.tree.map(centre, shapes))
    return start, (bowls, case.leap * (steps == STEPS // 2))


def _bounded(leaf: jax.Array) -> jax.Array:
    """An optimiser that diverges here must not overflow, which the scales would do unequally."""
    return jax.lax.clamp(-10.0, leaf, 10.0)


def _advance(leaf: Any, leap: jax.Array) -> Any:
    dtype = jax.typeof(leaf).dtype
    is_counter = jnp.ndim(leaf) == 0 and jnp.issubdtype(dtype, jnp.signedinteger)
    return leaf + leap.astype(dtype) if is_counter else leaf


def _gap(original: jax.Array, *others: jax.Array) -> _Gap:
    """Steps that are not finite agree with each other, and with nothing else."""
    finite, scaled = jnp.isfinite(original), jnp.stack(others)
    differences = jnp.where(finite, jnp.abs(scaled - original), 0)
    differences = jnp.where(finite == jnp.isfinite(scaled), differences, jnp.inf)
    return _Gap(jnp.max(jnp.abs(original), where=finite, initial=-1), differences.max(initial=0))
