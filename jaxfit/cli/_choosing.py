"""The flags that choose or label levels. Each is MODE=..., and may be given several times."""

import argparse
import csv
import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from jaxfit._errors import InputError

if TYPE_CHECKING:
    from jaxfit.data import Mode

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_MOST_LABELS = 10**6


def add_arguments(add: Callable[..., Any]) -> None:
    add("--exclude", **by_mode("LABELS", str), help="drop these levels, as in sample=QAD,RAC")
    add("--crop", **by_mode("LOW:HIGH", _range), help="keep this range, as in emission=300:500")
    add("--prevalence", **by_mode("SHARE", float), help="drop levels that are non-zero less often")


def add_labels(add: Callable[..., Any]) -> None:
    about = "label a mode, with a list or with FIRST:LAST:STEP, as in excitation=250:450:5"
    add("--labels", **by_mode("LABELS", _labels), help=about)
    add("--names", **by_mode("NAME", _name), help="rename a mode, as in 'row=emission (nm)'")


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
    from jaxfit._labelled._tensor import mode_index

    return mode_index(flag, int(name) if name.isdecimal() else name, modes)


def by_mode(form: str, parse: Callable[[str], Any]) -> dict[str, Any]:
    def argument(text: str) -> tuple[str, Any]:
        name, _, value = (part.strip() for part in text.partition("="))
        try:
            if name and value:
                return name, parse(value)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"give MODE={form}, not {text!r}")

    return {"type": argument, "action": "append", "metavar": f"MODE={form}"}


def _split(text: str) -> list[str]:
    return [label.strip() for label in next(csv.reader([text], skipinitialspace=True))]


def _labels(text: str) -> list[str] | list[float]:
    if run := re.fullmatch(rf"({_NUMBER}):({_NUMBER}):({_NUMBER})", text):
        first, last, step = map(Fraction, run.groups())  # exact, so that 0:1:0.1 reaches 1
        steps = (last - first) / step if step else Fraction(-1)
        if steps.denominator != 1 or not 0 <= steps < _MOST_LABELS:
            raise ValueError(text)
        return [float(first + n * step) for n in range(int(steps) + 1)]
    labels = _split(text)
    is_numeric = all(re.fullmatch(_NUMBER, label) for label in labels)
    return list(map(float, labels)) if is_numeric else labels


def _range(text: str) -> tuple[float | None, ...]:
    """LOW:HIGH, where either end may be left open. A comma or a dash serves as the colon."""
    ends = re.fullmatch(rf"({_NUMBER})?\s*[:,]\s*({_NUMBER})?", text)
    ends = ends or re.fullmatch(rf"({_NUMBER})\s*[-–]\s*({_NUMBER})", text)
    if not ends:
        raise ValueError(text)
    return tuple(None if end is None else float(end) for end in ends.groups())


def _name(text: str) -> str:
    if re.search(r",[^,()]*=", text):
        raise argparse.ArgumentTypeError(f"{text!r} names several modes. Repeat --names for each")
    return text
