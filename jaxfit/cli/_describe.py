"""`jaxfit describe`: what was read and decided, with no fit."""

import argparse
from typing import Any

from jaxfit.cli import _model, _options, _output, _source


def add_parser(subparsers: Any) -> None:
    parser = _options.command(subparsers, "describe", "show how a source is read", run)
    parser.set_defaults(needs_jax=False)
    _model.add_argument(parser)
    about = "read it as one of several sources, which may be a matrix"
    parser.add_argument("--view", action="store_true", help=about)
    _output.add_json(parser)
    _source.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from jaxfit.data._description import describe
    from jaxfit.data._read import read_with

    options = _source.options(args)
    tensor = read_with(args.source, options)
    description = describe(tensor, options)
    _output.say(args, description)
    after = describe(_source.prepare(args, tensor).tensor)
    facts = ("shape", "missing", "minimum", "maximum", "notices")
    is_changed = any(getattr(after, fact) != getattr(description, fact) for fact in facts)
    if is_changed:
        added = [f"Note: {notice}" for notice in after.notices if notice not in tensor.notices]
        _output.say(args, "", f"After preprocessing, {after.line()}", *added)
    _output.print_json(args, vars(description) | {"preprocessed": after if is_changed else None})
