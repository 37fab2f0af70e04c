"""--resample: intervals from refits to the samples, drawn again."""

import argparse
from typing import TYPE_CHECKING, Any

from jaxfit._errors import InputError
from jaxfit.cli import _output

if TYPE_CHECKING:
    from jaxfit.cp import Resampling, Result
    from jaxfit.data import Preprocessed

_COUNT = 200


def add_arguments(group: Any) -> None:
    group.add_argument(
        "--resample",
        nargs="?",
        const="bootstrap",
        choices=["bootstrap", "jackknife"],
        help="give 95%% intervals from refits to the samples, drawn again (default: bootstrap)",
    )
    group.add_argument("--count", type=int, metavar="N", help=f"bootstrap refits ({_COUNT})")


def check(args: argparse.Namespace, prepared: "Preprocessed") -> None:
    """Refuse now what would be refused after the fit."""
    from jaxfit._labelled._tensor import mode_index
    from jaxfit.cp._exports import check_resampling, family_for

    if args.count is not None and args.resample != "bootstrap":
        raise InputError("--count is the number of bootstrap refits. Add --resample bootstrap.")
    if args.resample:
        study = family_for(args.model, prepared.tensor).of(prepared.tensor)
        n = mode_index("--samples", args.samples, study.modes)
        check_resampling(study, args.rank, n, args.resample, _count(args))


def run(
    args: argparse.Namespace, prepared: "Preprocessed", result: "Result"
) -> "Resampling | None":
    from jaxfit import cp

    if not args.resample:
        return None
    arguments = (args.samples, args.resample, _count(args), result.options.seed)
    resampling = cp.resample(prepared.tensor, result, *arguments, progress=_output.progress())
    _output.say(args, "", resampling)
    return resampling


def fields(resampling: "Resampling | None") -> dict[str, Any]:
    if resampling is None:
        return {"resampling": None}
    shares = {"lost": resampling.lost, "no_optimum": resampling.no_optimum}
    return {"resampling": vars(resampling) | shares}


def _count(args: argparse.Namespace) -> int:
    return _COUNT if args.count is None else args.count
