"""Running averages too coarse to decay: in bfloat16, 0.999 times a number is that number."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxfit.optim._jax_version import quick_compilation
from jaxfit.optim._run import descend
from jaxfit.optim._trees import is_float_array, widened

_SETTLING_STEPS = 100  # For momentum to die away, as it feeds some averages.


def undecaying_dtypes(optimiser: Any, params: Any, steps: int) -> list[np.dtype]:
    """The dtypes of the state's arrays that decay once gradients cease, but only in float32.

    `steps` must be enough for the optimiser to take one, if it accumulates gradients.
    """
    if not any(map(_is_coarse, jax.tree.leaves((params, jax.eval_shape(optimiser.init, params))))):
        return []
    zeros = optax.tree.zeros_like(params)  # Weight decay then moves nothing.
    coarse, fine = (_sizes_without_gradients(optimiser, p, steps) for p in (zeros, widened(zeros)))
    stuck = [
        dtype
        for (dtype, before, after), (_, wide_before, wide_after) in zip(coarse, fine, strict=True)
        if after >= before > 0 and wide_after < (1 - 1e-4) * wide_before
    ]
    return list(dict.fromkeys(stuck))


def _is_coarse(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jnp.floating) and leaf.dtype.itemsize < 4


def _sizes_without_gradients(
    optimiser: Any, params: Any, steps: int
) -> list[tuple[np.dtype, float, float]]:
    """Each array of the state's dtype, and its size before and after a spell with no gradients."""

    def step(params: Any, state: Any, slope: jax.Array) -> Any:
        def loss(p: Any) -> tuple[jax.Array, None]:
            return slope * jnp.real(optax.tree.sum(widened(p))), None

        return descend(optimiser, loss, params, state)[1]

    compiled = jax.jit(step, compiler_options=quick_compilation())
    state, sizes = optimiser.init(params), []
    for slope, count in ((1, steps), (0, _SETTLING_STEPS), (0, max(steps, _SETTLING_STEPS))):
        for _ in range(count):
            state = compiled(params, state, np.float32(slope))
        arrays = [np.asarray(leaf) for leaf in jax.tree.leaves(state) if is_float_array(leaf)]
        sizes.append([float(np.abs(array).sum(dtype=float)) for array in arrays])
    dtypes = [leaf.dtype for leaf in jax.tree.leaves(state) if is_float_array(leaf)]
    return list(zip(dtypes, *sizes[1:], strict=True))
