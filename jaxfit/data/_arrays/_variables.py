"""Finding the tensor and its axes among a file's named arrays."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Mode, Tensor, as_labels
from jaxfit.data._memory import require_room
from jaxfit.data._options import Options, listed, option

_NAMED_AS_AXIS = re.compile(r"ax$|axis|label|name|wave", re.IGNORECASE)
_NOT_AN_AXIS = re.compile(r"(.*\.)?(readme|notes?|comments?|description|shape|dims?|DimX)$", re.I)
_Shapes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class Variable:
    """An array in a file, whose shape is known before it is loaded. A list has its `matrices`."""

    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]
    matrices: Sequence[np.ndarray] = ()

    @property
    def is_vector(self) -> bool:
        return bool(self.shape) and math.prod(self.shape) == max(self.shape) > 1


def choose(shapes: _Shapes, options: Options, where: object, lists: _Shapes | None = None) -> str:
    """The name of the array to read: the one asked for, or the only one with three or more modes.

    Failing that, it is one of the `lists` of matrices, or the matrix whose metadata are the modes.
    """
    wanted, lists = options.variable, lists or {}
    names = [name for name, shape in shapes.items() if len(shape) >= 3] or list(lists)
    if (options.modes or options.view) and not names:
        names = [name for name, shape in shapes.items() if len(shape) == 2 and min(shape) > 1]
    shapes = {**shapes, **lists}
    held = listed((f"{name} {shape}" for name, shape in shapes.items()), 20) or "nothing"
    if wanted is not None and wanted not in shapes:
        raise InputError(f"{where} has no variable {wanted!r}. It holds {held}.")
    if wanted is None and not names:
        raise InputError(
            f"{where} has no array with three or more modes. It holds {held}. Stack your matrices "
            "along a new mode, and save that. For a matrix of samples by features, name what "
            f"places each sample, such as its subject and its day, with {option('modes')}."
        )
    if wanted is None and len(names) > 1:
        raise InputError(
            f"{where} has several arrays that could be the data: {listed(names)}. "
            f"Choose one with {option('variable')}."
        )
    name = names[0] if wanted is None else wanted
    require_room(shapes[name], f"{name!r} in {where}")
    options.settle("variable", repr(name))
    return name


def with_axes(values: np.ndarray, variables: Mapping[str, Variable]) -> Tensor:
    """`values`, with each mode labelled by the vector that can only be its axis.

    The other vectors that can belong to no other mode are its metadata.
    """
    vectors = {
        name: vector
        for name, v in variables.items()
        if v.is_vector and max(v.shape) in values.shape and not _NOT_AN_AXIS.match(name)
        if (vector := v.load().ravel()).dtype.kind in "biufUSM"
        if tuple(vector.tolist()) != values.shape  # as Tensor Toolbox's X.size is
    }
    modes, unused = [], []
    for n, size in enumerate(values.shape):
        along = {name: as_labels(v) for name, v in vectors.items() if len(v) == size}
        names = [name for name in along if _may_be_axis(name, vectors[name])]
        names = [name for name in names if _NAMED_AS_AXIS.search(name)] or names
        if values.shape.count(size) > 1:
            modes.append(Mode(f"mode {n}"))
            unused += names
            continue
        # Of a taxon and its genus, only the first can tell the levels apart.
        distinct = [name for name in names if len(set(along[name])) == size]
        names = distinct or names
        name = names[0] if len(names) == 1 else f"mode {n}"
        modes.append(Mode(name, along.pop(name, None), along))
        unused += [] if len(names) == 1 else distinct
    notice = (
        f"{listed(dict.fromkeys(unused))} may be axes, but their lengths do not show which "
        "belongs to which mode, so they are not used as labels."
    )
    return Tensor(values, tuple(modes), (notice,) if unused else ())


def beside(tensor: Tensor, variables: Mapping[str, Variable]) -> Tensor:
    """As `with_axes`, for a tensor that may have names and labels of its own, which come first."""
    found = with_axes(tensor.values, variables)
    modes = tuple(map(_merged, range(len(tensor.modes)), tensor.modes, found.modes))
    notices = () if any(mode.labels for mode in tensor.modes) else found.notices
    return Tensor(tensor.values, modes, (*tensor.notices, *notices))


def _merged(n: int, own: Mode, found: Mode) -> Mode:
    if own.labels is None:
        name = found.name if own.name == f"mode {n}" else own.name
        return Mode(name, found.labels, {**own.metadata, **found.metadata})
    axis = {} if found.labels in (None, own.labels) else {found.name: found.labels}
    return replace(own, metadata={**own.metadata, **axis, **found.metadata})


def _may_be_axis(name: str, vector: np.ndarray) -> bool:
    """Text, or numbers that run one way. Other numbers are measurements on the samples."""
    if vector.dtype.kind not in "iuf":  # truth values with gaps can only come as text
        return vector.dtype.kind in "USM" and not set(vector.tolist()) <= {"True", "False", ""}
    steps = np.diff(vector.astype(float))
    ordered = (steps > 0).all() or (steps < 0).all()
    return bool(np.isfinite(vector).all() and (ordered or _NAMED_AS_AXIS.search(name)))
