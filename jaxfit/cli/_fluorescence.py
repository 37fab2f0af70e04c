"""The flags that correct and mask fluorescence."""

import argparse
from collections.abc import Callable
from typing import Any

from jaxfit._errors import InputError


def add_arguments(parser: argparse.ArgumentParser, mode: Callable[[str], Any]) -> None:
    group = parser.add_argument_group("fluorescence", "The steps run in this order.")
    add_sources(group)
    add, widths = group.add_argument, {"type": _widths, "metavar": "NM[,NM]"}
    add("--raman-units", action="store_true", help="divide by the area of the blank's Raman peak")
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


def sources(args: argparse.Namespace) -> dict[str, Any]:
    """The blank and the absorbance, read with the same encoding and marks as the samples."""
    from jaxfit.data._fluorescence._absorbance import read_absorbance
    from jaxfit.data._fluorescence._blanks import read_blanks
    from jaxfit.data._options import Options, missing_codes

    words, numbers = missing_codes(args.missing)
    options = Options(
        decimal=args.decimal, encoding=args.encoding, missing=words, missing_numbers=numbers
    )
    blank, absorbance = args.blank, args.absorbance
    if "" in (blank, absorbance):  # an unset shell variable must not mean 'here'
        raise InputError("The path after --blank or --absorbance is empty.")
    return {
        "blank": read_blanks(blank, options) if isinstance(blank, str) else blank,
        "absorbance": absorbance and read_absorbance(absorbance, options),
        "path_length": args.path_length,
    }


def _widths(text: str) -> float | tuple[float, ...]:
    try:
        widths = tuple(float(part) for part in text.split(",", 1))
    except ValueError:
        raise argparse.ArgumentTypeError(f"give one or two widths in nm, not {text!r}") from None
    return widths if len(widths) == 2 else widths[0]
