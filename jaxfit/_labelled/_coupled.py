"""Tensors and matrices that share their samples, lined up on one set of modes."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._align import label_keys
from jaxfit._labelled._tensor import (
    Labels,
    Mode,
    Tensor,
    as_labels,
    as_tensor,
    is_a,
)
from jaxfit._memory import require_address_space

SAMPLES = 0
_SHOWN = 3  # labels in a message


class Placed(NamedTuple):
    """One view's `values` on the levels of all the views, and the mode of each of its `axes`."""

    values: np.ndarray
    axes: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Coupled:
    """The `views` by name. Their `modes` are the samples, any others that are shared, and the rest.

    A view that shares all its modes has one more, of one level, to hold its terms' weights. That
    is not among its axes.
    """

    views: Mapping[str, Placed]
    modes: tuple[Mode, ...]
    shape: tuple[int, ...]
    reads: tuple[tuple[int, ...], ...]
    notices: tuple[str, ...] = ()

    def tensor(self, name: str) -> Tensor:
        values, axes = self.views[name]
        return Tensor(values, tuple(self.modes[n] for n in axes))

    def in_order(self, name: str) -> np.ndarray:
        """A view's values, with an axis for each mode that it reads, in the order of the modes."""
        values, axes = self.views[name]
        read = self.reads[list(self.views).index(name)]
        return values.transpose(np.argsort(axes)).reshape([self.shape[n] for n in read])

    def holding(self, values: Mapping[str, np.ndarray]) -> "Coupled":
        """With other entries in each view."""
        views = {name: Placed(values[name], view.axes) for name, view in self.views.items()}
        name, first = next(iter(views.items()))
        samples = values[name].shape[first.axes.index(SAMPLES)]
        return replace(self, views=views, shape=(samples, *self.shape[1:]))


def as_coupled(x: Any, samples: str | None = None) -> Coupled:
    """Check a mapping from names to views, and line them up.

    Modes that have one name are one mode, on the union of their labels. A first mode that has no
    name is that of the `samples`, which by default are the first mode that all views have.
    """
    if isinstance(x, Coupled):
        return x
    given = as_views(x)
    if len(given) < 2:
        raise InputError(
            f"Coupled data need two or more views, and there are {len(given)}. For one tensor, use "
            "cp.fit."
        )
    samples = _samples_name(given, samples)
    named = {name: with_names(name, view, samples) for name, view in given.items()}
    readers: dict[str, list[str]] = {samples: []}
    for name, view in named.items():
        for mode in view.modes:
            readers.setdefault(mode.name, []).append(name)
    order = sorted(readers, key=lambda mode: len(readers[mode]) == 1)
    unions = [
        union_of(mode, {name: named[name] for name in readers[mode]}, samples) for mode in order
    ]

    modes, shape = [union.mode for union in unions], [union.length for union in unions]
    views, reads = {}, []
    for name, view in named.items():
        axes = tuple(order.index(mode.name) for mode in view.modes)
        levels = [unions[n].levels[name] for n in axes]
        views[name] = Placed(spread(view.values, levels, [shape[n] for n in axes]), axes)
        reads.append(tuple(sorted(axes)))
        if all(len(readers[mode.name]) > 1 for mode in view.modes):
            reads[-1] += (len(modes),)
            modes.append(Mode(f"weight in {name}"))
            shape.append(1)
    notices = [f"{name}: {notice}" for name, view in given.items() for notice in view.notices]
    notices += [notice for union in unions for notice in union.notices()]
    return Coupled(views, tuple(modes), tuple(shape), tuple(reads), tuple(notices))


def as_views(x: Any) -> dict[str, Tensor]:
    if not isinstance(x, Mapping):
        raise InputError(
            f"views must map a name to each tensor or matrix, not be a {type(x).__name__}. Write "
            '{"first": x, "second": y}.'
        )
    views = {str(name): as_view(str(name), view) for name, view in x.items()}
    if len(views) < len(x):
        raise InputError("Two views have names that are spelled alike. Rename one.")
    return views


