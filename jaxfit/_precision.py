"""The guard on calls that need float64."""

import jax
import numpy as np

from jaxfit._errors import InputError


def require_float64(call: str) -> None:
    """Refuse `call` while JAX is limited to float32. jaxfit never changes the setting itself."""
    if jax.dtypes.canonicalize_dtype(np.float64) != np.float64:
        raise InputError(
            f"{call} needs float64, which is off in JAX. Add this line before it: "
            'jax.config.update("jax_enable_x64", True)'
        )
