"""How figures look and are saved. Whatever the user has set in matplotlib comes first."""

import io
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
from matplotlib import figure
from matplotlib.font_manager import FontProperties
from matplotlib.rcsetup import cycler

FORMATS = ("png", "svg", "pdf")
BLUE, RED, GREY = "#0072B2", "#D55E00", "#777777"
# Okabe and Ito's palette, which readers with colour blindness can tell apart, and a brown.
COLOURS = (BLUE, RED, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C510A")
# For any text that the user wrote, which neither mathtext nor LaTeX may read.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
TEXT_SIZE = 10  # points; every length in this package is in inches, for text of this size
SCREEN_DPI = 160
_PRINT_DPI = 300
_DEFAULTS: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "axes.formatter.limits": [-3, 5],
    "figure.titlesize": "medium",
    "figure.labelsize": "medium",
    "legend.frameon": False,
    "lines.markersize": 4,
    "savefig.dpi": _PRINT_DPI,
    # Left to itself, matplotlib saves outlines in SVG, and in PDF a font that journals refuse.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "svg.hashsalt": "jaxfit",  # so that the same figure gives the same file
}
_UNDATED = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def styled() -> AbstractContextManager[None]:
    """Our defaults, for each setting that the user has left at matplotlib's."""
    untouched = (name for name in _DEFAULTS if mpl.rcParams[name] == mpl.rcParamsDefault[name])
    return mpl.rc_context({name: _DEFAULTS[name] for name in untouched})


class Figure(figure.Figure):
    """A matplotlib figure that saves its text as text, and shows itself without pyplot."""

    def savefig(self, *args: Any, **keywords: Any) -> None:
        with styled():
            super().savefig(*args, **keywords)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return saved(self, dpi=SCREEN_DPI), {"width": screen_width(self)}


def saved(drawn: figure.Figure, format: str = "png", **keywords: Any) -> bytes:
    file = io.BytesIO()
    drawn.savefig(file, format=format, metadata=_UNDATED[format], **keywords)
    return file.getvalue()


def settled(drawn: figure.Figure) -> figure.Figure:
    """With its layout fixed, since finding it takes longer than drawing, at every save."""
    if engine := drawn.get_layout_engine():
        with styled():
            engine.execute(drawn)
    drawn.set_layout_engine(None)
    return drawn


def screen_width(drawn: figure.Figure) -> int:
    """In a page's pixels, at which the figure's text is about as large as the page's."""
    return round(100 * drawn.get_figwidth())


def colour(k: int) -> Any:
    """The k-th of the style's colours. "C0" would be looked up later, under another style."""
    colours = mpl.rcParams["axes.prop_cycle"].by_key().get("color", [ink()])
    return colours[k % len(colours)]


def ink() -> Any:
    """The colour of text, which shows on the style's background."""
    return mpl.rcParams["text.color"]


def magnification() -> float:
    """By how much a figure must grow to hold the style's text."""
    sizes = (mpl.rcParams[name] for name in ("font.size", "axes.labelsize", "ytick.labelsize"))
    return max(FontProperties(size=size).get_size_in_points() for size in sizes) / TEXT_SIZE
