"""Matrices that share their columns and differ in their rows: what PARAFAC2 fits."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Labels, Mode, Tensor, as_labels, as_tensor, is_a, real_numbers

PLAIN_NAMES = ("slices", "rows", "columns")


@dataclass(frozen=True, eq=False)
class Slices:
    """float64 `matrices`, where NaN means missing, and the `modes` of slices, rows and columns.

    A row that is wholly missing counts as absent, so a tensor holds ragged slices too.
    """

    matrices: tuple[np.ndarray, ...]
    modes: tuple[Mode, ...]
    notices: tuple[str, ...] = ()

    def name(self, k: int) -> str:
        """Slice k, as a message calls it."""
        return _name(self.modes[0], k)

    def tensor(self) -> Tensor:
        """With missing rows below the shorter slices."""
        shape = len(self.matrices), max(map(len, self.matrices)), self.matrices[0].shape[1]
        values = np.full(shape, np.nan)
        for padded, matrix in zip(values, self.matrices, strict=True):
            padded[: len(matrix)] = matrix
        return Tensor(values, self.modes, self.notices)

    def take(self, levels: Sequence[int]) -> "Slices":
        modes = (self.modes[0].take(levels), *self.modes[1:])
        return Slices(tuple(self.matrices[k] for k in levels), modes, self.notices)


def as_slices(x: Any) -> Slices:
    """Check a list of matrices or data frames, a mapping from labels to them, or a tensor."""
    if isinstance(x, Slices):
        return x
    if hasattr(x, "shape") and not _holds_matrices(x):
        return _from_tensor(x)
    if isinstance(x, str) or not isinstance(x, Iterable) or not (given := _members(x)):
        raise InputError(
            "slices must be a list of matrices with the same columns, or a three-way array. For a "
            "file or a folder, give data.read(source, ragged=True)."
        )
    labels = key_labels(list(x)) if isinstance(x, Mapping) else None
    mode = Mode(PLAIN_NAMES[0], labels)
    names = [_name(mode, k) for k in range(len(given))]
    matrices = [_matrix(name, each) for name, each in zip(names, given, strict=True)]
    headed = [(n, h) for n, each in zip(names, given, strict=True) if (h := _heading(each))]
    for k, (name, each) in enumerate(zip(names, given, strict=True)):
        if heading := _heading(each):
            matrices[k] = matrices[k][:, _column_order(name, heading, *headed[0])]
    _check_widths(names, matrices)
    columns = Mode(PLAIN_NAMES[2], headed[0][1] if headed else None)
    rows = Mode(PLAIN_NAMES[1])
    if all(is_a(each, "pandas", "DataFrame") for each in given):
        rows = rows_by_position(rows.name, mode, [as_labels(np.asarray(f.index)) for f in given])
    return Slices(tuple(matrices), (mode, rows, columns))


def rows_by_position(name: str, slices: Mode, labels: Sequence[Sequence[Any]]) -> Mode:
    """A mode whose levels are positions, with each slice's own `labels` as its metadata."""
    longest = max(map(len, labels))

    def padded(own: Sequence[Any]) -> Any:
        blank = "" if any(isinstance(label, str) for label in own) else np.nan
        return (*own, *[blank] * (longest - len(own)))

    return Mode(name, None, {slices.label(k): padded(own) for k, own in enumerate(labels)})


def own_rows(modes: Sequence[Mode], k: int) -> Mode:
    """The mode of the rows, with slice k's labels."""
    slices, rows, _ = modes
    return Mode(rows.name, rows.metadata.get(slices.label(k), rows.labels))


def frame_values(frame: Any) -> np.ndarray:
    """A data frame's entries, with NaN for each of pandas's marks of a missing one."""
    return frame.to_numpy(na_value=np.nan) if frame.isna().any(axis=None) else frame.to_numpy()


def _name(mode: Mode, k: int) -> str:
    return f"slice {k}" if mode.labels is None else f"slice {mode.label(k)!r}"


