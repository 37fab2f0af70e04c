"""`jaxfit compare`: how alike two saved models are."""

import argparse
import dataclasses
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
    _output.add_arguments(parser, "FILE", "write the second model here, aligned, as CSV")


def run(args: argparse.Namespace) -> None:
    from jaxfit import cp, data

    _output.check_file(args, args.out, "--out", [".csv"])
    first, second = (data.load(path).result for path in args.saved)
    similarity = cp.compare(first, second, ignore=args.ignore)
    _output.say(args, similarity)
    if args.out:
        _write_aligned(args, first, second, similarity)
    fields = dataclasses.asdict(similarity) | {"aligned": similarity.aligned._asdict()}
    _output.print_json(args, fields)


def _write_aligned(args: argparse.Namespace, first: Any, second: Any, similarity: Any) -> None:
    """The levels are the first model's, but for those of a mode that was not compared."""
    from jaxfit._labelled._align import axis_order
    from jaxfit.data._export import loadings_csv
    from jaxfit.data._writing import write_file

    modes, others = list(first.modes), second._inner().modes
    order = axis_order(second.modes, first.modes)
    for n, mode in enumerate(first.modes):
        if mode.name not in similarity.modes:
            modes[n] = others[order[n]]
    write_file(args.out, loadings_csv(modes, similarity.aligned), args.overwrite)
