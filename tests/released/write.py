"""Record what a release offers and saves. Run it with that release's code, and only once:

    PYTHONPATH=RELEASE python tests/released/write.py tests/released/0.1.0

The tests import `interface` and `content` to ask the same questions of today's code.
"""

import argparse
import dataclasses
import enum
import importlib
import inspect
import json
import os
import pickle
import sys
from pathlib import Path

import jax
import numpy as np
import optax

from jaxfit import cli, cp, data, optim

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
    fields = [f.name for f in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
    is_plain = issubclass(thing, enum.Enum | Exception)
    return {
        "parameters": [] if is_plain else _parameters(thing),
        "fields": fields or list(getattr(thing, "_fields", ())),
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
    result, steps = data.load(path)
    found = {"result": plain(result), "model": plain(steps.undo(result.reconstruct()))}
    if result.shape == measured().shape:
        found["applied"] = plain(steps.apply(measured()).values)
    names = ("center", "offsets", "scale", "scales", "mask")
    return found | {name: plain(getattr(steps, name)) for name in names}


def plain(value):
    if dataclasses.is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if value != value else value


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


def _write_by_other_means():
    """What users keep without `data.save`: a pickled result, and a training run's checkpoint."""
    Path("no-optimum.pickle").write_bytes(pickle.dumps(data.load("no-optimum.npz").result))
    optimiser, params = watched()
    first, state = optimiser.update(params, optimiser.init(params), params)
    second, _ = optimiser.update(params + first, state, params + first)
    with Path("monitor.checkpoint").open("wb") as file:
        np.savez(file, *jax.tree.leaves(state), params=params + first, step=second)


def _write(folder):
    jax.config.update("jax_enable_x64", True)
    folder.mkdir()
    os.chdir(folder)
    x, border = measured(), np.zeros((2, 2, 2))
    border[0, 0, 1] = border[0, 1, 0] = border[1, 0, 0] = 1
    best = cp.fit(x.values, 2)
    data.save("optimum.npz", best)
    data.save("no-optimum.npz", cp.fit(border, 2))
    data.save("bounded.npz", cp.fit(border, 2, bound=3.0, seed=4))
    data.save("constrained.npz", cp.fit(x, 2, nonnegative=[0], orthogonal=1, ridge=1e-4, starts=3))
    data.save("fixed.npz", cp.fit(x, 2, fixed={2: best.factors[2]}))
    prepared = data.preprocess(x, center=0, scale=[2, 0], rayleigh=(10, 5), raman=5)
    data.save("preprocessed.npz", cp.fit(prepared.tensor, 2), prepared)
    np.savez("x.npz", x=x.values, **{mode.name: mode.labels for mode in MODES})
    cli.main(["fit", "x.npz", "--rank", "2", "--scale", "excitation", "--out", "out"])
    for bulky in [Path("x.npz"), Path("out/report.html"), *Path("out").glob("*.png")]:
        bulky.unlink()  # nothing reads the page or its figures back
    saved = {path.name: content(path) for path in [*sorted(Path().glob("*.npz")), Path("out")]}
    Path("content.json").write_text(json.dumps(saved) + "\n")
    Path("interface.json").write_text(json.dumps(interface()) + "\n")
    _write_by_other_means()


if __name__ == "__main__":
    _write(Path(sys.argv[1]))
