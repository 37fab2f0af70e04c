"""Fitting the user's names into a figure."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from jaxfit.report._style import TEXT_SIZE

LINE = 0.17  # inches from one line of text to the next
_POINTS_PER_INCH = 72
_NAME_WIDTH, _NAME_LINES = 30, 3
# A closing list in square brackets, whose entries may have brackets of their own.
_SYNONYMS = re.compile(r"(?<=\S) \[(?:[^\[\]]|\[[^\[\]]*\])*\]$")


def wrapped(text: str, width: int, lines: int) -> str:
    """`text` on at most this many lines. If it is too long it loses its middle, not its end."""
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    parts = textwrap.wrap(text, width)
    if len(parts) <= lines:
        return "\n".join(parts)
    half = (width * lines - 1) // 2
    text = text if len(text) <= width * lines else f"{text[:half]}…{text[-half:]}"
    return "\n".join(text[start : start + width] for start in range(0, len(text), width))


def whole_names(names: Sequence[str]) -> list[str]:
    """Each name on up to three lines. Those that then read alike are told apart by their index.

    A name of more than two lines first loses a closing list in square brackets, which is how
    taxonomies give synonyms.
    """
    short = list(map(_whole_name, names))
    counts = Counter(short)
    return [name if counts[name] == 1 else f"{name} #{level}" for level, name in enumerate(short)]


def _whole_name(name: str) -> str:
    if len(name) > 2 * _NAME_WIDTH and (synonyms := _SYNONYMS.search(name)):
        return wrapped(name[: synonyms.start()], _NAME_WIDTH, _NAME_LINES) + " […]"
    return wrapped(name, _NAME_WIDTH, _NAME_LINES)


def widest(texts: Iterable[str]) -> float:
    """The width of the longest line, in inches."""
    font = FontProperties(size=TEXT_SIZE)
    lines = {line for text in texts for line in text.splitlines()}
    widths = (text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines)
    return max(widths, default=0) / _POINTS_PER_INCH


def line_count(text: str) -> int:
    return text.count("\n") + 1
