"""Questions that `write.py` asks of a release, and that the tests ask again of today's code."""

import argparse
import dataclasses
import enum
import importlib
import inspect
from collections.abc import Mapping

import numpy as np
import optax

from jaxfit import cli, data, optim

PACKAGES = ("jaxfit", "jaxfit.cli", "jaxfit.cp", "jaxfit.data", "jaxfit.optim", "jaxfit.report")
MODES = (
    data.Mode("sample", ("=1+1", "Ångström", "c", "d", "e")),
    data.Mode("emission", (300.0, 340.0, 380.5, 420.0, 460.0, 500.0)),
    data.Mode("excitation", (250.0, 275.0, 300.0, 325.0)),
)


def interface():
    """Every public name with its parameters and members, and every command with its flags."""
    names = {}
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            names[f"{package.__name__}.{name}"] = _described(getattr(package, name))
    (commands,) = (a for a in cli._parser()._actions if isinstance(a, argparse._SubParsersAction))
    flags = {name: _flags(parser) for name, parser in commands.choices.items()}
    return {"names": names, "commands": flags | {"": _flags(cli._parser())}}


def _described(thing):
    if not inspect.isclass(thing):
        return {"parameters": _parameters(thing)}
    ours = [base for base in thing.__mro__ if base.__module__.startswith("jaxfit")]
    members = {name for base in ours for name in vars(base) if not name.startswith("_")}
    is_plain = issubclass(thing, enum.Enum | Exception)
    return {
        "parameters": [] if is_plain else _parameters(thing),
        "fields": _fields(thing),
        "members": {name: _parameters(getattr(thing, name, None)) for name in sorted(members)},
    }


def _parameters(function):
    if not callable(function):
        return []
    return [
        {"name": p.name, "kind": p.kind.name} | _default(p)
        for p in inspect.signature(function).parameters.values()
    ]


def _default(parameter):
    if parameter.default is parameter.empty:
        return {}
    is_code = inspect.isroutine(parameter.default)
    return {"default": parameter.default.__name__ if is_code else repr(parameter.default)}


def _flags(parser):
    return {
        spelling: {
            "values": action.nargs,
            "required": action.required,
            "default": repr(action.default),
            "choices": sorted(action.choices or ()),
        }
        for action in parser._actions
        for spelling in action.option_strings or [action.dest]
    }


def content(path):
    """What a saved result holds, and what its preprocessing does to `measured()`."""
    saved = data.load(path)
    result, steps = saved
    found = {"result": result, "model": steps.undo(result.reconstruct())}
    if result.shape == measured().shape:
        found["applied"] = steps.apply(measured()).values
    found |= {name: getattr(steps, name) for name in _fields(steps) if name != "tensor"}
    return found | {name: getattr(saved, name, None) for name in ("calibration", "resampling")}


def plain(value):
    """For JSON. An object becomes its public fields and properties, and NaN becomes None."""
    if isinstance(value, enum.Enum):
        return value.value
    if inspect.isroutine(value):
        return value.__name__
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if names := _fields(value):
        names += _properties(value)
        return {name: plain(getattr(value, name)) for name in names if name[0] != "_"}
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if value != value else value


def _fields(thing):
    if dataclasses.is_dataclass(thing):
        return [field.name for field in dataclasses.fields(thing)]
    return list(getattr(thing, "_fields", ()))


def _properties(value):
    """Those of a public class. A private one's may be meant for jaxfit alone."""
    kind = type(value)
    is_public = any(kind.__name__ in importlib.import_module(name).__all__ for name in PACKAGES)
    members = inspect.getmembers(kind) if is_public else []
    return [name for name, member in members if isinstance(member, property)]


def measured():
    """Two made-up terms and a ripple."""
    first, second = (np.linspace(a, b, 15) ** 2 for a, b in ((1, 3), (2, 0.2)))
    factors = np.split(np.column_stack([first, second + np.arange(15) % 3]), [5, 11])
    ripple = np.sin(np.arange(120.0) ** 2).reshape(5, 6, 4)
    return data.Tensor(np.einsum("ir,jr,kr->ijk", *factors) + 0.1 * ripple, MODES)


def watched():
    """A monitored optimiser with a second state, and its parameters."""
    optimiser = optax.chain(optax.clip(0.5), optax.adam(0.1))
    return optim.monitor(optimiser, every=1), np.array([1.0, -0.2], np.float32)
