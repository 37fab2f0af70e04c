"""New samples in some of the views of a fit, lined up with its modes."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._align import axis_order, label_keys
from jaxfit._labelled._coupled import (
    SAMPLES,
    Coupled,
    Placed,
    as_views,
    spread,
    union_of,
    with_names,
)
from jaxfit._labelled._tensor import Mode, Tensor, as_labels


def lined_up_views(
    new: Any,
    axes: Mapping[str, tuple[int, ...]],
    modes: Sequence[Mode],
    shape: Sequence[int],
    reads: tuple[tuple[int, ...], ...],
    open_modes: Container[int] = (),
) -> Coupled:
    """`axes` has each fitted view's modes. Views and levels that `new` lacks count as missing.

    The `open_modes` gain any levels that only `new` has.
    """
    given, samples = as_views(new), modes[SAMPLES].name
    if not given or not set(given) <= set(axes):
        raise InputError(
            f"The new views are {list(given)}, and those that were fitted are {list(axes)}. Give "
            "one or more of those, under the same names (NAME=FILE on the command line)."
        )
    turned = {
        name: _turned(name, with_names(name, view, samples), [modes[n] for n in axes[name]])
        for name, view in given.items()
    }
    modes, shape = list(modes), list(shape)
    for name, view in turned.items():
        for n, mode in zip(axes[name], view.modes, strict=True):
            if n in open_modes and mode.labels and modes[n].labels:
                modes[n] = _widened(modes[n], mode)
                shape[n] = len(modes[n].labels or ())
    union = union_of(samples, turned, samples, joined=False)
    shape, views = (union.length, *shape[1:]), {}
    for name, own in axes.items():
        lengths = [shape[n] for n in own]
        if name not in turned:
            views[name] = Placed(np.full(lengths, np.nan), own)
            continue
        view = turned[name]
        levels = [
            union.levels[name] if n == SAMPLES else _levels(name, mode, count, modes[n], shape[n])
            for n, mode, count in zip(own, view.modes, view.shape, strict=True)
        ]
        views[name] = Placed(spread(view.values, levels, lengths), own)
    return Coupled(views, (union.mode, *modes[1:]), shape, reads)


def _turned(name: str, view: Tensor, wanted: Sequence[Mode]) -> Tensor:
    """With the fitted view's order of axes, and its names for them."""
    if len(view.modes) != len(wanted):
        raise InputError(
            f"The new {name!r} has {len(view.modes)} modes, and needs {len(wanted)}: "
            f"{', '.join(mode.name for mode in wanted)}. Give one sample a mode of length 1."
        )
    view = view._transposed(axis_order(view.modes, wanted))
    pairs = zip(view.modes, wanted, strict=True)
    return replace(view, modes=tuple(replace(own, name=mode.name) for own, mode in pairs))


def _widened(fitted: Mode, given: Mode) -> Mode:
    have, want = label_keys(given, fitted)
    known = set(want)
    added = [label for label, key in zip(given.labels or (), have, strict=True) if key not in known]
    return Mode(fitted.name, as_labels(np.array([*(fitted.labels or ()), *added])))


def _levels(name: str, given: Mode, count: int, fitted: Mode, length: int) -> np.ndarray:
    """For each of the `count` levels that are `given`, the fitted one."""
    have, want = label_keys(given, fitted)
    if not (have and want) or have == want:
        if count != length:
            raise InputError(
                f"The new {name!r} has {count} levels of {fitted.name}, and needs {length}. Label "
                "them, or give NaN where they were not measured."
            )
        return np.arange(length)
    place = {key: level for level, key in enumerate(want)}
    if len(place) < len(want) or len(set(have)) < len(have):
        raise InputError(f"The labels of {fitted.name} repeat. Give them in the fitted order.")
    if strangers := [level for level, key in enumerate(have) if key not in place]:
        raise InputError(
            f"The new {name!r} has the label {given.label(strangers[0])!r} in {fitted.name}, which "
            "the fit did not. Leave that level out, or spell it as the fitted data do."
        )
    return np.array([place[key] for key in have])
