"""`jaxfit check`: whether a model that another tool fitted can be relied on."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxfit._errors import InputError
from jaxfit.cli import _model, _noise, _options, _output, _source
from jaxfit.cli._extras import Extras

if TYPE_CHECKING:
    from jaxfit._labelled._given import GivenModel
    from jaxfit.cp import Check
    from jaxfit.data import Preprocessed

_FIELDS = (
    *("error", "converged", "beaten", "data_differ", "stored_error"),
    *("moves", "congruences", "partners", "cautions", "readable", "doubts", "notes"),
)


def add_parser(subparsers: Any) -> None:
    summary = "say whether another tool's model had converged, and which of its terms can be read"
    parser = _options.command(subparsers, "check", summary, run)
    parser.epilog = (
        "Prepare the data as they were for the model's own fit. Constraints that its file records "
        "are used, unless a flag replaces them."
    )
    parser.add_argument(
        "--model-variable",
        metavar="NAME",
        help="which of the file's models to check, such as pf3.4, or pf3:6 for that of rank 6; "
        "without it, they are listed",
    )
    _options.add_arguments(parser)
    report = _output.add_report_arguments(parser)
    _output.add_samples(report)
    _output.add_arguments(parser, out="write the report, and save the best fit, here")
    _source.add_arguments(parser)
    parser.add_argument(
        "given",
        metavar="MODEL",
        help="a file from R (multiway, staRdom) or MATLAB (N-way, drEEM, Tensor Toolbox), or a "
        "folder, a pattern or a workbook with a table for each mode",
    )
    parser.set_defaults(model=None, others=[], term_names=None)


def run(args: argparse.Namespace) -> None:
    from jaxfit.cp._exports import follow

    given = _read_model(args)
    _model.check(args)
    _output.check_folder(args)
    prepared, notes = _prepared(args, given)
    _output.check_report(args, prepared)
    keywords = _options.keywords(args) | _noise.keywords(args, prepared)
    keywords |= {"samples": args.samples, "progress": _output.progress()}
    followed = follow(prepared.tensor, given, **keywords)
    _output.save_result(args, prepared, followed.check.continued)

    extras = Extras(args)
    check = extras.run("fresh starts", followed.with_fresh_starts) or followed.check
    check = replace(check, notes=(*notes, *check.notes))
    _output.say(args, "", check)
    fields = _fields(check)
    if args.out:
        _output.save_result(args, prepared, check.best, overwrite=True)
        args.samples = check.best.options.samples
        fields |= _output.write_report(args, prepared, check.best, extras, check=check)
    _output.print_json(args, fields)
    extras.finish()


def _read_model(args: argparse.Namespace) -> "GivenModel":
    """It also settles `args.model`, by which the data are read."""
    from jaxfit import data
    from jaxfit.cp._exports import family_of

    # These flags are about the data too, and only a model in text has a use for them.
    is_text = Path(args.given).suffix.lower() not in (".mat", ".rds", ".rda", ".rdata")
    of_text = {"decimal": args.decimal, "encoding": args.encoding} if is_text else {}
    given = data.read_model(args.given, args.model_variable, **of_text)
    family = family_of(given)
    if args.model not in (None, family.model):
        raise InputError(f"{given.source} is a {family.title} model. Leave out --model.")
    args.model = family.model
    _output.say(args, f"Read a {family.title} model of rank {given.rank}: {given.source}.")
    return given


def _prepared(args: argparse.Namespace, given: "GivenModel") -> tuple["Preprocessed", list[str]]:
    """Without the levels that the model lacks, which so have no part in any mean or scale."""
    from jaxfit.cp._exports import lined_up_with, unmodelled_notes

    tensor = _source.announced(args, _source.read(args), "Read")
    excluded: dict[int, list[str]] = {}
    notes = []
    # Leaving out samples can change which levels are prevalent, so this may take several rounds.
    while True:
        prepared = _source.prepare(args, tensor, excluded)
        lined = lined_up_with(prepared.tensor, given)
        if not any(lined.unmodelled):
            return prepared, notes
        notes += unmodelled_notes(lined)
        for n, labels in enumerate(lined.unmodelled):
            excluded.setdefault(n, []).extend(labels)


def _fields(check: "Check") -> dict[str, Any]:
    results = {name: _output.result_fields(getattr(check, name)) for name in ("continued", "best")}
    return {name: getattr(check, name) for name in _FIELDS} | results
