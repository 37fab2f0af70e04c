"""`jaxfit score`: new samples on a saved model."""

import argparse
from typing import Any

from jaxfit.cli import _options, _output, _source


def add_parser(subparsers: Any) -> None:
    parser = _options.command(subparsers, "score", "score new samples on a saved model", run)
    parser.add_argument("saved", metavar="SAVED", help=_options.SAVED)
    parser.add_argument(
        "source", metavar="SOURCE", help="the new samples, as measured: they are preprocessed here"
    )
    parser.add_argument(
        "--mode", type=_source.mode, default=0, help="the mode of the samples (default: 0)"
    )
    _output.add_arguments(parser, "FILE", "write the scores here, as CSV")
    _source.add_reading(parser)


def run(args: argparse.Namespace) -> None:
    from jaxfit import cp, data
    from jaxfit.data._export import scores_csv
    from jaxfit.data._writing import write_file

    _output.check_file(args, args.out, "--out", [".csv"])
    result, preprocessing = data.load(args.saved)
    new = preprocessing.apply(_source.read(args), args.mode)
    scores = cp.score(new, result, args.mode)
    _output.say(args, scores, *(f"Note: {notice}" for notice in new.notices))
    if args.out:
        write_file(args.out, scores_csv(scores), args.overwrite)
    _output.print_json(args, vars(scores) | {"notices": new.notices})
