"""The arguments that name a tensor and prepare it, for every command that reads one."""

import argparse
from collections.abc import Mapping
from typing import TYPE_CHECKING

from jaxfit.cli import _choosing, _fluorescence, _model, _views

if TYPE_CHECKING:
    from jaxfit.data import Preprocessed, Tensor
    from jaxfit.data._options import Options

_READING = (
    *("variable", "modes", "sheet", "decimal", "encoding", "included_only"),
    *("layout", "absent", "missing", "sparse", "sort"),
    *("separator", "header", "row_labels", "metadata", "repeats"),
)
_LAYOUTS = (
    *("long", "wide", "matrix"),
    *("paired-columns", "numbered-scans", "stacked-scans", "scan-settings", "range-header"),
)
_PREPROCESSING = (
    *("center", "scale", "transform", "clr_mode", "pseudocount"),
    *("rayleigh", "raman", "below_excitation", "zero_below", "interpolate"),
    *("raman_units", "subtract_blank", "absorbance_baseline", "emission", "excitation"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add SOURCE, and the options for reading and preprocessing it."""
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a file (.npy, .npz, .mat, .nc, .csv, .tsv, .xlsx, .parquet, .tns, .rds, .rda), a "
        "folder of matrices, a pattern in quotes such as 'scans/*_eem.dat', "
        "or example:NAME (covid, il2, kinetic, indian-pines)",
    )
    _add_preprocessing(parser)
    add_reading(parser)


def own_flags() -> argparse.ArgumentParser:
    """The flags that may be for one of several sources."""
    parser = argparse.ArgumentParser(
        "jaxfit", "--for NAME FLAGS", add_help=False, allow_abbrev=False
    )
    _add_preprocessing(parser)
    add_reading(parser)
    return parser


def load(args: argparse.Namespace) -> "Preprocessed":
    """The tensor that the arguments name, preprocessed as they ask.

    What was read is printed at once, so that a misread is seen before the wait for a fit.
    """
    from jaxfit import data

    if not _views.are_several(args):
        return prepare(args, announced(args, read(args), "Read"))
    sources, tensors, prepared = _views.each(args), read_views(args), {}
    for name, tensor in tensors.items():
        announced(args, tensor, f"Read {name}:")
    _views.check_distinct(list(tensors.values()))
    for name, own in sources.items():
        with _views.about(name, args):
            prepared[name] = prepare(own, tensors[name])
    return data.couple(prepared, args.samples if isinstance(args.samples, str) else None)


def read_views(args: argparse.Namespace) -> dict[str, "Tensor"]:
    """Each of several sources, with no preprocessing."""
    tensors = {}
    for name, own in _views.each(args).items():
        with _views.about(name, args):
            tensors[name] = read(own)
    return tensors


def announced(args: argparse.Namespace, tensor: "Tensor", opening: str) -> "Tensor":
    from jaxfit.data._description import describe

    if not getattr(args, "json", False):
        print(f"{opening} {describe(tensor).line()}", flush=True)
    return tensor


def prepare(
    args: argparse.Namespace, tensor: "Tensor", excluded: Mapping[int, list[str]] | None = None
) -> "Preprocessed":
    """`tensor`, preprocessed as the arguments ask, and without any further `excluded` labels."""
    from jaxfit import data

    keywords = {name: getattr(args, name) for name in _PREPROCESSING}
    keywords |= _choosing.keywords(args, tensor.modes)
    for n, labels in (excluded or {}).items():
        keywords["exclude"].setdefault(n, []).extend(labels)
    keywords |= _fluorescence.sources(args) | _fluorescence.curves(args)
    return data.preprocess(tensor, **keywords, ragged=_model.is_ragged(args))


def read(args: argparse.Namespace) -> "Tensor":
    """The tensor that the arguments name, with no preprocessing."""
    from jaxfit.data._read import read_with

    return read_with(args.source, options(args))


def options(args: argparse.Namespace) -> "Options":
    """The flags for reading, as the readers take them."""
    from jaxfit.data._options import Options

    keywords = {name: getattr(args, name) for name in _READING}
    for name in ("labels", "names"):
        keywords[name] = {mode(key): given for key, given in getattr(args, name) or ()}
    return Options.of(**keywords, ragged=_model.is_ragged(args), view=getattr(args, "view", False))


def mode(text: str) -> int | str:
    """The argument type for one mode, by index or by name."""
    text = text.strip()
    return int(text) if text.removeprefix("-").isdecimal() else text


def modes(text: str) -> list[int | str]:
    """The argument type for modes separated by commas."""
    return [mode(part) for part in text.split(",")]


def _add_preprocessing(parser: argparse.ArgumentParser) -> None:
    about = (
        "Modes go by name, or by index from 0. The order is: choosing levels, "
        "fluorescence corrections, masking, the transform, dropping rare levels, centring, scaling."
    )
    add = parser.add_argument_group("preprocessing", about).add_argument
    _choosing.add_arguments(add)
    add("--transform", choices=["log1p", "sqrt", "clr"], help="clr is the centred log-ratio")
    add("--clr-mode", type=mode, metavar="MODE", help="the parts of a composition, such as taxon")
    add("--pseudocount", type=float, metavar="C", help="what clr adds to each entry (default: 1)")
    several = {"type": modes, "action": "extend", "metavar": "MODES"}
    add("--center", **several, help="subtract the mean across each of these modes, such as 0,1")
    add("--scale", **several, help="divide each slice of these modes by its root mean square")
    _fluorescence.add_arguments(parser, mode)


def add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "reading", "What is stated here is not guessed. jaxfit describe shows what was decided."
    ).add_argument
    add("--variable", metavar="NAME", help="the array to read, or a long table's column of values")
    add("--modes", type=_names, metavar="COLUMNS", help="a table's mode columns, such as a,b,c")
    add(
        "--metadata",
        action="append",
        metavar="FILE",
        help="a table about the samples or another mode, joined by label; --modes may name its "
        "columns",
    )
    add("--repeats", choices=["mean", "sum"], help="combine rows or samples in the same place")
    add("--separator", metavar="CHAR", help="what parts the cells: a character, tab or space")
    add("--header", type=_header, metavar="ROW", help="the header's row, counted from 0")
    add(
        "--no-header",
        dest="header",
        action="store_const",
        const=False,
        help="the first row is data",
    )
    add(
        "--row-labels",
        action=argparse.BooleanOptionalAction,
        help="whether the first column holds labels",
    )
    add("--sheet", metavar="NAME", help="the sheet of a workbook that holds the table")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: '.' or ','")
    add("--encoding", metavar="NAME", help="the encoding of text that is not UTF-8, such as cp1252")
    add(
        "--included-only",
        action="store_true",
        help="keep only the levels that a PLS_Toolbox DataSet marks as included",
    )
    add("--layout", choices=_LAYOUTS, metavar="NAME", help=f"one of: {', '.join(_LAYOUTS)}")
    add("--absent", choices=["missing", "zero"], help="what a row that a long table omits means")
    add("--missing", action="append", metavar="CODE", help="a code for missing or off-scale values")
    add(
        "--sparse",
        action=argparse.BooleanOptionalAction,
        help="whether data that omit their zeros stay sparse (default: if they are large)",
    )
    add("--sort", action="store_true", help="put the levels of every numeric axis in rising order")
    _choosing.add_labels(add)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _header(text: str) -> int:
    if text.lower() in ("false", "none"):
        return False
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"give a row, counted from 0, not {text!r}")
    return int(text)
