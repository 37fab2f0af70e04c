"""Let go of what was compiled for users' losses, once several have come and gone.

JAX keeps each compilation for as long as the compiled function lives, and here those live for ever.
Each new function given as `loss` adds some 24 MB to them, and a loop makes a new `lambda` a turn.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Jitted = TypeVar("Jitted", bound=Callable[..., Any])

_MOST_KEPT = 4

_jitted: list[Any] = []
_functions: list[Callable[..., Any]] = []


def takes_losses(jitted: Jitted) -> Jitted:
    """Mark a function from `jax.jit` as one that is compiled anew for each loss."""
    _jitted.append(jitted)
    return jitted


def make_room_for(function: Callable[..., Any]) -> None:
    """JAX cannot drop one compilation of a function, so all go. The user's own are left alone."""
    if function in _functions:
        return
    if len(_functions) == _MOST_KEPT:
        _functions.clear()
        for jitted in _jitted:
            jitted.clear_cache()
    _functions.append(function)
