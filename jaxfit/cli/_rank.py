"""`jaxfit rank`: the evidence on several ranks, and a suggestion."""

import argparse
import dataclasses
import re
from typing import Any

from jaxfit.cli import _model, _noise, _options, _output, _source, _views
from jaxfit.cli._extras import Extras

_MOST_RANKS = 1000


def add_parser(subparsers: Any) -> None:
    parser = _options.command(subparsers, "rank", "fit several ranks, and suggest one", run)
    parser.add_argument(
        "--ranks", type=_ranks, required=True, help="the ranks to try, such as 1-6 or 2,3,5"
    )
    add = _options.add_arguments(parser).add_argument
    add("--split", type=_source.mode, help=argparse.SUPPRESS)  # A former name of --samples.
    add(
        "--splits",
        type=int,
        metavar="N",
        help="how many times to halve the samples (10, or 5 for large data)",
    )
    _output.add_arguments(parser)
    _output.add_samples(parser.add_argument_group("the samples"))
    _output.add_report_arguments(parser)
    parser.set_defaults(term_names=None)  # The rank that will be drawn is not known yet.
    _source.add_arguments(parser)
    _views.add_weights(_views.add_sources(parser))


def run(args: argparse.Namespace) -> None:
    from jaxfit import cp

    _model.check(args)
    _output.check_folder(args)
    prepared = _source.load(args)
    _output.check_report(args, prepared)
    keywords = _options.keywords(args) | _noise.keywords(args, prepared)
    # Unless it is given, `choose_rank` may pass over a first mode that is too short.
    keywords["samples"] = args.samples if args.split is None else args.split
    keywords |= {"model": args.model, "splits": args.splits, "progress": _output.progress()}
    choice = cp.choose_rank(prepared.tensor, args.ranks, **keywords)
    row = next(row for row in choice.rows if row.rank == choice.best_supported)
    result = choice.results[row.rank]
    _output.say(args, choice, "", f"At rank {row.rank}:")
    _output.say_result(args, result, row.unreplicated)
    fields = {"shape": result.shape, **dataclasses.asdict(choice)}
    fields["result"] = _output.result_fields(result)
    _output.save_result(args, prepared, result)
    extras = Extras(args)
    if args.out:
        fields |= _output.write_report(args, prepared, result, extras, ranks=choice)
    _output.print_json(args, fields)
    extras.finish()


def _ranks(text: str) -> list[int]:
    ranks = []
    for part in text.split(","):
        ends = re.fullmatch(r"\s*(\d+)\s*(?:[-–]\s*(\d+)\s*)?", part)
        first, last = (int(ends[1]), int(ends[2] or ends[1])) if ends else (0, 0)
        if not 1 <= first <= last < first + _MOST_RANKS:
            raise argparse.ArgumentTypeError(
                f"give ranks of 1 or more in short rising runs, such as 1-6 or 2,3,5, not {text!r}"
            )
        ranks += range(first, last + 1)
    return ranks
