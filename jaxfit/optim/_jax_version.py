"""What depends on the version of JAX: reading its jaxprs, and compiling small programs quickly."""

import re
from typing import Any

import jax

from jaxfit._errors import InputError

# A jaxpr is no stable interface, and a primitive that changed its meaning would give a wrong
# verdict with no error. Raise the upper end once tests/optim passes on a later version.
KNOWN_VERSIONS = ((0, 10), (0, 12))


class Unreadable(InputError):
    """The traced optimiser holds something of which jaxfit cannot tell the meaning."""


def require_known() -> None:
    oldest, newest = KNOWN_VERSIONS
    if not oldest <= _version() <= newest:
        raise Unreadable(
            f"No verdict: jaxfit can read the computations of JAX {oldest[0]}.{oldest[1]} to "
            f"{newest[0]}.{newest[1]}, and this is JAX {jax.__version__}. Upgrade jaxfit, or run: "
            f'pip install "jax<{newest[0]}.{newest[1] + 1}"'
        )


def quick_compilation() -> dict[str, Any]:
    """Compiler options for a program that runs too briefly to repay the usual effort."""
    if _version() != (0, 10):
        return {}
    # The older CPU code generator, which later versions lack, takes less than half the time.
    return {"xla_cpu_use_fusion_emitters": False, "xla_cpu_parallel_codegen_split_count": 1}


def _version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", jax.__version__)[:2]))
