"""Choosing levels: dropping some by label, keeping a range of an axis, or dropping rare ones."""

import difflib
import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._align import label_keys
from jaxfit._labelled._sparse import SparseTensor
from jaxfit._labelled._tensor import Mode, Tensor, mode_index
from jaxfit._listing import first_few
from jaxfit.data._options import listed

_Any = TypeVar("_Any", Tensor, SparseTensor)


@dataclass(frozen=True)
class Selection:
    """The levels that were `kept` of each mode, of data that had these `modes` and this `shape`."""

    modes: tuple[Mode, ...]
    shape: tuple[int, ...]
    kept: tuple[tuple[int, ...], ...]

    @property
    def narrowed(self) -> list[int]:
        """The modes that lost a level."""
        return [n for n, size in enumerate(self.shape) if len(self.kept[n]) < size]

    @property
    def kept_modes(self) -> tuple[Mode, ...]:
        narrowed = self.narrowed
        return tuple(m.take(self.kept[n]) if n in narrowed else m for n, m in enumerate(self.modes))

    def dropped(self, n: int) -> list[str]:
        """The labels of the levels that mode `n` lost."""
        levels = sorted(set(range(self.shape[n])) - set(self.kept[n]))
        return [self.modes[n].label(level) for level in levels]

    def take(self, array: np.ndarray, but: int | None = None) -> np.ndarray:
        """The kept part of an array that broadcasts against the data, with mode `but` whole."""
        for n in self.narrowed:
            array = array if n == but or array.shape[n] == 1 else array.take(self.kept[n], axis=n)
        return array

    def narrow(self, new: _Any, but: int | None = None, own: Container[int] = ()) -> _Any:
        """`new` without the levels that were not kept, and with mode `but` whole.

        In the modes `own`, it also keeps any levels that the original data did not have.
        """
        if len(new.modes) != len(self.modes):
            return new
        for n in (n for n in self.narrowed if n != but):
            have, had = label_keys(new.modes[n], self.modes[n])
            if have and had and have != had:
                wanted = {had[level] for level in self.kept[n]}
                wanted |= set(have) - set(had) if n in own else set()
                new = new._take(n, [level for level, key in enumerate(have) if key in wanted])
            elif new.shape[n] == self.shape[n]:
                new = _with_mode(new._take(n, self.kept[n]), n, self.kept_modes[n])
            elif not had:  # already narrowed, and with no labels to be checked against
                new = _with_mode(new, n, Mode(new.modes[n].name))
        return new


def chosen(
    modes: Sequence[Mode], shape: Sequence[int], exclude: Any, crop: Any
) -> Selection | None:
    """What `exclude` and `crop` keep, or `None` if that is everything."""
    keep = [np.ones(size, bool) for size in shape]
    for n, labels in _by_mode("exclude", exclude, modes, '{"sample": ["a", "b"]}'):
        several = isinstance(labels, Iterable) and not isinstance(labels, str)
        for label in labels if several else [labels]:
            keep[n][_levels_called(label, modes[n], shape[n])] = False
    for n, ends in _by_mode("crop", crop, modes, '{"emission": (300, 500)}'):
        keep[n] &= _within(ends, modes[n], shape[n])
    return _selection(modes, keep, "exclude and crop leave")


def prevalent(
    modes: Sequence[Mode], shape: Sequence[int], prevalence: Any, shares: Callable[[int], Any]
) -> Selection | None:
    """What `prevalence` keeps. `shares(n)` gives the share of each slice that is not zero."""
    keep = [np.ones(size, bool) for size in shape]
    for n, least in _by_mode("prevalence", prevalence, modes, '{"taxon": 0.1}'):
        if not _is_number(least) or not 0 < least <= 1:
            raise InputError(
                f"prevalence must be a share above 0 and up to 1, such as 0.1, not {least!r}."
            )
        keep[n] &= shares(n) >= least
    return _selection(modes, keep, "prevalence leaves")


