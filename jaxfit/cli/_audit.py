"""`jaxfit audit`: which hyperparameters of an optimiser carry the units of the loss."""

import argparse
import ast
import contextlib
import dataclasses
import json
import math
import pkgutil
import sys
from typing import Any

from jaxfit._errors import InputError


def add_parser(subparsers: Any) -> None:
    summary = "say whether an optimiser's steps depend on the scale of the loss"
    parser = subparsers.add_parser("audit", help=summary, description=summary.capitalize() + ".")
    parser.add_argument(
        "optimiser",
        help="the function that makes it: optax.adam, or module.function of your own",
    )
    parser.add_argument(
        "--set",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME=VALUE",
        help="a hyperparameter, such as learning_rate=1e-3; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from jaxfit import optim

    hyperparameters = dict(map(_setting, args.set))
    with contextlib.redirect_stdout(sys.stderr):  # The user's module may print.
        found = optim.units(_resolve(args.optimiser), **hyperparameters)
    difference = found.difference if math.isfinite(found.difference) else None
    fields = dataclasses.asdict(found) | {"difference": difference}
    print(json.dumps(fields) if args.json else found)
    return 0


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    if not name.isidentifier() or not value:
        raise InputError(f"--set takes NAME=VALUE, such as learning_rate=1e-3, not {text!r}.")
    words = {"true": True, "false": False, "none": None, "inf": math.inf}
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, words.get(value.lower(), value)


def _resolve(name: str) -> Any:
    """The object with this dotted name, from the installed packages or the working folder."""
    if "" not in sys.path:
        sys.path.append("")
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # Importing the user's module can raise anything.
        raise InputError(
            f"Cannot load {name} ({type(error).__name__}: {error}). Give a module and a "
            "function in it, such as optax.adam."
        ) from error