def as_view(name: str, x: Any) -> Tensor:
    """As `as_tensor`, but a matrix or a data frame will do."""
    if is_a(x, "pandas", "DataFrame"):
        x = Tensor(x.to_numpy(na_value=np.nan), tuple(map(_frame_mode, range(2), x.axes)))
    try:
        view = as_tensor(x.to_numpy() if is_a(x, "pandas", "Series") else x, fewest_modes=0)
    except InputError as error:
        raise InputError(f"View {name!r}: {error}") from error
    if len(view.shape) < 2:
        raise InputError(
            f"View {name!r} has shape {view.shape}, and needs two or more modes. Give a matrix or "
            "a tensor; one variable is a matrix with one column."
        )
    return view


def with_names(name: str, view: Tensor, samples: str) -> Tensor:
    """Modes that have no name are the view's own, but for a first mode that must be the samples."""
    has_samples = any(mode.name == samples for mode in view.modes)
    modes = list(view.modes)
    for n, mode in enumerate(modes):
        if _is_unnamed(mode, n) and mode.name != samples:
            is_samples = n == 0 and not has_samples
            modes[n] = replace(mode, name=samples if is_samples else f"{name} {mode.name}")
    names = [mode.name for mode in modes]
    if repeated := [own for own in names if names.count(own) > 1]:
        raise InputError(
            f"The name {repeated[0]!r} has two meanings: view {name!r} gives it to two of its "
            "modes. Rename one."
        )
    return replace(view, modes=tuple(modes))


def spread(values: np.ndarray, levels: Sequence[np.ndarray], shape: Sequence[int]) -> np.ndarray:
    """`values` at these `levels` of each axis of a larger array, which is NaN elsewhere."""
    if all(np.array_equal(own, range(n)) for own, n in zip(levels, shape, strict=True)):
        return values
    require_address_space(8 * float(np.prod(shape, dtype=float)), "Lining up the views")
    whole = np.full(shape, np.nan)
    whole[np.ix_(*levels)] = values
    return whole


def _frame_mode(n: int, index: Any) -> Mode:
    # pandas numbers the rows of a frame that was given no labels.
    is_plain = is_a(index, "pandas", "RangeIndex") and (index.start, index.step) == (0, 1)
    labels = None if is_plain and index.name is None else as_labels(index.to_numpy())
    return Mode(f"mode {n}" if index.name is None else str(index.name), labels)


def _is_unnamed(mode: Mode, n: int) -> bool:
    return mode.name == f"mode {n}"


def _samples_name(views: Mapping[str, Tensor], asked: str | None) -> str:
    """The first name that each view has, or can give to its first mode."""

    def could_be(samples: str) -> bool:
        return all(
            _is_unnamed(view.modes[0], 0) or any(mode.name == samples for mode in view.modes)
            for view in views.values()
        )

    modes = [(n, mode) for view in views.values() for n, mode in enumerate(view.modes)]
    names = [mode.name for n, mode in modes if not _is_unnamed(mode, n)]
    # A plain array shares its first mode, so a name stands for that only if it is a first mode's.
    if any(_is_unnamed(view.modes[0], 0) for view in views.values()) and asked not in names:
        names = [mode.name for n, mode in modes if n == 0 and not _is_unnamed(mode, n)]
    candidates = [asked] if asked in names else names or ["mode 0"]
    for name in filter(could_be, candidates):
        return str(name)
    each = "; ".join(
        f"{name!r} has {', '.join(mode.name for mode in view.modes)}"
        for name, view in views.items()
    )
    raise InputError(
        f"The views have no shared mode{f' called {asked!r}' * (asked in names)}: {each}. Give the "
        "mode of the samples one name in all of them (--names, or names= in data.read)."
    )


class Union(NamedTuple):
    """A `mode` with the levels of all the views that read it, and where each one's `levels` lie."""

    mode: Mode
    length: int
    levels: Mapping[str, np.ndarray]

    def notices(self) -> Iterator[str]:
        for name, own in self.levels.items():
            if len(own) < self.length:
                yield (
                    f"{name} has {len(own)} of the {self.length} labels of {self.mode.name}. The "
                    "others count as missing there."
                )


