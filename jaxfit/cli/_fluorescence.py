"""The flags that correct and mask fluorescence."""

import argparse
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxfit._errors import InputError

if TYPE_CHECKING:
    from jaxfit.data._options import Options


def add_arguments(parser: argparse.ArgumentParser, mode: Callable[[str], Any]) -> None:
    group = parser.add_argument_group("fluorescence", "The corrections come before the scatter.")
    add_sources(group)
    add, widths = group.add_argument, {"type": _widths, "metavar": "NM[,NM]"}
    add("--raman-units", action="store_true", help="divide by the area of the blank's Raman peak")
    add(
        "--subtract-blank",
        action=argparse.BooleanOptionalAction,
        help="or take only its Raman area (default: subtract, unless a file says that it was)",
    )
    add(
        "--absorbance-baseline",
        nargs="?",
        const=True,
        type=_band,
        metavar="LOW:HIGH",
        help="subtract each absorbance's mean over this range (680:700 if none is given)",
    )
    for role in ("emission", "excitation"):
        about = f"multiply by these factors along {role}: columns of wavelength and factor"
        add(f"--{role}-correction", metavar="FILE", help=about)
    add(
        "--rayleigh", **widths, help="mask this far on each side of both orders of Rayleigh scatter"
    )
    add(
        "--raman",
        **widths,
        help="likewise for water's Raman line; a second width is its second order's",
    )
    add("--below-excitation", action="store_true", help="mask emission below the excitation")
    add("--zero-below", action="store_true", help="set emission below the Rayleigh band to zero")
    add("--interpolate", action="store_true", help="fill the scatter bands from their neighbours")
    for role in ("emission", "excitation"):
        add(f"--{role}", type=mode, metavar="MODE", help=f"the {role} mode, if it is not evident")


def add_sources(group: Any) -> None:
    add = group.add_argument
    add(
        "--blank",
        nargs="?",
        const=True,
        metavar="SOURCE",
        help="subtract this blank or, with no SOURCE, the one in each sample's folder",
    )
    add("--absorbance", metavar="SOURCE", help="correct the inner-filter effect with these spectra")
    add("--path-length", type=float, metavar="CM", help="that of the absorbance cell (default: 1)")
    add(
        "--dilution",
        metavar="FACTORS",
        help="multiply by a number, by a table's column 'dilution', or by a column of metadata",
    )


def sources(args: argparse.Namespace) -> dict[str, Any]:
    """The blank, absorbance and dilution, read with the same encoding and marks as the samples."""
    from jaxfit.data._fluorescence._absorbance import read_absorbance
    from jaxfit.data._fluorescence._blanks import read_blanks

    options = _options(args)
    blank, absorbance = args.blank, args.absorbance
    if "" in (blank, absorbance):  # an unset shell variable must not mean 'here'
        raise InputError("The path after --blank or --absorbance is empty.")
    like_samples = _options(args, "separator", "header", "row_labels")
    return {
        "blank": read_blanks(blank, like_samples) if isinstance(blank, str) else blank,
        "absorbance": absorbance and read_absorbance(absorbance, options),
        "path_length": args.path_length,
        "dilution": None if args.dilution is None else _dilution(args.dilution, options),
    }


def curves(args: argparse.Namespace) -> dict[str, Any]:
    """The spectral corrections, read likewise."""
    from jaxfit.data._fluorescence._spectral import as_curve

    names = ("emission_correction", "excitation_correction")
    return {name: as_curve(name, getattr(args, name), _options(args)) or None for name in names}


def _options(args: argparse.Namespace, *more: str) -> "Options":
    from jaxfit.data._options import Options

    names = ("missing", "decimal", "encoding", *more)
    return Options.of(**{name: getattr(args, name) for name in names})


def _dilution(text: str, options: "Options") -> Any:
    """A number, a file's factors, or else the name of a column of metadata."""
    from jaxfit.data._fluorescence._dilution import read_dilution

    with suppress(ValueError):
        return float(text)
    return read_dilution(text, options) if Path(text).expanduser().is_file() else text


def _band(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, re.split("[:,-]", text))
    except ValueError:
        raise argparse.ArgumentTypeError(f"give LOW:HIGH in nm, not {text!r}") from None
    return low, high


def _widths(text: str) -> float | tuple[float, ...]:
    try:
        widths = tuple(float(part) for part in text.split(",", 1))
    except ValueError:
        raise argparse.ArgumentTypeError(f"give one or two widths in nm, not {text!r}") from None
    return widths if len(widths) == 2 else widths[0]
