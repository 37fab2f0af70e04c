"""The choices that settle what a file leaves open, and how messages refer to them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from jaxfit._errors import InputError


@dataclass(frozen=True)
class Options:
    """The keywords of `read`."""

    variable: str | None = None
    modes: Sequence[str] | None = None
    sheet: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    included_only: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if isinstance(self.modes, str):
            raise InputError(f"modes must be a list of column names, not {self.modes!r}.")

    def allow(self, form: str, *usable: str) -> None:
        """Refuse a choice that would be ignored, since the user expects it to do something."""
        for name, value in vars(self).items():
            if value and name not in usable:
                raise InputError(f"{option(name)} does not apply to {form}. Leave it out.")


def option(name: str) -> str:
    """An option as it is spelled on the command line and in Python."""
    return f"--{name.replace('_', '-')} ({name}= in Python)"


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few `names`, quoted, for a message."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
