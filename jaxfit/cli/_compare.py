"""`jaxfit compare`: how alike two saved models are."""

import argparse
from typing import Any

from jaxfit.cli import _options, _output, _source


def add_parser(subparsers: Any) -> None:
    parser = _options.command(subparsers, "compare", "match the terms of two saved models", run)
    parser.add_argument("saved", nargs=2, metavar="SAVED", help=_options.SAVED)
    parser.add_argument(
        "--ignore",
        type=_source.mode,
        metavar="MODE",
        help="a mode to leave out, such as the samples of two batches",
    )
    _output.add_json(parser)


def run(args: argparse.Namespace) -> None:
    from jaxfit import cp, data

    first, second = (data.load(path).result for path in args.saved)
    similarity = cp.compare(first, second, ignore=args.ignore)
    _output.say(args, similarity)
    _output.print_json(args, vars(similarity))
