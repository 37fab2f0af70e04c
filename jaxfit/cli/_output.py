"""Where a command's answer goes: words or JSON on standard output, and a folder of results."""

import argparse
import contextlib
import csv
import dataclasses
import json
import math
import shlex
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxfit._errors import InputError
from jaxfit.cli import _source, _views

if TYPE_CHECKING:
    from jaxfit.cli._extras import Extras
    from jaxfit.cp import Result
    from jaxfit.data import Preprocessed


def add_arguments(parser: argparse.ArgumentParser, metavar: str = "DIR", out: str = "") -> Any:
    """Add --json, --out and --overwrite, and return their group."""
    group = parser.add_argument_group("output")
    add_json(group)
    out = out or "write the report, its figures, the loadings and the saved result here"
    group.add_argument("--out", type=path, metavar=metavar, help=out)
    group.add_argument("--overwrite", action="store_true", help="replace earlier results")
    return group


def add_report_arguments(parser: argparse.ArgumentParser) -> Any:
    """Add the arguments that say how a report is drawn, and return their group."""
    group = parser.add_argument_group("the report")
    add = group.add_argument
    add("--color-by", metavar="NAME", help="the metadata, such as a group, to colour loadings by")
    add(
        "--figures",
        choices=["png", "svg", "pdf"],
        default="png",
        help="also write each figure of --out as a vector file, with real text",
    )
    return group


def add_term_names(group: Any) -> None:
    help = "a name for each term in the report, as in --term-names humic,,protein"
    group.add_argument("--term-names", type=_names, metavar="NAMES", help=help)


def _names(text: str) -> list[str]:
    """As a row of CSV, so that a name in double quotes may hold a comma."""
    return next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))


def add_samples(group: Any, former: str | None = None) -> None:
    """Add --samples. Its `former` name keeps working, and is not shown."""
    about = "the mode of the samples (default: the first)"
    group.add_argument("--samples", type=_source.mode, metavar="MODE", help=about)
    if former:
        group.add_argument(former, dest="samples", type=_source.mode, help=argparse.SUPPRESS)


def samples_mode(args: argparse.Namespace, prepared: "Preprocessed") -> int:
    from jaxfit._labelled._tensor import mode_index

    return mode_index("--samples", args.samples or 0, prepared.tensor.modes)


def check_report(args: argparse.Namespace, prepared: "Preprocessed") -> None:
    """Refuse its arguments now, if the report would refuse them after the work."""
    from jaxfit.cp._exports import family_for

    n = samples_mode(args, prepared)
    family_for(args.model, prepared.tensor).check_samples(prepared.tensor.modes, n)
    asked = {
        "--color-by": args.color_by is not None,
        "--figures": args.figures != "png",
        "--term-names": args.term_names is not None,
    }
    if args.out is None:
        for flag in filter(asked.get, asked):
            raise InputError(f"{flag} is for the figures of the report. Add --out.")
        return
    from jaxfit.report._plotter import check_color_by, checked_names

    check_color_by(args.color_by, prepared.tensor.modes)
    if args.term_names is not None:
        checked_names(args.term_names, args.rank)


def say_result(
    args: argparse.Namespace, result: "Result", unreplicated: Sequence[int] | None = None
) -> None:
    """The verdict and the terms, and what can be read of any that cancel."""
    from jaxfit.cp._exports import limit_parts, summary

    parts = limit_parts(result)
    say(args, summary(result, (), unreplicated), *(["", parts, ""] if parts else []))


def add_json(parser: Any) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object, and no words")


def path(text: str) -> Path:
    """The argument type for somewhere to write. An unset shell variable must not mean 'here'."""
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()


def check_folder(args: argparse.Namespace) -> None:
    """Refuse --out now, if the report would be refused after the work."""
    if args.out is None:
        return
    from jaxfit.data import _writing
    from jaxfit.report._report import file_names

    _writing.check_folder(args.out, file_names(args.figures), args.overwrite)
    if _is_source(args, args.out):
        raise InputError("--out is the data's folder, where its CSV files would pass as samples.")


