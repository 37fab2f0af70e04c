"""`jaxfit fit`: a model of the data, and the verdict on it."""

import argparse
from typing import TYPE_CHECKING, Any

from jaxfit.cli import _options, _output, _source

if TYPE_CHECKING:
    from jaxfit.cp import Remedies, Result
    from jaxfit.data import Tensor


def add_parser(subparsers: Any) -> None:
    summary = "fit a CP (PARAFAC) model, and say whether a best fit exists"
    parser = subparsers.add_parser("fit", help=summary, description=f"F{summary[1:]}.")
    parser.add_argument("--rank", type=int, required=True, metavar="R", help="the number of terms")
    _options.add_saved_arguments(_options.add_arguments(parser))
    add = _output.add_arguments(parser).add_argument
    add("--remedies", action="store_true", help="price a bound, constraints and the next ranks")
    _source.add_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from jaxfit import cp

    _output.check_folder(args)
    prepared = _source.load(args)
    x = prepared.tensor
    keywords = _options.keywords(args) | _options.saved_keywords(args, x)
    result = cp.fit(x, args.rank, **keywords, progress=_output.progress())
    _output.say(args, result)
    remedies = _remedies(args, x, result)
    fields = _output.result_fields(result) | {"remedies": remedies}
    if args.out:
        fields |= _output.write_report(args, prepared, result, remedies=remedies)
    _output.print_json(args, fields)


def _remedies(args: argparse.Namespace, x: "Tensor", result: "Result") -> "Remedies | None":
    """Each remedy is a fit with its own compilation, so a plain run only says how to get them."""
    from jaxfit import cp

    if args.remedies or (args.out and result.verdict != "optimum"):
        remedies = cp.remedies(x, result, progress=_output.progress())
        _output.say(args, "", remedies)
        return remedies
    if result.verdict == "no_optimum":
        _output.say(args, "Add --remedies to see what each way out costs in error.")
    return None
