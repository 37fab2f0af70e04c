"""The arguments that the commands about CP models have in common."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jaxfit._errors import InputError
from jaxfit.cli import _model, _source
from jaxfit.cli._choosing import by_mode

if TYPE_CHECKING:
    from jaxfit.data import Tensor

SAVED = "a saved result, or a folder from --out"
_LOSSES = ("squares", "huber", "poisson", "poisson_log", "bernoulli")


class _ShortUsage(argparse.HelpFormatter):
    """Only what a command needs is in its usage line. The options follow, grouped by task."""

    def add_usage(self, usage: Any, actions: Any, groups: Any, prefix: Any = None) -> None:
        needed = [action for action in actions if action.required or action.dest == "help"]
        super().add_usage(usage, needed, (), prefix)


def command(
    subparsers: Any, name: str, summary: str, run: Callable[[argparse.Namespace], None]
) -> argparse.ArgumentParser:
    """Add a command, and return its parser."""
    description = f"{summary[0].upper()}{summary[1:]}."
    parser = subparsers.add_parser(
        name, help=summary, description=description, formatter_class=_ShortUsage
    )
    parser.set_defaults(run=run)
    return parser


def add_arguments(parser: argparse.ArgumentParser) -> Any:
    """Add the constraints and the search's settings, and return the latter's group."""
    group = parser.add_argument_group("the model")
    _model.add_argument(group)
    add = group.add_argument
    add(
        "--nonnegative",
        nargs="?",
        const=True,
        type=_source.modes,
        metavar="MODES",
        help="keep the loadings at or above zero, in every mode or in these",
    )
    add("--orthogonal", type=_source.mode, metavar="MODE", help="make this mode's terms orthogonal")
    add(
        "--smooth",
        **by_mode("N", _splines),
        help="put a mode's loadings on N splines, as in day=6, or on as many as day=auto chooses",
    )
    add("--bound", type=float, metavar="S", help="the largest term size allowed; the data's is 1")
    add("--ridge", type=_ridge, metavar="MU", help="a penalty, such as 1e-4, or auto to choose it")
    add("--noise", metavar="SD", help="each entry's standard deviation: a number, or a file")
    add("--loss", choices=_LOSSES, metavar="NAME", help=f"one of: {', '.join(_LOSSES)}")
    add("--delta", type=float, metavar="D", help="where huber turns linear (default: by the noise)")
    group = parser.add_argument_group("the search")
    add = group.add_argument
    add(
        "--starts",
        type=int,
        metavar="N",
        help="how many starts to try (default: until three agree)",
    )
    add(
        "--time-limit",
        type=float,
        metavar="SECONDS",
        help="end each fit, and each analysis, after so long",
    )
    add("--seed", type=int, metavar="N", help="the same seed gives the same result (default: 0)")
    return group


def _ridge(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"give a number or auto, not {text!r}") from None


def _splines(text: str) -> int | str:
    return text if text == "auto" else int(text)


def keywords(args: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, as `cp.fit` takes them. It checks them before it does any work."""
    names = ("nonnegative", "orthogonal", "bound", "ridge", "loss", "delta", "starts", "seed")
    names += ("time_limit", "weights")
    given = {name: value for name in names if (value := getattr(args, name, None)) is not None}
    if args.smooth:
        if len(dict(args.smooth)) < len(args.smooth):
            raise InputError("--smooth is given twice for one mode. Give it once.")
        given["smooth"] = {_source.mode(name): count for name, count in args.smooth}
    return given


def add_saved_arguments(group: Any) -> None:
    """Add the arguments that take factors from a saved result."""
    group.add_argument("--init", metavar="SAVED", help=f"start from {SAVED}")
    group.add_argument(
        "--fixed",
        nargs=2,
        metavar=("SAVED", "MODES"),
        help="hold these modes at a saved result's loadings, as in --fixed out/standards 1,2",
    )


def saved_keywords(args: argparse.Namespace, tensor: "Tensor") -> dict[str, Any]:
    """`init` and `fixed` for `cp.fit`."""
    from jaxfit import data

    return {
        "init": data.load(args.init).result if args.init else None,
        "fixed": _fixed(*args.fixed, tensor=tensor) if args.fixed else None,
    }


def _fixed(path: str, modes: str, tensor: "Tensor") -> dict[int, Any]:
    from jaxfit import data
    from jaxfit._labelled._tensor import mode_index
    from jaxfit.cp._exports import check_labels

    saved = data.load(path).result
    if len(saved.modes) != len(tensor.modes):
        raise InputError(
            f"--fixed: {path} has {len(saved.modes)} modes, and the data have "
            f"{len(tensor.modes)}. Give a result from data of the same kind."
        )
    indices = [mode_index("--fixed", mode, tensor.modes) for mode in _source.modes(modes)]
    for n in indices:
        if saved.shape[n] == tensor.shape[n]:  # `cp.fit` refuses any other length.
            check_labels(tensor.modes[n], saved.modes[n])
    return {n: saved.factors[n] for n in indices}
