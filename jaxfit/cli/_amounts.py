"""The flags for amounts and their calibration, in the commands that have samples to measure."""

import argparse
from typing import TYPE_CHECKING, Any

from jaxfit._errors import InputError
from jaxfit.cli import _output

if TYPE_CHECKING:
    from jaxfit.cp import Amounts, Calibration
    from jaxfit.data import Preprocessed


def add_arguments(parser: argparse.ArgumentParser) -> Any:
    """Add --amounts, --known and --known-variable, and return their group."""
    group = parser.add_argument_group("the samples")
    add = group.add_argument
    add(
        "--amounts",
        action="store_true",
        help="give each term's peak (PARAFAC2: area) in each sample",
    )
    add(
        "--known",
        metavar="FILE",
        help="calibrate the amounts against these concentrations: a row a sample, a column an "
        "analyte (.csv, .xlsx, .mat)",
    )
    add("--known-variable", metavar="NAME", help="their variable or sheet, if the file has several")
    return group


def read_known(args: argparse.Namespace) -> Any:
    """The table that --known names, or `None`."""
    from jaxfit import data

    if args.known is None:
        if args.known_variable is not None:
            raise InputError("--known-variable names a part of a file. Give the file with --known.")
        return None
    spelling = {"decimal": args.decimal, "encoding": args.encoding}
    return data.read_known(args.known, args.known_variable, **spelling)


def known_for_fit(args: argparse.Namespace, prepared: "Preprocessed") -> Any:
    """`read_known` for the samples that are fitted. Any that do not match are refused now."""
    from jaxfit.cp._exports import lined_up

    known, n = read_known(args), _output.samples_mode(args, prepared)
    if known is None:
        return None
    known = prepared.known(known, n)
    lined_up(known, [prepared.tensor.modes[n].label(i) for i in range(prepared.tensor.shape[n])])
    return known


def say(
    args: argparse.Namespace, amounts: "Amounts", calibration: "Calibration | None"
) -> dict[str, Any]:
    """Print the amounts if they were asked for, and any calibration. Returns the JSON's fields."""
    concentrations = calibration and calibration.predict(amounts)
    for table in (amounts if args.amounts else None, calibration, concentrations):
        if table is not None:
            _output.say(args, "", table)
    if concentrations and not args.amounts:  # What limits the amounts limits these too.
        _output.say(args, "", *amounts.notes)
    return {"amounts": amounts, "calibration": calibration, "concentrations": concentrations}
