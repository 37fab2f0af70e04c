"""Lining up new data with fitted modes: axes by their names, and levels by their labels."""

import re
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import as_sparse, is_sparse
from jaxfit._labelled._tensor import Mode, Tensor, as_tensor, modes_of

_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.]+)?")


def aligned(x: Any, modes: Sequence[Mode], shape: Sequence[int], free: int | None = None) -> Tensor:
    """`x` with its axes and levels in the order of `modes`, which have the lengths in `shape`.

    What has no name or labels to go by keeps its position. Mode `free` holds new samples: it
    keeps its own levels and metadata, and a single sample may come without that axis.

    Raises:
        InputError: Another mode has a different length, or different labels.
    """
    tensor = lined_up(x, modes, shape, free)
    return as_tensor(tensor) if is_sparse(tensor) else tensor  # which refuses it


def lined_up(x: Any, modes: Sequence[Mode], shape: Sequence[int], free: int | None = None) -> Any:
    """As `aligned`, but `x` may also be sparse, and then stays so."""
    tensor = with_axes_of(x, modes, free)
    wanted = ["any" if n == free else size for n, size in enumerate(shape)]
    if ["any" if n == free else size for n, size in enumerate(tensor.shape)] != wanted:
        raise InputError(
            f"The new data have shape {np.shape(x)}, and must match the original: they need "
            f"({', '.join(map(str, wanted))}). Check which mode holds the samples, and put them "
            "on the same grid, with NaN where unmeasured."
        )
    found = list(modes)
    for n, (own, given) in enumerate(zip(modes, tensor.modes, strict=True)):
        if n == free:
            found[n] = replace(given, name=own.name)
        elif (order := level_order(given, own)) is not None:
            tensor = tensor._take(n, order)
    return replace(tensor, modes=tuple(found))


def with_own_levels(
    x: Any, modes: Sequence[Mode], shape: Sequence[int], free: int | None, own: Iterable[int]
) -> tuple[list[Mode], list[int]]:
    """The grid to line `x` up on, if it may keep its labels in the modes `own`."""
    tensor, modes, shape = with_axes_of(x, modes, free), list(modes), list(shape)
    for n in own if len(tensor.modes) == len(modes) else ():
        if tensor.modes[n].labels:
            modes[n], shape[n] = replace(tensor.modes[n], name=modes[n].name), tensor.shape[n]
    return modes, shape


def with_axes_of(x: Any, modes: Sequence[Mode], free: int | None = None) -> Any:
    """`x` with each axis that shares a name with one of `modes` in that mode's place."""
    if free is not None and not is_sparse(x) and _ndim(x) == len(modes) - 1:
        x = _as_one_sample(x, modes[free].name, free)
    tensor = as_sparse(x) if is_sparse(x) else as_tensor(x, min(3, len(modes)))
    if len(tensor.modes) != len(modes):
        return tensor
    return tensor._transposed(axis_order(tensor.modes, modes))


def axis_order(given: Sequence[Mode], wanted: Sequence[Mode]) -> list[int]:
    """For each wanted mode, the given one of its name. The others fill the gaps in order."""
    have, want = [mode.name for mode in given], [mode.name for mode in wanted]
    shared = {name for name in want if have.count(name) == want.count(name) == 1}
    others = (n for n, name in enumerate(have) if name not in shared)
    return [have.index(name) if name in shared else next(others) for name in want]


def level_order(given: Mode, wanted: Mode) -> list[int] | None:
    """For each wanted level, the given one with its label. `None` if nothing needs to move."""
    if not given.labels or not wanted.labels:
        return None
    have, want = label_keys(given, wanted)
    if have == want:
        return None
    if order := permutation(have, want):
        return order
    strangers = set(have) - set(want)
    differing = [n for n, (a, b) in enumerate(zip(have, want, strict=False)) if a != b]
    if not differing:
        raise InputError(f"{wanted.name} has {len(have)} levels here, and needs {len(want)}.")
    level = next((n for n in differing if have[n] in strangers), differing[0])
    raise InputError(
        f"The labels of {wanted.name} differ. Level {level} of {wanted.name} is "
        f"{given.label(level)!r} in the new data and {wanted.label(level)!r} in the original. "
        "Give the same labels; if they repeat, give them in the same order."
    )


def permutation(have: Sequence[Hashable], want: Sequence[Hashable]) -> list[int] | None:
    """Where each of `want` is in `have`, if the two are the same distinct labels."""
    place = {key: level for level, key in enumerate(have)}
    is_same = len(place) == len(have) == len(want) and set(want) == set(have)
    return [place[key] for key in want] if is_same else None


def label_keys(*modes: Mode) -> list[list[Hashable]]:
    """Each mode's labels in a form that is equal where two spell the same level.

    A date may come with or without its midnight, and a number may have passed through float32.
    """
    exact = [[_key(mode.label(n)) for n in range(len(mode.labels or ()))] for mode in modes]
    if not all(mode.is_numeric for mode in modes):
        return exact
    with np.errstate(over="ignore"):
        rounded = [np.array(mode.labels, np.float32).tolist() for mode in modes]
    # Large codes that float32 cannot tell apart are different levels.
    is_safe = all(abs(number) < 2**24 for numbers in rounded for number in numbers)
    is_distinct = all(len(set(r)) == len(set(e)) for r, e in zip(rounded, exact, strict=True))
    return rounded if is_safe and is_distinct else exact


def is_date(label: str) -> bool:
    """Whether it is a day, or a moment of one, as ISO 8601 writes it."""
    with suppress(ValueError):  # such as the 30th of February
        return bool(_DATE.fullmatch(label)) and not np.isnat(np.datetime64(label))
    return False


def _key(label: str) -> Hashable:
    if is_date(label):
        return str(np.datetime_as_string(np.datetime64(label), unit="auto"))
    return label.strip()


def _ndim(x: Any) -> int | None:
    with suppress(ValueError):  # `as_tensor` explains ragged data
        return len(x.shape) if hasattr(x, "shape") else np.ndim(x)
    return None


def _as_one_sample(x: Any, name: str, axis: int) -> Any:
    if hasattr(x, "expand_dims") and name not in x.dims:
        return x.expand_dims(name, axis)  # a scalar coordinate becomes the sample's label
    modes = modes_of(x, 0) if isinstance(x, Tensor) or hasattr(x, "dims") else None
    values = np.expand_dims(np.ma.asanyarray(x) if modes is None else np.asarray(x), axis)
    return values if modes is None else Tensor(values, (*modes[:axis], Mode(""), *modes[axis:]))