def key_labels(keys: list[Any]) -> Labels:
    """A tuple, as from grouping by two columns, is one label."""
    has_tuples = any(isinstance(key, tuple) for key in keys)
    return as_labels(np.fromiter(keys, object) if has_tuples else np.array(keys))


def _holds_matrices(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype == object and x.ndim == 1


def _members(x: Any) -> list[Any]:
    return list(x.values() if isinstance(x, Mapping) else x)


def _from_tensor(x: Any) -> Slices:
    if len(x.shape) != 3:
        raise InputError(
            f"PARAFAC2 takes three modes (slices, rows and columns), and these data have shape "
            f"{tuple(x.shape)}. Give a list of matrices, or a three-way array."
        )
    tensor = as_tensor(x)
    modes = (
        replace(mode, name=name) if mode.name == f"mode {n}" else mode
        for n, (mode, name) in enumerate(zip(tensor.modes, PLAIN_NAMES, strict=True))
    )
    return Slices(tuple(tensor.values), tuple(modes), tensor.notices)


def _matrix(name: str, given: Any) -> np.ndarray:
    if is_a(given, "scipy.sparse", "sparray", "spmatrix"):
        raise InputError(f"PARAFAC2 needs dense matrices, and {name} is sparse. Use toarray().")
    if is_a(given, "pandas", "DataFrame"):
        given = frame_values(given)
    try:
        raw = np.asarray(given)
    except ValueError as error:
        raise InputError(f"The rows of {name} differ in length. Pad them with NaN.") from error
    if raw.ndim != 2 or not raw.shape[1]:
        raise InputError(
            f"Each slice must be a matrix with columns, and {name} has shape {raw.shape}."
        )
    try:
        values = real_numbers(raw)
    except InputError as error:
        raise InputError(f"In {name}: {error}") from error
    if isinstance(given, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(given), np.nan, values)
    if np.isinf(values).any():
        at = tuple(np.argwhere(np.isinf(values))[0].tolist())
        raise InputError(f"The entry at {at} of {name} is infinite. Correct it, or set it to NaN.")
    return values


def _heading(given: Any) -> Labels | None:
    if is_a(given, "pandas", "DataFrame"):
        return as_labels(np.asarray(given.columns))
    if is_a(given, "xarray", "DataArray") and given.dims[1] in given.coords:
        return as_labels(np.asarray(given[given.dims[1]]))
    return None


def _column_order(name: str, heading: Labels, first_name: str, first: Labels) -> list[int]:
    """Where each of the first slice's columns is in this one."""
    if heading == first:
        return list(range(len(first)))
    place = {label: j for j, label in enumerate(heading)}
    for odd, verb in (
        ([label for label in first if label not in place], "lacks"),
        (sorted(set(heading) - set(first), key=place.__getitem__), "adds"),  # type: ignore
    ):
        if odd:
            raise InputError(
                f"The columns of {name} do not match those of {first_name}: it {verb} {odd[0]!r}. "
                "Give every slice the same columns, with NaN where one was not measured."
            )
    if not len(place) == len(heading) == len(first):
        raise InputError(
            f"The columns of {name} cannot be matched with those of {first_name}, since a name is "
            "repeated. Give each column its own name."
        )
    return [place[label] for label in first]


def _check_widths(names: Sequence[str], matrices: Sequence[np.ndarray]) -> None:
    widths = np.array([matrix.shape[1] for matrix in matrices])
    usual = int(np.argmax(np.bincount(widths)[widths]))
    if odd := np.flatnonzero(widths != widths[usual]).tolist():
        transposed = len({len(matrix) for matrix in matrices}) == 1
        raise InputError(
            f"The slices must have the same columns, and {names[odd[0]]} has {widths[odd[0]]} "
            f"where {names[usual]} has {widths[usual]}. "
            + ("Their rows match, so transpose them." if transposed else "Only rows may differ.")
        )
