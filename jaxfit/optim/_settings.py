"""An optimiser's hyperparameters: finding them, and multiplying them by powers of c."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
import optax

from jaxfit._errors import InputError
from jaxfit._optax import is_optimiser, with_extra_args

Factory = Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class Settings:
    """A factory, the keywords given to it, and changes to some of its hyperparameters.

    A hyperparameter is a keyword, given or at its default, or an entry of one: `betas[0]`.
    """

    factory: Factory
    given: Mapping[str, Any]
    changes: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def build(self) -> optax.GradientTransformationExtraArgs:
        return with_extra_args(self.factory(**{**self.given, **self.changed_keywords()}))

    def changed_keywords(self) -> dict[str, Any]:
        """The keywords that `changes` touches, with their new values."""
        keywords = {}
        for keyword, value in self._keywords().items():
            entries, structure = _entries(keyword, value)
            if entries.keys() & self.changes.keys():
                new = [self.changes.get(name, entry) for name, entry in entries.items()]
                keywords[keyword] = structure.unflatten(new)
        return keywords

    def values(self) -> dict[str, Any]:
        """Every hyperparameter, in the order of the factory's signature."""
        entries = [_entries(*item)[0] for item in self._keywords().items()]
        return {k: self.changes.get(k, value) for entry in entries for k, value in entry.items()}

    def replace(self, changes: Mapping[str, Any]) -> "Settings":
        return dataclasses.replace(self, changes={**self.changes, **changes})

    def scaled(self, exponents: Mapping[str, Any], c: float) -> "Settings":
        values = self.values()
        return self.replace({k: _times(values[k], c ** float(p)) for k, p in exponents.items()})

    def _keywords(self) -> dict[str, Any]:
        try:
            parameters = inspect.signature(self.factory).parameters.values()
        except ValueError:
            parameters = []
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        return {p.name: p.default for p in named} | dict(self.given)


def checked(factory: Factory, given: Mapping[str, Any]) -> Settings:
    """The settings, if they make an optimiser."""
    if is_optimiser(factory) or not callable(factory):
        raise InputError(
            "Pass the function that makes the optimiser, then its keywords: optax.adam, "
            "learning_rate=1e-3. For a chain, write: lambda eps: optax.chain(...), eps=1e-8."
        )
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(given)):
        raise InputError("The hyperparameters must be concrete. Make this call outside jit.")
    name = getattr(factory, "__name__", "the factory")
    try:
        optimiser = factory(**given)
    except Exception as error:
        message = f"Calling {name} failed: {brief(error)}. Check its hyperparameters."
        raise InputError(message) from error
    if not is_optimiser(optimiser):
        kind = type(optimiser).__name__
        raise InputError(f"{name} must return an optax GradientTransformation, not a {kind}.")
    return Settings(factory, dict(given))


def brief(error: Exception) -> str:
    """An exception's type and first line."""
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0].rstrip('.')}"


def is_number(value: Any) -> bool:
    """Whether this is a real number, or an array of them."""
    if isinstance(value, jax.Array | np.ndarray):
        return any(jnp.issubdtype(value.dtype, kind) for kind in (jnp.floating, jnp.signedinteger))
    return isinstance(value, Real) and not isinstance(value, bool)


def is_schedule(value: Any) -> bool:
    """Whether this is a function from a step count to a number."""
    if not callable(value) or isinstance(value, type):
        return False
    try:
        result = jax.eval_shape(lambda count: value(count), jax.ShapeDtypeStruct((), np.int32))
        return result.shape == () and jnp.issubdtype(result.dtype, jnp.number)
    except Exception:
        return False


def _entries(keyword: str, value: Any) -> tuple[dict[str, Any], Any]:
    leaves, structure = jax.tree.flatten_with_path(value, is_leaf=is_optimiser)
    return {keyword + jax.tree_util.keystr(path): leaf for path, leaf in leaves}, structure


def _times(value: Any, factor: float) -> Any:
    if isinstance(value, ScaledSchedule):
        return ScaledSchedule(value.schedule, value.factor * factor)
    with jax.ensure_compile_time_eval():
        return ScaledSchedule(value, factor) if callable(value) else value * factor


@dataclasses.dataclass(frozen=True)
class ScaledSchedule:
    schedule: Callable[..., Any]
    factor: float

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        value = self.schedule(*args, **kwargs)
        # Schedules often return float32, in which only a power of two multiplies exactly.
        is_exact = math.frexp(self.factor)[0] == 0.5
        return self.factor * (value if is_exact else jnp.asarray(value, float))
