"""What the cells of a table mean: a number, a missing value or a label."""

import datetime
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit.data._options import SEPARATORS, Options, listed, option

Cell = str | float
"""Text without spaces around it, or a number from a format that stores numbers as such."""

_MISSING = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "missing", ".", "-", "--", "?"]
)
_GAPS = " \u00a0\u202f\u2009'\u2019"  # between thousands, whichever the decimal mark
_LONGEST_EXACT = 15  # digits of a whole number that float64 is sure to keep


def _spelling(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_GAPS}]\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)"
    return re.compile(rf"[-+\u2212]?{digits}(?:[eE][-+\u2212]?\d+)?")


_SPELLING = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_TO_PLAIN = {
    mark: str.maketrans(f"{mark}\u2212", ".-", group + _GAPS) for mark, group in (".,", ",.")
}


def is_missing(cell: Cell) -> bool:
    """Whether a cell among values says that there is none."""
    return cell.lower() in _MISSING if isinstance(cell, str) else math.isnan(cell)


def is_number(cell: Cell) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    return not isinstance(cell, str) or any(s.fullmatch(cell) for s in _SPELLING.values())


def is_text(cell: Cell) -> bool:
    """Whether a cell is neither a number nor a missing value."""
    return not is_missing(cell) and not is_number(cell)


