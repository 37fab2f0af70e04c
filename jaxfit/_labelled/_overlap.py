"""What a model from elsewhere and some data have in common: modes by name, and levels by label."""

import math
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice, pairwise, permutations, product
from os.path import commonprefix
from typing import NamedTuple

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._align import label_keys
from jaxfit._labelled._roles import named
from jaxfit._labelled._tensor import Mode, without_unit

_MOST_ORDERS = 120  # All those of five modes.
_NAMED, _IMPOSSIBLE = 1e3, -1e6  # Beside a share of labels, which is at most 1.


class Axis(NamedTuple):
    """A `mode`, and its `length`, which a mode without labels does not know."""

    mode: Mode
    length: int


class Overlap(NamedTuple):
    """The levels that both have, in the data's order, as `of_data` and `of_model` number them.

    `share` is the part of all the labels that matched, and `remark` says how, if not exactly.
    """

    of_data: list[int]
    of_model: list[int]
    share: float = 0.0
    remark: str = ""


def mode_orders(data: Sequence[Axis], model: Sequence[Axis]) -> list[tuple[int, ...]]:
    """For each of the data's modes, the model's: in every order that names and labels favour.

    The first moves the fewest modes. If no order will do, it is the one to explain the refusal by.
    """
    from scipy.optimize import linear_sum_assignment

    count = len(data)
    evidence = np.array([[_evidence(own, other) for other in model] for own in data])
    for n, m in _namesakes([axis.mode for axis in data], [axis.mode for axis in model]):
        evidence[n, :] = evidence[:, m] = count * _IMPOSSIBLE
        evidence[n, m] = _NAMED
    best = tuple(linear_sum_assignment(evidence + 1e-7 * np.eye(count), maximize=True)[1].tolist())

    def total(order: Sequence[int]) -> float:
        return evidence[range(count), order].sum()

    others = (order for order in islice(permutations(range(count)), _MOST_ORDERS) if order != best)
    return [best, *(o for o in others if math.isclose(total(o), total(best), abs_tol=1e-9))]


def overlap(data: Axis, model: Axis) -> Overlap:
    """Raises `InputError` if the two cannot be the same mode."""
    own, other = data.mode, model.mode
    everything = list(range(data.length))
    if own.labels and other.labels:
        have, want = label_keys(other, own)
        if have == want:
            return Overlap(everything, everything, 1.0)
        is_renumbered = _are_indices(own) or _are_indices(other)
        if not (is_renumbered and data.length == model.length and set(have) != set(want)):
            return _by_label(own, other)
    if data.length != model.length:
        lacking = "data have" if other.labels else "model has" if own.labels else "two have"
        raise InputError(
            f"The model has {model.length} levels of {own.name}, and the data have {data.length}. "
            f"The {lacking} no labels there to line them up by. Leave out what the model left out, "
            "with exclude or crop (--exclude, --crop), or label both."
        )
    remark = f"The labels of {own.name} are numbered differently, so its levels go by position."
    return Overlap(everything, everything, remark=remark if own.labels and other.labels else "")


def _by_label(own: Mode, other: Mode) -> Overlap:
    best = Overlap([], [])
    for spelled, have, want in _spellings(own, other):
        place = {key: level for level, key in enumerate(have)}
        if len(place) < len(have) or len(set(want)) < len(want):
            raise InputError(
                f"Labels of {own.name} repeat, and the model's are not the data's in the same "
                "order, so the two cannot be lined up. Give each level a label of its own."
            )
        shared = [level for level, key in enumerate(want) if key in place]
        if len(shared) <= len(best.of_data):
            continue
        theirs = [place[want[level]] for level in shared]
        remark = (
            f"In {own.name}, the model's {other.label(theirs[0])!r} was taken for the data's "
            f"{own.label(shared[0])!r}, and the others likewise."
        )
        share = len(shared) / (len(have) + len(want) - len(shared))
        best = Overlap(shared, theirs, share, remark if spelled else "")
    if 2 * len(best.of_data) <= min(len(own.labels or ()), len(other.labels or ())):
        raise InputError(
            f"The labels of {own.name} differ: the model has {_some(other)}, and the data have "
            f"{_some(own)}, with {len(best.of_data) or 'none'} in common. Give the data that the "
            "model was fitted to, with its labels (--labels)."
        )
    return best


def _spellings(own: Mode, other: Mode) -> Iterator[tuple[bool, list[Hashable], list[Hashable]]]:
    """Whether anything was cut, and the keys of `other` and `own`: as they are, then with cuts."""
    yield False, *label_keys(other, own)  # type: ignore
    for bare in _without_affixes(other):
        yield True, *label_keys(bare, own)  # type: ignore
    for bare in _without_affixes(own):
        yield True, *label_keys(other, bare)  # type: ignore


def _without_affixes(mode: Mode) -> Iterator[Mode]:
    """R puts a letter before names that begin with a digit, and file lists keep their suffix."""
    if mode.is_numeric:
        return
    labels = [str(label) for label in mode.labels or ()]
    heads, tails = commonprefix(labels), commonprefix([label[::-1] for label in labels])
    for start, end in product(_cuts(heads), _cuts(tails)):
        bare = tuple(label[start : len(label) - end] for label in labels)
        if (start or end) and len(set(bare)) == len(bare):
            yield Mode(mode.name, bare)


def _cuts(affix: str) -> list[int]:
    """No number is cut, or 11 and 12 would pass for 1 and 2."""
    return [0, *(k + 1 for k, letter in enumerate(affix) if not letter.isdigit())]


def _are_indices(mode: Mode) -> bool:
    """Whether the labels are what `Mode.take` gives to levels that had none."""
    labels = [str(label) for label in mode.labels or ()]
    is_counted = all(label.isdecimal() and str(int(label)) == label for label in labels)
    return is_counted and all(int(a) < int(b) for a, b in pairwise(labels))


def _evidence(own: Axis, other: Axis) -> float:
    try:
        return overlap(own, other).share
    except InputError:
        return _IMPOSSIBLE


def _namesakes(data: Sequence[Mode], model: Sequence[Mode]) -> Iterator[tuple[int, int]]:
    want, have = _plain_names(data), _plain_names(model)
    for n, name in enumerate(want):
        if name and want.count(name) == have.count(name) == 1:
            yield n, have.index(name)


def _plain_names(modes: Sequence[Mode]) -> list[str]:
    """Empty for a mode that was only numbered."""
    names = [without_unit(mode.name).casefold() for mode in modes]
    for role in ("emission", "excitation"):
        if (n := named(role, modes)) is not None:
            names[n] = role
    return ["" if name.removeprefix("mode ").isdecimal() else name for name in names]


def _some(mode: Mode) -> str:
    count = len(mode.labels or ())
    return ", ".join(repr(mode.label(level)) for level in range(min(count, 3))) + ", …" * (
        count > 3
    )
