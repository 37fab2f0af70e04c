"""`jaxfit score`: new samples on a saved model."""

import argparse
from typing import Any

from jaxfit._errors import InputError
from jaxfit.cli import _amounts, _fluorescence, _model, _options, _output, _source, _views


def add_parser(subparsers: Any) -> None:
    parser = _options.command(subparsers, "score", "score new samples on a saved model", run)
    parser.add_argument("saved", metavar="SAVED", help=_options.SAVED)
    parser.add_argument(
        "source", metavar="SOURCE", help="the new samples, as measured: they are preprocessed here"
    )
    _output.add_arguments(
        parser,
        "FILE",
        "write the scores here, as CSV; with --amounts, those; otherwise, with a "
        "calibration, the concentrations",
    )
    _output.add_samples(_amounts.add_arguments(parser), former="--mode")
    _fluorescence.add_sources(parser.add_argument_group("fluorescence", "For the new samples."))
    _source.add_reading(parser)
    _views.add_sources(parser)


def run(args: argparse.Namespace) -> None:
    from jaxfit import cp, data
    from jaxfit._labelled._tensor import mode_index

    _output.check_file(args, args.out, "--out", [".csv"])
    saved, known = data.load(args.saved), _amounts.read_known(args)
    args.model = saved.result._model
    if args.others and args.model != "coupled":
        raise InputError(f"{args.saved} is a model of one source. Give one.")
    _model.check(args)
    result, preprocessing = saved
    new = _source.read_views(args) if _views.are_several(args) else _source.read(args)
    samples = result.options.samples if args.samples is None else args.samples
    n = mode_index("--samples", samples or 0, result.modes)
    preprocessing = preprocessing.using(**_fluorescence.sources(args))
    limits = saved.limits if saved.limits and saved.limits.mode == result.modes[n].name else None
    scores = cp.score(new, result, samples=n, preprocessing=preprocessing, limits=limits)
    treated = preprocessing._applied(new, n, tuple(result.options.smooth or ()))
    tensors = treated.values() if _views.are_several(args) else [treated]
    notices = tuple(notice for tensor in tensors for notice in tensor.notices)
    _output.say(args, scores, *(f"Note: {notice}" for notice in notices))
    fields, written = vars(scores) | {"notices": notices}, scores
    calibration = saved.calibration
    if calibration is not None and calibration.mode != scores.mode:
        calibration = None
    if args.amounts or known is not None or calibration is not None:
        amounts = cp.amounts(result, preprocessing, samples=n, new=new)
        calibration = calibration if known is None else cp.calibrate(amounts, known)
        fields |= _amounts.say(args, amounts, calibration)
        written = amounts if args.amounts else fields["concentrations"]
    if args.out:
        data.export(args.out, written, overwrite=args.overwrite)
    _output.print_json(args, fields)
