"""`jaxfit fit`: a model of the data, and the verdict on it."""

import argparse
import io
from typing import TYPE_CHECKING, Any

from jaxfit._errors import InputError
from jaxfit.cli import _amounts, _model, _noise, _options, _output, _resample, _source

if TYPE_CHECKING:
    from jaxfit.cp import Remedies, Result, StandardErrors
    from jaxfit.data import Preprocessed, Tensor


def add_parser(subparsers: Any) -> None:
    summary = "fit a CP (PARAFAC) or PARAFAC2 model, and say whether a best fit exists"
    parser = _options.command(subparsers, "fit", summary, run)
    parser.add_argument("--rank", type=int, required=True, metavar="R", help="the number of terms")
    _options.add_saved_arguments(_options.add_arguments(parser))
    add = _output.add_arguments(parser).add_argument
    add("--remedies", action="store_true", help="price a bound, constraints and the next ranks")
    add("--standard-errors", action="store_true", help="give those of the weights and loadings")
    add(
        "--fill",
        type=_output.path,
        metavar="FILE",
        help="write the data with the model's values where they are missing, as .csv or .npy",
    )
    add("--openfluor", type=_output.path, metavar="FILE", help="write the spectra for OpenFluor")
    samples = _amounts.add_arguments(parser)
    _resample.add_arguments(samples)
    _output.add_report_arguments(samples)
    _output.add_term_names(samples)
    _source.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from jaxfit import cp
    from jaxfit.cp._exports import check_additive, is_additive

    _model.check(args)
    _output.check_folder(args)
    _output.check_file(args, args.fill, "--fill", [".csv", ".npy"])
    _output.check_file(args, args.openfluor, "--openfluor", [".txt"])
    prepared = _source.load(args)
    _output.check_report(args, prepared)
    _resample.check(args, prepared)
    x, known = prepared.tensor, _amounts.known_for_fit(args, prepared)
    if args.amounts or known is not None:
        check_additive(args.loss)
    keywords = _options.keywords(args) | _options.saved_keywords(args, x)
    keywords |= _noise.keywords(args, prepared)
    result = _model.fit(args, x, **keywords, progress=_output.progress())
    _output.say_result(args, result)
    remedies = _remedies(args, x, result)
    errors, refusal = _standard_errors(args, x, result)
    fields = _output.result_fields(result) | {"remedies": remedies}
    fields |= {"standard_errors": errors, "standard_errors_refused": refusal}
    resampling = _resample.run(args, prepared, result)
    fields |= _resample.fields(resampling)
    parts: dict[str, Any] = {"remedies": remedies, "errors": errors, "resampling": resampling}
    # Unasked, amounts go only into the report of an optimum, where each term means something.
    unasked = args.out and result.verdict == "optimum" and not _model.is_parafac2(args)
    if args.amounts or known is not None or (unasked and is_additive(args.loss)):
        amounts = cp.amounts(result, prepared, args.samples)
        calibration = None if known is None else cp.calibrate(amounts, known)
        fields |= _amounts.say(args, amounts, calibration)
        parts |= {"amounts": amounts, "calibration": calibration}
    if args.out:
        fields |= _output.write_report(args, prepared, result, **parts)
    if args.fill:
        _write_filled(args, prepared, result)
    if args.openfluor:
        fields |= _write_openfluor(args, prepared, result)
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
    from jaxfit.data._fluorescence._openfluor import openfluor_text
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
    return {"openfluor": str(args.openfluor)}


def _write_filled(args: argparse.Namespace, prepared: "Preprocessed", result: "Result") -> None:
    """In the source's units. Undoing the preprocessing rounds, so observed entries are reread."""
    import numpy as np

    from jaxfit import cp
    from jaxfit.data._export import long_csv
    from jaxfit.data._writing import write_file

    missing, modelled = prepared._unmeasured(), prepared.undo(cp.fill(prepared.tensor, result))
    values = np.where(missing, modelled, prepared._measured(_source.read(args)))
    file = io.BytesIO()
    if args.fill.suffix.lower() == ".npy":
        np.save(file, values)
    else:
        file.write(long_csv(result.modes, values))
    write_file(args.fill, file.getvalue(), args.overwrite)
    count = np.sum(missing & ~np.isnan(values))
    _output.say(args, "", f"{args.fill} has {count} of the {missing.sum()} missing entries filled.")
