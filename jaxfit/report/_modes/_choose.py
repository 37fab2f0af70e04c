"""Which drawing suits a mode, from its role, its name, its labels and its metadata."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxfit._labelled._tensor import Mode
from jaxfit.report._modes._bars import Bars, Leading
from jaxfit.report._modes._drawing import Drawing, NamedAxis
from jaxfit.report._modes._lines import Dates, Line, Stages, Sticks
from jaxfit.report._modes._points import Groups, Points
from jaxfit.report._style import COLOURS
from jaxfit.report._text import wrapped

_MOST_NAMED = 20  # levels that each have their name under a plot
_LONGEST_UNDER = 28  # letters on each of its two lines
_MOST_GROUPS = len(COLOURS)
_FEWEST_FOR_A_CURVE = 8  # levels; any fewer can look smooth by chance
_OTHERS = "others or unknown"
_MASS = re.compile(r"m/z|(?<![a-z])mz(?![a-z])|^mass(es)?$|\((amu|da|th)\)", re.IGNORECASE)
_TIME = re.compile(r"(?<![a-z])(time(point)?|hour|day|week|month|year|visit)s?(?![a-z])", re.I)
_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d(:\d\d){0,2})?)?")


def drawing_of(mode: Mode, loadings: Float[np.ndarray, "levels rank"], by: str | None) -> Drawing:
    """For a mode that is not the samples. `by` is the metadata that the user asked to see."""
    count = len(loadings)
    if mode.is_numeric:
        kind = Sticks if _MASS.search(mode.name) else Line
        return kind(mode.name, np.array(mode.labels, float))
    if mode.labels is None and not mode.metadata:
        return _unlabelled(mode, loadings)
    labels = [mode.label(level) for level in range(count)]
    if (dates := _dates(labels)) is not None:
        return Dates(mode.name, dates)
    if _TIME.search(mode.name) and _fit_under(labels):
        axis = _axis(labels)
        return Stages(mode.name, axis.at, axis)
    return _named(_described(mode, labels, by))


def drawing_of_samples(mode: Mode, count: int, by: str | None) -> Drawing:
    """By the metadata `by`, or else the first that makes groups. Labels that repeat make some."""
    if by in mode.metadata:
        return drawing_by(mode, str(by), is_samples=True)
    for values in filter(None, (*mode.metadata.values(), mode.labels)):
        if 1 < len(distinct(values)) <= min(_MOST_GROUPS, count / 2):
            return _groups(values)
    if mode.is_numeric:
        return Points(mode.name, np.array(mode.labels, float))
    labels = [mode.label(level) for level in range(count)]
    if mode.labels is not None and _fit_under(labels):
        return Groups(_axis(labels), list(np.arange(count)[:, None]))
    return Points(_indexed(mode), np.arange(count))


def drawing_by(mode: Mode, name: str, is_samples: bool) -> Drawing:
    """The levels against their metadata `name`."""
    values = mode.metadata[name]
    if len(distinct(values)) <= _MOST_GROUPS:
        return _groups(values)
    if not isinstance(values[0], str):
        return Points(name, np.array(values, float))
    if is_samples:
        return _groups(values)
    return _named(_described(mode, [mode.label(level) for level in range(len(values))], name))


def distinct(values: Sequence[Any]) -> list[Any]:
    """Those that are known. Text keeps the order of the data if they are arranged by it."""
    known = [value for value in values if value != "" and value == value]  # NaN equals nothing.
    runs = [value for value, _ in itertools.groupby(known)]
    if not isinstance(values[0], str):
        return sorted(set(known))
    return runs if len(runs) == len(set(runs)) else sorted(set(runs), key=_natural)


def _natural(text: str) -> list[Any]:
    """The key by which "day 2" comes before "day 10"."""
    parts = re.split(r"([0-9]{1,18})", text)
    return [int(part) if k % 2 else part for k, part in enumerate(parts)]


def _unlabelled(mode: Mode, loadings: np.ndarray) -> Drawing:
    """Nothing says that the levels have an order, so only smooth loadings are joined."""
    at = np.arange(len(loadings))
    if _MASS.search(mode.name):
        return Sticks(_indexed(mode), at, "#")
    if _TIME.search(mode.name) or _is_smooth(loadings):
        return Line(_indexed(mode), at)
    return (
        Bars(_axis(list(map(str, at))))
        if len(at) <= _MOST_NAMED
        else Sticks(_indexed(mode), at, "#")
    )


def _is_smooth(loadings: np.ndarray) -> bool:
    """By von Neumann's ratio, which is 2 for levels in no order and near 0 along a curve."""
    steps = np.sum(np.diff(loadings, axis=0) ** 2)
    spread = np.sum((loadings - loadings.mean(axis=0)) ** 2)
    return len(loadings) >= _FEWEST_FOR_A_CURVE and steps < 0.75 * spread


def _indexed(mode: Mode) -> str:
    return f"{mode.name} (index)"


def _dates(labels: Sequence[str]) -> np.ndarray | None:
    if not all(map(_DATE.fullmatch, labels)):
        return None
    try:
        return np.array(labels, "datetime64[s]")
    except ValueError:  # A code such as 2020-45 only looks like a date.
        return None


def _named(names: Sequence[str]) -> Drawing:
    return Bars(_axis(names)) if _fit_under(names) else Leading(names)


def _described(mode: Mode, labels: Sequence[str], by: str | None) -> list[str]:
    """Labels are often codes, so add the metadata that names them, such as a taxon's genus."""
    texts = [name for name, values in mode.metadata.items() if isinstance(values[0], str)]
    naming = [name for name in texts if len(distinct(mode.metadata[name])) > _MOST_GROUPS]
    if not naming:
        return list(labels)
    values = mode.metadata[by if by in naming else naming[0]]
    pairs = zip(values, labels, strict=True)
    return [label if value in ("", label) else f"{value} ({label})" for value, label in pairs]


def _fit_under(names: Sequence[str]) -> bool:
    return len(names) <= _MOST_NAMED and max(map(len, names)) <= 2 * _LONGEST_UNDER


def _axis(names: Sequence[str]) -> NamedAxis:
    return NamedAxis([wrapped(name, _LONGEST_UNDER, 2) for name in names])


def _groups(values: Sequence[Any]) -> Groups:
    """Of more groups than can be named, the largest."""
    column = np.array(values)
    members = {value: np.flatnonzero(column == value) for value in distinct(values)}
    largest = sorted(members, key=lambda value: -len(members[value]))[:_MOST_NAMED]
    shown = [value for value in members if value in largest]
    names = [Mode("", (value,)).label(0) for value in shown]
    levels = [members[value] for value in shown]
    if (rest := np.flatnonzero(~np.isin(column, shown))).size:
        names.append(_OTHERS)
        levels.append(rest)
    return Groups(_axis(names), levels)