def nonzero_shares(tensor: Tensor | SparseTensor, n: int) -> np.ndarray:
    """The share of the observed entries that are not zero, in each slice of mode `n`."""
    values, size = tensor.values, tensor.shape[n]
    if isinstance(tensor, SparseTensor):
        return np.bincount(tensor.indices[:, n], minlength=size) / (math.prod(tensor.shape) // size)
    others = tuple(m for m in range(values.ndim) if m != n)
    return (np.abs(values) > 0).sum(others) / np.maximum((~np.isnan(values)).sum(others), 1)


def losses(selection: Selection | None, reason: str) -> list[str]:
    """A notice for each mode that lost levels."""
    if selection is None:
        return []
    return [
        f"{reason}: {len(dropped)} of the {selection.shape[n]} levels of "
        f"{selection.modes[n].name} ({_some(dropped)})."
        for n in selection.narrowed
        if (dropped := selection.dropped(n))
    ]


def _some(labels: Sequence[object]) -> str:
    shown = first_few(labels)
    return listed([*shown, *labels[len(shown) :]], most=len(shown))


def _with_mode(tensor: _Any, n: int, mode: Mode) -> _Any:
    return replace(tensor, modes=(*tensor.modes[:n], mode, *tensor.modes[n + 1 :]))


def _selection(modes: Sequence[Mode], keep: list[np.ndarray], cause: str) -> Selection | None:
    for mode, marks in zip(modes, keep, strict=True):
        if not marks.any():
            raise InputError(f"{cause} no level of {mode.name}. Keep at least one.")
    if all(marks.all() for marks in keep):
        return None
    kept = tuple(tuple(np.flatnonzero(marks).tolist()) for marks in keep)
    return Selection(tuple(modes), tuple(map(len, keep)), kept)


def _by_mode(
    argument: str, given: Any, modes: Sequence[Mode], example: str
) -> Iterator[tuple[int, Any]]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{argument} goes by mode, as in {argument}={example}, not {given!r}.")
    return ((mode_index(argument, mode, modes), value) for mode, value in (given or {}).items())


def _levels_called(label: Any, mode: Mode, size: int) -> list[int]:
    """The levels with this label. Text from a command line also finds the number that it spells."""
    known = mode if mode.labels else Mode(mode.name, tuple(map(float, range(size))))
    spellings = [Mode("", (float(label),) if _is_number(label) else (str(label),))]
    with suppress(ValueError):
        spellings += [Mode("", (float(label),))] if known.is_numeric and type(label) is str else []
    spellings += [Mode("", (str(label),))]
    for spelling in spellings:
        keys, (key,) = label_keys(known, spelling)
        if levels := [level for level in range(size) if keys[level] == key]:
            return levels
    if not mode.labels:
        raise InputError(
            f"exclude: {mode.name} has no labels, so its levels go by index, from 0 to "
            f"{size - 1}. There is no level {label!r}."
        )
    labels = [mode.label(level) for level in range(size)]
    near = [text for text in labels if text.casefold() == str(label).casefold()]
    near = near or difflib.get_close_matches(str(label), labels)
    hint = f"The nearest are {listed(near)}" if near else f"Its labels are {listed(labels)}"
    raise InputError(f"exclude: {mode.name} has no level {label!r}. {hint}.")


def _within(ends: Any, mode: Mode, size: int) -> np.ndarray:
    if mode.labels and not mode.is_numeric:
        raise InputError(
            f"crop: the labels of {mode.name} are text, such as {mode.labels[0]!r}, and not "
            "positions on an axis. Drop its levels with exclude."
        )
    pair = tuple(ends) if isinstance(ends, Iterable) else ()
    if len(pair) != 2 or not all(end is None or _is_number(end) for end in pair):
        raise InputError(f"crop needs a low and a high number for {mode.name}, not {ends!r}.")
    low, high = (-np.inf if pair[0] is None else pair[0], np.inf if pair[1] is None else pair[1])
    axis = np.array(mode.labels or range(size), float)
    inside = (low <= axis) & (axis <= high)
    if not inside.any():
        raise InputError(
            f"crop: no level of {mode.name} lies from {low:g} up to {high:g}. It runs from "
            f"{axis.min():g} to {axis.max():g}; give the low end first."
        )
    return inside


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and value == value
