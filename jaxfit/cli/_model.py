"""--model: CP or PARAFAC2, and what does not combine with the latter."""

import argparse
from typing import TYPE_CHECKING, Any

from jaxfit._errors import InputError

if TYPE_CHECKING:
    from jaxfit.cp import Result
    from jaxfit.data import Tensor

_ONLY_CP = (
    *("orthogonal", "fixed", "noise", "delta", "standard_errors", "fill", "openfluor"),
    *("amounts", "known", "sparse"),
)


def add_argument(group: Any) -> None:
    about = "parafac2 lets each slice have its own rows (default: cp)"
    group.add_argument("--model", choices=["cp", "parafac2"], default="cp", help=about)


def is_parafac2(args: argparse.Namespace) -> bool:
    return getattr(args, "model", None) == "parafac2"


def check(args: argparse.Namespace) -> None:
    """Refuse now what would be refused after the fit."""
    for name in _ONLY_CP if is_parafac2(args) else ():
        if (value := getattr(args, name, None)) is not None and value is not False:
            raise InputError(f"PARAFAC2 has no --{name.replace('_', '-')}. Leave it out.")


def fit(args: argparse.Namespace, x: "Tensor", **keywords: Any) -> "Result":
    from jaxfit.cp._exports import fit_model

    return fit_model(args.model, x, args.rank, **keywords)