def union_of(name: str, views: Mapping[str, Tensor], samples: str, joined: bool = True) -> Union:
    """The mode of this name. If the views must be `joined`, they need labels in common."""
    axes = {key: [mode.name for mode in view.modes].index(name) for key, view in views.items()}
    modes = {key: view.modes[axes[key]] for key, view in views.items()}
    lengths = {key: view.shape[axes[key]] for key, view in views.items()}
    labelled = {key: mode for key, mode in modes.items() if mode.labels}
    keys = dict(zip(labelled, label_keys(*labelled.values()), strict=True))
    if len(labelled) < len(modes) or len({tuple(own) for own in keys.values()}) == 1:
        _check_by_position(name, name == samples, lengths, keys)
        levels = {key: np.arange(length) for key, length in lengths.items()}
    else:
        _check_distinct(name, labelled, keys)
        if joined:
            _check_joined(name, name == samples, labelled, keys)
        every = list(dict.fromkeys(label for own in keys.values() for label in own))
        if name != samples and all(mode.is_numeric for mode in labelled.values()):
            every.sort(key=float)  # type: ignore  # It is an axis, such as time.
        place = {label: level for level, label in enumerate(every)}
        levels = {key: np.array([place[label] for label in own]) for key, own in keys.items()}
    length = 1 + max(int(own.max()) for own in levels.values())
    labels = _merged([(mode.labels or (), levels[key]) for key, mode in labelled.items()], length)
    known: dict[str, list[tuple[Labels, np.ndarray]]] = {}
    for key, mode in modes.items():
        for column, values in mode.metadata.items():
            known.setdefault(column, []).append((values, levels[key]))
    metadata = {column: _merged(sources, length) for column, sources in known.items()}
    return Union(Mode(name, labels if labelled else None, metadata), length, levels)


def _merged(sources: Sequence[tuple[Labels, np.ndarray]], length: int) -> Labels:
    """Each level's value in the first source that knows it. Numbers beside text become text."""
    is_numeric = all(Mode("", values).is_numeric for values, _ in sources)
    merged: list[Any] = [np.nan if is_numeric else ""] * length
    for values, levels in reversed(sources):
        own = Mode("", values)
        for at, level in enumerate(levels):
            if values[at] == values[at] and values[at] != "":
                merged[level] = values[at] if is_numeric else own.label(at)
    return tuple(merged)


def _check_by_position(
    name: str, is_samples: bool, lengths: Mapping[str, int], keys: Mapping[str, list[Hashable]]
) -> None:
    if len(set(lengths.values())) > 1:
        each = " and ".join(f"{length} in {key!r}" for key, length in lengths.items())
        cause = f"{name} has {each}, and not every view has labels to line them up by."
        if is_samples:
            raise InputError(
                f"The views must share their samples, but {cause} Label the samples, or give "
                "each view a slice of NaN for a sample that it lacks."
            )
        raise InputError(
            f"The name {name!r} seems to have two meanings: {cause} Rename it in one view, or "
            "label its levels."
        )
    if len({tuple(own) for own in keys.values()}) > 1:
        plain = next(key for key in lengths if key not in keys)
        raise InputError(
            f"{plain!r} has no labels in {name}, and those of the other views differ, so its "
            "levels could be in either order. Label them."
        )


def _check_distinct(
    name: str, modes: Mapping[str, Mode], keys: Mapping[str, list[Hashable]]
) -> None:
    for key, own in keys.items():
        if len(set(own)) < len(own):
            first = {label: level for level, label in reversed(list(enumerate(own)))}
            level = next(level for level, label in enumerate(own) if first[label] != level)
            raise InputError(
                f"The label {modes[key].label(level)!r} of {name} repeats in {key!r}, so its "
                "levels cannot be lined up with the other views'. Give each level its own label."
            )


def _check_joined(
    name: str, is_samples: bool, modes: Mapping[str, Mode], keys: Mapping[str, list[Hashable]]
) -> None:
    """Two views with no label in common may still be joined through a third."""
    first, *apart = keys
    joined = set(keys[first])
    while near := [key for key in apart if joined.intersection(keys[key])]:
        joined.update(*(keys[key] for key in near))
        apart = [key for key in apart if key not in near]
    if not apart:
        return
    each = "; ".join(f"{key!r} has {_first_labels(modes[key])}" for key in (first, apart[0]))
    if is_samples:
        raise InputError(
            f"The views have no shared label in {name}: {each}. Nothing joins them. Spell the "
            "samples alike in all the views."
        )
    raise InputError(
        f"The name {name!r} has two meanings, with no shared label: {each}. Rename it in one view "
        "(--names, or names= in data.read), or if it is one mode, spell its labels alike."
    )


def _first_labels(mode: Mode) -> str:
    count = len(mode.labels or ())
    return ", ".join(map(mode.label, range(min(count, _SHOWN)))) + ", …" * (count > _SHOWN)
