"""The choices that settle what a file leaves open, and how messages refer to them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from jaxfit._errors import InputError, whole_number

LAYOUTS = (
    *("long", "wide", "matrix"),
    *("paired-columns", "numbered-scans", "stacked-scans", "scan-settings", "range-header"),
)
TABLE_OPTIONS = ("variable", "modes", "decimal", "layout", "absent", "missing", "sparse", "repeats")
SHEET_OPTIONS = ("decimal", "layout", "missing", "header", "row_labels")
TEXT_OPTIONS = ("encoding", "separator")

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " "}
_FOR_ANY_SOURCE = (
    "missing_numbers",
    "sort",
    "ragged",
    "view",
    "labels",
    "names",
    "metadata",
    "settled",
)


@dataclass(frozen=True)
class Options:
    """The keywords of `read`. Its codes for missing values are parted into words and numbers.

    `settled` is the readers' answer: for each keyword, how they took the source. By the time
    that a reader sees `metadata`, they have been read into tables.
    """

    variable: str | None = None
    modes: Sequence[str] | None = None
    sheet: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    included_only: bool = False
    layout: str | None = None
    absent: str | None = None
    sparse: bool | None = None
    missing: tuple[str, ...] = ()
    missing_numbers: tuple[float, ...] = ()
    sort: bool = False
    ragged: bool = False
    view: bool = False
    separator: str | None = None
    header: int | None = None
    row_labels: bool | None = None
    repeats: str | None = None
    labels: Mapping[Any, Any] | None = None
    names: Mapping[Any, str] | None = None
    metadata: Sequence[Any] = ()
    settled: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, missing: Any = None, separator: Any = None, metadata: Any = None, **others: Any
    ) -> "Options":
        """From the keywords as a user gives them."""
        words, numbers = missing_codes(missing)
        if isinstance(separator, str):
            separator = SEPARATORS.get(separator.replace("\\t", "tab"), separator)
        if not isinstance(metadata, list | tuple):
            metadata = [] if metadata is None else [metadata]
        others |= {"separator": separator, "metadata": metadata}
        return cls(missing=words, missing_numbers=numbers, **others)

    def __post_init__(self) -> None:
        choices = {"decimal": (".", ","), "layout": LAYOUTS, "absent": ("missing", "zero")}
        choices |= {"repeats": ("mean", "sum")}
        for name, known in choices.items():
            if (value := getattr(self, name)) not in (None, *known):
                raise InputError(f"{name} must be one of {listed(known)}, not {value!r}.")
        if isinstance(self.modes, str):
            raise InputError(f"modes must be a list of column names, not {self.modes!r}.")
        if not isinstance(self.row_labels, bool | None):
            raise InputError(f"row_labels must be True or False, not {self.row_labels!r}.")
        if self.header is not None and self.header is not False:
            whole_number("header, unless it is False,", self.header, 0)
        is_character = isinstance(self.separator, str) and len(self.separator) == 1
        if self.separator is not None and (not is_character or self.separator in '"\r\n'):
            raise InputError(
                f"separator must be one character other than a quote, or one of "
                f"{listed(SEPARATORS)}, not {self.separator!r}."
            )

    @property
    def omits_zeros(self) -> bool:
        return self.absent == "zero"

    @property
    def asks_for_table(self) -> bool:
        has_columns = self.variable or (self.modes and not self.metadata)
        return bool(self.layout or has_columns or self.absent or self.sparse)

    @property
    def fewest_modes(self) -> int:
        """How many a source needs. A matrix will do as a view, or if its metadata become modes."""
        return 2 if self.modes or self.view else 3

    @property
    def states_edges(self) -> bool:
        """Whether the user has said what the first row or the first column is."""
        return self.states("header") or self.states("row_labels")

    def states(self, name: str) -> bool:
        """Whether the user gave this keyword. For two of them, 0 and `False` say something."""
        value = getattr(self, name)
        return value is not None if name in ("header", "row_labels") else bool(value)

    def allow(self, form: str, *usable: str) -> None:
        """Refuse a choice that would be ignored, since the user expects it to do something."""
        usable += _FOR_ANY_SOURCE
        if self.modes:  # they may be metadata, which are looked at once the source is read
            usable += ("modes", "repeats")
        if self.metadata:
            usable += ("decimal", "encoding", "missing")
        for name in vars(self):
            if name not in usable and self.states(name):
                what = f"Text as {option(name)}" if name == "missing" else option(name)
                raise InputError(f"{what} does not apply to {form}. Leave it out.")

    def settle(self, name: str, choice: str) -> None:
        """Record how the source was taken in a matter that the keyword `name` can change."""
        if choice not in (choices := self.settled.setdefault(name, [])):
            choices.append(choice)


def missing_codes(missing: Any) -> tuple[tuple[str, ...], tuple[float, ...]]:
    """The codes for missing values that are words, and those that are or spell numbers."""
    is_several = isinstance(missing, Iterable) and not isinstance(missing, str)
    codes: list[Any] = list(missing) if is_several else [] if missing is None else [missing]
    if not all(isinstance(code, str | Real) and not isinstance(code, bool) for code in codes):
        raise InputError(f"missing must be a number, a word or a list of them, not {missing!r}.")
    words, numbers = [], []
    for code in codes:
        try:
            numbers.append(float(code))
        except ValueError:
            words.append(code.strip())
    return tuple(words), tuple(numbers)


def option(name: str) -> str:
    """An option as it is spelled on the command line and in Python."""
    return f"--{name.replace('_', '-')} ({name}= in Python)"


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few `names`, quoted, for a message."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
