"""`jaxfit fit`: a model of the data, and the verdict on it."""

import argparse
import io
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxfit._errors import InputError
from jaxfit.cli import _amounts, _model, _noise, _options, _output, _resample, _source, _views
from jaxfit.cli._extras import Extras

if TYPE_CHECKING:
    from jaxfit.cp import Remedies, Result, StandardErrors
    from jaxfit.data import Preprocessed, Tensor


def add_parser(subparsers: Any) -> None:
    summary = "fit a CP (PARAFAC), PARAFAC2 or coupled model, and say whether a best fit exists"
    parser = _options.command(subparsers, "fit", summary, run)
    parser.add_argument("--rank", type=int, required=True, metavar="R", help="the number of terms")
    _options.add_saved_arguments(_options.add_arguments(parser))
    checks = parser.add_argument_group("ways out, and uncertainty")
    checks.add_argument(
        "--remedies",
        action=argparse.BooleanOptionalAction,
        help="price a bound, constraints and the next ranks (default: for --out, if there is no "
        "optimum)",
    )
    about = "give those of the weights and loadings"
    checks.add_argument("--standard-errors", action="store_true", help=about)
    _resample.add_arguments(checks)
    _output.add_samples(_amounts.add_arguments(parser))
    _output.add_term_names(_output.add_report_arguments(parser))
    add = _output.add_arguments(parser).add_argument
    add(
        "--fill",
        type=_output.path,
        metavar="FILE",
        help="write the data with the model's values where they are missing, as .csv or .npy",
    )
    add("--openfluor", type=_output.path, metavar="FILE", help="write the spectra for OpenFluor")
    _source.add_arguments(parser)
    _views.add_weights(_views.add_sources(parser))


def run(args: argparse.Namespace) -> None:
    from jaxfit import cp
    from jaxfit._labelled._sparse import is_sparse
    from jaxfit.cp._exports import check_additive, family_of, is_additive
    from jaxfit.data._carried import NOTHING_MISSING

    _model.check(args)
    _output.check_folder(args)
    for file in _filled_files(args).values():
        _output.check_file(args, file, "--fill", [".csv", ".npy"])
    _output.check_file(args, args.openfluor, "--openfluor", [".txt"])
    prepared = _source.load(args)
    _output.check_report(args, prepared)
    _resample.check(args, prepared)
    if args.fill and is_sparse(prepared.tensor):
        raise InputError(f"--fill: {NOTHING_MISSING} Leave it out.")
    x, known = prepared.tensor, _amounts.known_for_fit(args, prepared)
    if args.amounts or known is not None:
        check_additive(args.loss)
    keywords = _options.keywords(args) | _options.saved_keywords(args, x)
    keywords |= _noise.keywords(args, prepared)
    result = _model.fit(args, x, **keywords, samples=args.samples, progress=_output.progress())
    _output.say_result(args, result)
    _output.save_result(args, prepared, result)
    extras = Extras(args)
    remedies = _remedies(args, x, result, extras)
    errors, refusal = _standard_errors(args, x, result)
    fields = _output.result_fields(result) | {"remedies": remedies}
    fields |= {"standard_errors": errors, "standard_errors_refused": refusal}
    resampling = _resample.run(args, prepared, result, extras)
    fields |= _resample.fields(resampling)
    parts: dict[str, Any] = {"remedies": remedies, "errors": errors, "resampling": resampling}
    # Unasked, amounts go only into the report of an optimum, where each term means something.
    unasked = args.out and result.verdict == "optimum" and family_of(result).amount
    if args.amounts or known is not None or (unasked and is_additive(args.loss)):
        amounts = cp.amounts(result, prepared, samples=args.samples)
        calibration = None if known is None else cp.calibrate(amounts, known)
        fields |= _amounts.say(args, amounts, calibration)
        parts |= {"amounts": amounts, "calibration": calibration}
    if args.out:
        fields |= _output.write_report(args, prepared, result, extras, **parts)
    if args.fill:
        _write_filled(args, prepared, result)
    if args.openfluor:
        fields |= _write_openfluor(args, prepared, result)
    _output.print_json(args, fields)
    extras.finish()


def _remedies(
    args: argparse.Namespace, x: "Tensor", result: "Result", extras: Extras
) -> "Remedies | None":
    """Each remedy is a fit with its own compilation, so a plain run only says how to get them."""
    from jaxfit import cp

    unasked = args.remedies is None and args.out and result.verdict != "optimum"
    if args.remedies or unasked:
        name = "the remedies (--no-remedies leaves them out)" if unasked else "the remedies"
        remedies = extras.run(name, partial(cp.remedies, x, result), asked=not unasked)
        if remedies is not None:
            _output.say(args, "", remedies)
        return remedies
    if not all(result.readable or ()) and result.sizes.any() and args.remedies is None:
        _output.say(args, "Add --remedies to see what each way out costs in error.")
    return None


def _standard_errors(
    args: argparse.Namespace, x: "Tensor", result: "Result"
) -> tuple["StandardErrors | None", str | None]:
    """The errors, or the reason that there are none. That is a finding, not bad input."""
    from jaxfit import cp

    if not args.standard_errors:
        return None, None
    try:
        errors = cp.standard_errors(x, result)
    except InputError as error:
        refusal = str(error).replace("cp.standard_errors", "--standard-errors")
        refusal = refusal.replace("cp.remedies", "--remedies")
        _output.say(args, "", f"No standard errors: {refusal}")
        return None, refusal
    _output.say(args, "", errors)
    return errors, None


def _write_openfluor(
    args: argparse.Namespace, prepared: "Preprocessed", result: "Result"
) -> dict[str, Any]:
    """A model that has no spectra to publish is a finding, and not bad input."""
    from jaxfit.data._fluorescence._openfluor import openfluor_text, openfluor_warnings
    from jaxfit.data._writing import write_file

    try:
        content = openfluor_text(result, prepared)
    except InputError as error:
        if result.verdict != "no_optimum":
            raise
        _output.say(args, "", f"No OpenFluor file: {error}")
        return {"openfluor": None}
    write_file(args.openfluor, content, args.overwrite)
    _output.say(args, "", f"{args.openfluor} is for OpenFluor, once its header is filled in.")
    if warnings := openfluor_warnings(result):
        _output.say(args, f"Its description carries a warning. {' '.join(warnings)}")
    return {"openfluor": str(args.openfluor)}


def _write_filled(args: argparse.Namespace, prepared: "Preprocessed", result: "Result") -> None:
    import numpy as np

    from jaxfit.data._export import long_csv
    from jaxfit.data._writing import write_file

    tensors: Any = (
        prepared.fill(_source.read_views(args), result)
        if _views.are_several(args)
        else {"": prepared.fill(_source.read(args), result)}
    )
    for name, path in _filled_files(args).items():
        filled, file = tensors[name], io.BytesIO()
        if path.suffix.lower() == ".npy":
            np.save(file, filled.values)
        else:
            file.write(long_csv(filled.modes, filled.values))
        write_file(path, file.getvalue(), args.overwrite)
        _output.say(args, "", f"In {path}: {' '.join(filled.notices)}")


def _filled_files(args: argparse.Namespace) -> dict[str, Path]:
    """Each of several views has its own, with its name at the end."""
    if args.fill is None or not _views.are_several(args):
        return {"": args.fill} if args.fill else {}
    stem = args.fill.stem
    return {name: args.fill.with_stem(f"{stem}-{Path(name).name}") for name in _views.each(args)}
