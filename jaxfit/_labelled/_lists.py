"""A list of labelled matrices as one tensor. Labels line them up, and never position."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._align import axis_order, label_keys, permutation
from jaxfit._labelled._slices import frame_values, key_labels
from jaxfit._labelled._tensor import Mode, Tensor, as_labels, as_tensor, is_a


def stacked(x: Sequence[Any] | Mapping[Any, Any]) -> Tensor:
    """The members along a new first mode, in the order of the first that has labels.

    A member without labels goes by position. A mapping's keys label the members.
    """
    given = list(x.values() if isinstance(x, Mapping) else x)
    if not given:
        raise InputError("There are no matrices to stack. Give one for each sample.")
    samples = Mode("mode 0", key_labels(list(x)) if isinstance(x, Mapping) else None)
    names = [
        f"matrix {k if samples.labels is None else samples.label(k)}" for k in range(len(given))
    ]
    members = [_member(name, each) for name, each in zip(names, given, strict=True)]
    first = members[0]
    for name, member in zip(names, members, strict=True):
        if sorted(member.shape) != sorted(first.shape):
            raise _other_shape(name, member, names[0], first)
    members = [member._transposed(_axes(member, first)) for member in members]
    modes = [samples]
    for n in range(len(first.shape)):
        # Parts of one frame keep its row numbers, which say nothing of their own rows.
        if n == 0 and all(map(_has_row_numbers, given)) and _are_disjoint(members):
            modes.append(Mode("mode 1"))
            continue
        at = next((k for k, member in enumerate(members) if member.modes[n].labels), 0)
        wanted = members[at].modes[n]
        members = [
            _in_order(m, n, wanted, (name, names[at]))
            for name, m in zip(names, members, strict=True)
        ]
        is_count = wanted.labels == tuple(range(first.shape[n])) and wanted.name == f"mode {n}"
        name = f"mode {n + 1}" if wanted.name == f"mode {n}" else wanted.name
        modes.append(replace(wanted, name=name, labels=None if is_count else wanted.labels))
    for name, member in zip(names, members, strict=True):
        if member.shape != first.shape:
            raise _other_shape(name, member, names[0], first)
    notices = dict.fromkeys(notice for member in members for notice in member.notices)
    return Tensor(np.stack([member.values for member in members]), tuple(modes), tuple(notices))


def _member(name: str, given: Any) -> Tensor:
    try:
        if np.ndim(given) < 2:
            raise InputError(f"It has shape {np.shape(given)}. Give a matrix for each sample.")
        if not is_a(given, "pandas", "DataFrame"):
            return as_tensor(given, 2)
        modes = [
            Mode(f"mode {n}" if axis.name is None else str(axis.name), as_labels(np.asarray(axis)))
            for n, axis in enumerate(given.axes)
        ]
        return as_tensor(Tensor(frame_values(given), tuple(modes)), 2)
    except ValueError as error:
        raise InputError(f"In {name}: {error}") from error


def _axes(member: Tensor, first: Tensor) -> list[int]:
    """By name. The names that stand in for none would pin an axis to its position."""
    named = [Mode("") if m.name == f"mode {n}" else m for n, m in enumerate(member.modes)]
    return axis_order(named, first.modes)


def _has_row_numbers(given: Any) -> bool:
    is_frame = is_a(given, "pandas", "DataFrame")
    return is_frame and given.index.name is None and given.index.dtype.kind in "iu"


def _are_disjoint(members: Sequence[Tensor]) -> bool:
    labels = [label for member in members for label in member.modes[0].labels or ()]
    return len(members) > 1 and len(set(labels)) == len(labels)


def _in_order(member: Tensor, n: int, wanted: Mode, names: tuple[str, str]) -> Tensor:
    mode = member.modes[n]
    if mode.labels is None:
        return member
    have, want = label_keys(mode, wanted)
    if have == want:
        return member
    if order := permutation(have, want):
        return member._take(n, order)
    lacking = [wanted.label(level) for level, key in enumerate(want) if key not in have]
    fault = f"it lacks {lacking[0]!r}" if lacking else "a label is repeated or added"
    what = ("rows", "columns")[n] if len(member.shape) == 2 else f"levels of {wanted.name}"
    raise InputError(
        f"The {what} of {names[0]} do not match those of {names[1]}: {fault}. Give each the same "
        "labels, with NaN where one was not measured. To stack them by position, give plain arrays."
    )


def _other_shape(name: str, member: Tensor, first_name: str, first: Tensor) -> InputError:
    return InputError(
        f"The data are ragged: {name} has shape {member.shape}, and {first_name} has "
        f"{first.shape}. Pad the short ones with NaN. If only their rows differ, PARAFAC2 fits "
        "them: use --model parafac2 (cp.parafac2, or ragged=True in data.read)."
    )