def check_file(
    args: argparse.Namespace, file: Path | None, flag: str, suffixes: Sequence[str]
) -> None:
    """Refuse the `file` given with `flag` now, if it would be refused after the work."""
    if file is None:
        return
    from jaxfit.data import _writing

    if file.suffix.lower() not in suffixes:
        raise InputError(f"{flag} takes a file ending in {' or '.join(suffixes)}, not {file}.")
    if _is_source(args, file):
        raise InputError(f"{flag} would replace the data. Choose another file.")
    _writing.check_file(file, args.overwrite)


def progress() -> bool:
    """Whether to show progress bars."""
    return sys.stderr.isatty()


def say(args: argparse.Namespace, *paragraphs: object) -> None:
    """Print at once, so that the verdict can be read while the rest is computed."""
    if not args.json:
        print(*paragraphs, sep="\n", flush=True)


def print_json(args: argparse.Namespace, fields: Mapping[str, Any]) -> None:
    if args.json:
        print(json.dumps(_plain(fields), allow_nan=False))


def result_fields(result: "Result") -> dict[str, Any]:
    from jaxfit.cp._exports import limit_parts

    parts = limit_parts(result)
    fields = {"verdict": result.verdict, "shape": result.shape, "rank": result.rank} | vars(result)
    if fields.pop("records", None):
        fields["views"] = result.views  # type: ignore
    return fields | {"readable": result.readable, "limit_parts": parts and parts.parts}


def save_result(
    args: argparse.Namespace, prepared: "Preprocessed", result: "Result", overwrite: bool = False
) -> None:
    """Save the fit at once, so that it outlives whatever stops the rest."""
    from jaxfit.data._saved import RESULT_FILE, saved_bytes
    from jaxfit.data._writing import write_folder

    if args.out:
        write_folder(
            args.out,
            {RESULT_FILE: saved_bytes(result, prepared, None, None)},
            args.overwrite or overwrite,
        )


def write_report(
    args: argparse.Namespace,
    prepared: "Preprocessed",
    result: "Result",
    extras: "Extras",
    **parts: Any,
) -> dict[str, Any]:
    """Write the folder for --out, with `parts` beside those that every report has."""
    from jaxfit import cp, report
    from jaxfit._labelled._sparse import is_sparse
    from jaxfit.cp._exports import has_enough

    x = prepared.tensor
    if result.sizes.any() and not (is_sparse(x) and result.verdict == "optimum"):
        # Those are ten more fits, which on sparse data take long and add nothing to an optimum.
        curve = extras.run("the size curve", partial(cp.size_curve, x, result), asked=False)
        parts["curve"] = curve if curve and len(curve.sizes) > 1 else None
    if has_enough(len(result.factors[samples_mode(args, prepared)]), result):
        limits = partial(cp.score_limits, x, result, samples=args.samples)
        with contextlib.suppress(InputError):  # Too few can be scored, and none were asked for.
            parts["limits"] = extras.run("the limits for new samples", limits, asked=False)
    parts["diagnosis"] = cp.diagnose(x, result)
    parts |= {"samples": args.samples or 0, "color_by": args.color_by}
    parts["term_names"] = args.term_names
    title = ", ".join(Path(source).name for source in (args.source, *args.others))
    command = shlex.join(["jaxfit", *args.words])
    content = report.Report(result, **parts, preprocessing=prepared, title=title, command=command)
    # The folder was checked before the fit, and what it holds now is from `save_result`.
    page = content.write(args.out, overwrite=True, figures=args.figures)
    if exclusion := content._exclusion():
        say(args, "", f"Some samples stand out. If they are faulty, add {exclusion[0]}")
    say(args, "", f"The report is {page}. Its figures, tables and saved result are beside it.")
    return {"size_curve": content.curve, "diagnosis": content.diagnosis, "report": str(page)}


def _is_source(args: argparse.Namespace, target: Path) -> bool:
    sources = [getattr(args, name, None) for name in ("given", "known", "noise")] + _views.paths(
        args
    )
    return any(target.resolve() == Path(s).expanduser().resolve() for s in sources if s)


def _plain(value: Any) -> Any:
    """`value` in JSON's types, with null for a number that is not finite."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
