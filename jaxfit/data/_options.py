"""The choices that settle what a file leaves open, and how messages refer to them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from jaxfit._errors import InputError

LAYOUTS = ("long", "wide", "matrix", "paired-columns", "numbered-scans", "stacked-scans")
TABLE_OPTIONS = ("variable", "modes", "decimal", "layout", "absent", "missing", "sparse")


@dataclass(frozen=True)
class Options:
    """The keywords of `read`. Its codes for missing values are parted into words and numbers."""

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

    def __post_init__(self) -> None:
        choices = {"decimal": (".", ","), "layout": LAYOUTS, "absent": ("missing", "zero")}
        for name, known in choices.items():
            if (value := getattr(self, name)) not in (None, *known):
                raise InputError(f"{name} must be one of {listed(known)}, not {value!r}.")
        if isinstance(self.modes, str):
            raise InputError(f"modes must be a list of column names, not {self.modes!r}.")

    @property
    def omits_zeros(self) -> bool:
        return self.absent == "zero"

    @property
    def asks_for_table(self) -> bool:
        return bool(self.layout or self.variable or self.modes or self.absent or self.sparse)

    def allow(self, form: str, *usable: str) -> None:
        """Refuse a choice that would be ignored, since the user expects it to do something."""
        for name, value in vars(self).items():
            if value and name not in (*usable, "missing_numbers", "sort", "ragged"):
                what = f"Text as {option(name)}" if name == "missing" else option(name)
                raise InputError(f"{what} does not apply to {form}. Leave it out.")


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
