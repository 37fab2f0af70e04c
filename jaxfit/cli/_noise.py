"""--noise: each entry's standard deviation, as measured, carried through the preprocessing."""

import argparse
from typing import TYPE_CHECKING, Any

from jaxfit._errors import InputError, finite_number

if TYPE_CHECKING:
    from jaxfit.data import Preprocessed


def keywords(args: argparse.Namespace, prepared: "Preprocessed") -> dict[str, Any]:
    """`noise` for `cp.fit`, on the levels and in the units of the preprocessed data."""
    if args.noise is None:
        return {}
    return {"noise": prepared.noise(_number_or_file(args))}


def _number_or_file(args: argparse.Namespace) -> Any:
    from jaxfit import data

    try:
        number = float(args.noise)
    except ValueError:
        pass
    else:
        return finite_number("--noise", number)
    try:
        return data.read(args.noise, decimal=args.decimal, encoding=args.encoding)
    except InputError as error:
        raise InputError(f"--noise takes a number or a file. {error}") from error
