"""The flags that choose levels. Each is MODE=..., and may be given several times."""

import argparse
import csv
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from jaxfit._errors import InputError

if TYPE_CHECKING:
    from jaxfit.data import Mode

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"


def add_arguments(add: Callable[..., Any]) -> None:
    def by_mode(flag: str, form: str, parse: Callable[[str], Any], about: str) -> None:
        add(flag, type=_pair(form, parse), action="append", metavar=f"MODE={form}", help=about)

    by_mode("--exclude", "LABELS", str, "drop these levels, as in sample=QAD,RAC")
    by_mode("--crop", "LOW:HIGH", _range, "keep this range of an axis, as in emission=300:500")
    by_mode("--prevalence", "SHARE", float, "drop levels that are non-zero less often than this")


def keywords(args: argparse.Namespace, modes: Sequence["Mode"]) -> dict[str, Any]:
    """`exclude`, `crop` and `prevalence` for `data.preprocess`."""
    exclude: dict[int, list[str]] = {}
    for name, text in args.exclude or ():
        n = _index("--exclude", name, modes)
        # A label may itself hold commas. In a list, it is quoted as in a CSV file.
        labels = [text] if text in (modes[n].labels or ()) else _split(text)
        exclude.setdefault(n, []).extend(labels)
    once = {name: _once(f"--{name}", getattr(args, name), modes) for name in ("crop", "prevalence")}
    return {"exclude": exclude, **once}


def _once(flag: str, pairs: Any, modes: Sequence["Mode"]) -> dict[int, Any]:
    found = {_index(flag, name, modes): value for name, value in pairs or ()}
    if len(found) < len(pairs or ()):
        raise InputError(f"{flag} is given twice for one mode. Give it once.")
    return found


def _index(flag: str, name: str, modes: Sequence["Mode"]) -> int:
    from jaxfit._tensor import mode_index

    return mode_index(flag, int(name) if name.isdecimal() else name, modes)


def _pair(form: str, parse: Callable[[str], Any]) -> Callable[[str], tuple[str, Any]]:
    def argument(text: str) -> tuple[str, Any]:
        name, _, value = (part.strip() for part in text.partition("="))
        try:
            if name and value:
                return name, parse(value)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"give MODE={form}, not {text!r}")

    return argument


def _split(text: str) -> list[str]:
    return [label.strip() for label in next(csv.reader([text], skipinitialspace=True))]


def _range(text: str) -> tuple[float | None, ...]:
    """LOW:HIGH, where either end may be left open. A comma or a dash serves as the colon."""
    ends = re.fullmatch(rf"({_NUMBER})?\s*[:,]\s*({_NUMBER})?", text)
    ends = ends or re.fullmatch(rf"({_NUMBER})\s*[-–]\s*({_NUMBER})", text)
    if not ends:
        raise ValueError(text)
    return tuple(None if end is None else float(end) for end in ends.groups())
