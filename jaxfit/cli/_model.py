"""--model: which model to fit, and what does not combine with it."""

import argparse
from typing import TYPE_CHECKING, Any

from jaxfit._errors import InputError
from jaxfit.cli import _views

if TYPE_CHECKING:
    from jaxfit.cp import Result
    from jaxfit.data import Tensor


def add_argument(group: Any) -> None:
    about = "parafac2 lets each slice have its own rows (default: cp)"
    group.add_argument("--model", choices=["cp", "parafac2"], default="cp", help=about)


def is_ragged(args: argparse.Namespace) -> bool:
    """Whether each sample is to be read with rows of its own."""
    return getattr(args, "model", None) == "parafac2"


def check(args: argparse.Namespace) -> None:
    """Settle the model, and refuse now what would be refused after the fit."""
    from jaxfit.cp._exports import family_for

    if _views.are_several(args):
        if args.model not in ("cp", "coupled"):
            raise InputError(f"--model {args.model} takes one source. Give one, or leave it out.")
        args.model = "coupled"
    elif getattr(args, "weights", None) is not None:
        raise InputError("--weights are for several sources. To weight entries, use --noise.")
    family = family_for(args.model, None)
    # Slices of their own lengths are never sparse, and have no one pair of spectra.
    unsuited = (*family.lacks, *(("sparse", "openfluor") if is_ragged(args) else ()))
    if args.model == "coupled":  # Each view has units of its own.
        unsuited += ("sparse", "openfluor", "amounts", "known")
    for name in unsuited:
        value = getattr(args, name, None)
        if value is not None and value is not False and value != "squares":
            raise InputError(f"{family.title} has no --{name}. Leave it out.")


def fit(args: argparse.Namespace, x: "Tensor", **keywords: Any) -> "Result":
    from jaxfit.cp._exports import fit_model

    return fit_model(args.model, x, args.rank, **keywords)