def as_text(cell: Cell) -> str:
    """A cell as a label, the same however its accents and spaces were typed."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", " ".join(cell.replace("\0", "").split()))
    return f"{cell:.15g}"


def as_cell(value: Any) -> Cell:
    """A value from a workbook or a data frame as text or a number."""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) != np.inf:
        return str(value) if isinstance(value, int) and abs(value) > 2**53 else float(value)
    return "" if value is None else str(value).strip()


def runs_one_way(labels: Sequence[Any]) -> bool:
    """Whether the labels are numbers that only rise, or only fall."""
    if isinstance(labels[0], str):
        return False
    return bool(abs(np.sign(np.diff(labels)).sum()) == len(labels) - 1)


def says_total(cell: Cell) -> bool:
    """Whether a label is one that people give to a row of sums."""
    return as_text(cell).lower().rstrip(":") in ("total", "totals", "grand total", "sum")


def mixed_labels(name: str, labels: Sequence[Cell]) -> list[str]:
    """A notice if a few words, which may be slips, keep an axis from being numeric."""
    words = [label for label in labels if not is_number(label)]
    notice = f"The labels of {name!r} are read as text, not numbers, because of {listed(words)}."
    return [notice] if 0 < len(words) < len(labels) / 2 else []


def similar_labels(name: str, labels: Sequence[Cell]) -> Iterator[str]:
    """A notice that names the labels which differ only in case, spaces or a full stop."""
    spellings: dict[str, list[str]] = {}
    for label in (label for label in labels if isinstance(label, str)):
        key = re.sub(r"\s|\.$", "", unicodedata.normalize("NFKC", label).casefold())
        spellings.setdefault(key, []).append(label)
    twins = [" and ".join(map(repr, same)) for same in spellings.values() if len(same) > 1]
    if twins:
        more = f", and {len(twins) - 8} more such" if len(twins) > 8 else ""
        yield f"{name!r} has both {'; '.join(twins[:8])}{more}, kept as separate levels."


def counts_rows(cells: Sequence[Cell]) -> bool:
    """Whether the cells are 0, 1, 2, ... or 1, 2, 3, ..."""
    return any(
        all(as_text(cell) == str(n) for n, cell in enumerate(cells, start)) for start in (0, 1)
    )


@dataclass(frozen=True)
class Dialect:
    """What is known of how a table spells numbers: its separator, and the user's decimal mark."""

    separator: str | None = None
    decimal: str | None = None

    def values(self, cells: Sequence[Cell], place: Callable[[int], str]) -> np.ndarray:
        """The cells as numbers, NaN where missing. `place` says where a cell is, for a refusal."""
        texts = {n: c for n, c in enumerate(cells) if isinstance(c, str) and not is_missing(c)}
        mark = self.decimal or self._decimal_mark(texts.values())
        if mark is None:
            n = next(n for n, text in texts.items() if "," in text or "." in text)
            raise InputError(
                f"{place(n)}: {texts[n]!r} may have a decimal mark or a thousands separator. "
                f"Say which of '.' and ',' is the decimal mark with {option('decimal')}."
            )
        values = np.array([np.nan if isinstance(cell, str) else cell for cell in cells], float)
        for n, text in texts.items():
            if not _SPELLING[mark].fullmatch(text):
                raise InputError(f"{place(n)}: {_not_a_number(text, mark)}")
            values[n] = float(text.translate(_TO_PLAIN[mark]))
        for n in np.flatnonzero(np.isinf(values)):
            raise InputError(f"{place(int(n))}: {_not_a_number('inf', mark)}")
        return values

    def labels(self, cells: Sequence[Cell]) -> list[float] | list[str]:
        """The cells as numbers if all of them are and nothing is lost by it, or else as text."""
        texts = [as_text(cell) for cell in cells]
        if not all(map(is_number, cells)) or any(map(_is_code, texts)):
            return texts
        try:
            numbers = self.values(cells, str).tolist()
        except InputError:
            return texts
        # 300 and 300.0 are one wavelength, but 1.1 and 1.10 may be two questions.
        fractions = {text: n for text, n in zip(texts, numbers, strict=True) if n % 1}
        return numbers if len(set(fractions.values())) == len(fractions) else texts

    def settled(self, cells: Iterable[Cell]) -> "Dialect":
        """With the decimal mark that these numbers show, if any of them has one."""
        texts = [c for c in cells if isinstance(c, str) and ("." in c or "," in c)]
        return replace(self, decimal=self.decimal or (self._decimal_mark(texts) if texts else None))

    def record(self, cells: Iterable[Cell], options: Options) -> None:
        """Settle the separator, and the decimal mark that these values were read with."""
        if self.separator is not None:
            words = {character: word for word, character in SEPARATORS.items()}
            options.settle("separator", words.get(self.separator, repr(self.separator)))
        if mark := self.settled(cells).decimal:
            options.settle("decimal", repr(mark))

    def annotations(self, cells: Sequence[Cell]) -> tuple[float, ...] | tuple[str, ...]:
        """Like `labels`, for metadata, which may have gaps among its numbers."""
        known = self.labels([cell for cell in cells if not is_missing(cell)])
        if not known or isinstance(known[0], str):
            return tuple(map(as_text, cells))
        numbers = iter(known)
        return tuple(math.nan if is_missing(cell) else float(next(numbers)) for cell in cells)

    def _decimal_mark(self, texts: Iterable[str]) -> str | None:
        """The mark that the numbers show, or that the separator implies. `None` if neither does."""
        doubtful, has_hundreds, whole_lead = set(), False, 0
        for text in texts:
            marks = [mark for mark, spelling in _SPELLING.items() if spelling.fullmatch(text)]
            if len(marks) == 1:
                return marks[0]
            if marks:
                doubtful |= set(text) & set(marks)
                has_hundreds |= len(text) == 3 and text.isdigit()
                whole_lead += 1 if text.isdigit() else -1
        if "," in doubtful:
            return "," if self.separator == ";" and "." not in doubtful else None
        # Among whole numbers, 1.200 may well be one too.
        is_among_whole = has_hundreds or whole_lead > 0
        return None if doubtful and is_among_whole and self.separator == ";" else "."


def _is_code(text: str) -> bool:
    return bool(re.match(r"0\d", text)) or (text.isdigit() and len(text) > _LONGEST_EXACT)


def _not_a_number(text: str, mark: str) -> str:
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return "the value is infinite. Correct it, or leave the cell empty if it is missing."
    if is_number(text):
        return (
            f"{text!r} does not have the decimal mark {mark!r} of the other numbers. "
            f"Use one mark throughout, or check {option('decimal')}."
        )
    return (
        f"{text!r} is text, not a number. Correct it or, if it means that the value is missing, "
        f"give it as {option('missing')}."
    )
