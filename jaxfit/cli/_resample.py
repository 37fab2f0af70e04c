"""--resample: intervals from refits to the samples, drawn again."""

import argparse
from functools import partial
from typing import TYPE_CHECKING, Any

from jaxfit._errors import InputError
from jaxfit.cli import _output
from jaxfit.cli._extras import Extras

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
    from jaxfit.cp._exports import check_resampling, family_for

    if args.count is not None and args.resample != "bootstrap":
        raise InputError("--count is the number of bootstrap refits. Add --resample bootstrap.")
    if args.resample:
        study = family_for(args.model, prepared.tensor).of(prepared.tensor)
        n = _output.samples_mode(args, prepared)
        check_resampling(study, args.rank, n, args.resample, _count(args))


def run(
    args: argparse.Namespace, prepared: "Preprocessed", result: "Result", extras: Extras
) -> "Resampling | None":
    from jaxfit import cp

    if not args.resample:
        return None
    settings = {"method": args.resample, "count": _count(args), "seed": result.options.seed}
    analysis = partial(cp.resample, prepared.tensor, result, samples=args.samples, **settings)
    try:
        resampling = extras.run(f"the {args.resample}", analysis)
    except InputError as error:  # The arguments were checked before the fit, so this is a finding.
        _output.say(args, "", f"No intervals: {error}")
        return None
    if resampling is not None:
        _output.say(args, "", resampling)
    return resampling


def fields(resampling: "Resampling | None") -> dict[str, Any]:
    if resampling is None:
        return {"resampling": None}
    shares = {"lost": resampling.lost, "no_optimum": resampling.no_optimum}
    return {"resampling": vars(resampling) | shares}


def _count(args: argparse.Namespace) -> int:
    return _COUNT if args.count is None else args.count
