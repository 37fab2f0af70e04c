"""Calling an optax optimiser with the extra arguments that it takes, and no others."""

import inspect
from typing import Any


def is_optimiser(value: Any) -> bool:
    """Whether this has `init` and `update`. Not all are tuples: `optax.MultiSteps` is a class."""
    return hasattr(value, "init") and hasattr(value, "update") and not isinstance(value, type)


def with_extra_args(optimiser: Any) -> Any:
    """The optimiser as an `optax.GradientTransformationExtraArgs` that ignores unknown keywords.

    `optax.with_extra_args_support` goes by type alone, and so drops the keywords of
    `optax.MultiSteps`, which hands them on. This goes by the signature of `update`.
    """
    import optax  # Slow to import, and `cp.fit` has no use for it.

    declared = isinstance(optimiser, optax.GradientTransformationExtraArgs)
    parameters = inspect.signature(optimiser.update).parameters
    kinds = {parameter.kind for parameter in parameters.values()}
    # A bare (*args, **kwargs) forwards to a function of which it says nothing.
    takes_any = inspect.Parameter.VAR_KEYWORD in kinds and (
        declared or inspect.Parameter.VAR_POSITIONAL not in kinds
    )
    if declared and takes_any:
        return optimiser  # The same object, so that what was compiled for it is found again.

    def update(updates: Any, state: Any, params: Any = None, **extras: Any) -> Any:
        taken = {name: value for name, value in extras.items() if takes_any or name in parameters}
        return optimiser.update(updates, state, params, **taken)

    return optax.GradientTransformationExtraArgs(optimiser.init, update)
