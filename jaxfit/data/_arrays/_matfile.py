"""The variables of a MATLAB file, in one form whichever version wrote it.

Arrays have MATLAB's axis order, a character matrix is a vector of strings, and the fields of a
struct are variables named `struct.field`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jaxfit._errors import import_extra
from jaxfit.data._arrays._lists import are_matrices
from jaxfit.data._arrays._variables import Variable

_CONTAINERS = ("struct", "object", "cell", "char")
_UNREADABLE = ("function", "opaque", "sparse", "unknown")
_ENUM_FIELD = "EnumerationInstanceTag"
_OLD_CLASS = 2  # as MATLAB_object_decode has it; 1 is a function, and 3 a class of the new kind
_Named = Iterator[tuple[str, Variable]]


@contextmanager
def mat_variables(path: Path) -> Iterator[dict[str, Variable]]:
    """The variables by name. They can be loaded until the block ends."""
    from scipy.io import matlab

    if matlab.matfile_version(str(path))[0] < 2:
        yield dict(_classic_variables(path))
        return
    with import_extra("h5py", "hdf5").File(path, "r") as file:
        yield dict(_hdf5_variables(file, ""))


def _classic_variables(path: Path) -> _Named:
    from scipy.io import loadmat, whosmat

    def load(name: str) -> np.ndarray:
        value = loadmat(str(path), variable_names=[name])[name]
        return value if _is_plain(value) else np.empty((0, 0))

    try:
        contents = whosmat(str(path))
    except TypeError:  # it cannot list a file that has a MATLAB string, table or other class
        for name, value in loadmat(str(path)).items():
            if not name.startswith("__"):
                yield from _fields(name, value)
        return
    for name, shape, kind in contents:
        if kind in _CONTAINERS:
            yield from _fields(name, load(name))
        elif kind not in _UNREADABLE and not name.startswith("__"):
            yield name, Variable(tuple(shape), partial(load, name))


def _is_plain(value: Any) -> bool:
    """Not a sparse matrix, a function, or the internals of a string, an enum or another class."""
    from scipy.io.matlab import MatlabFunction, MatlabOpaque

    if not isinstance(value, np.ndarray) or isinstance(value, MatlabFunction | MatlabOpaque):
        return False
    return _ENUM_FIELD not in (value.dtype.names or ())


def _fields(name: str, value: Any) -> _Named:
    if not _is_plain(value):
        return
    if value.dtype.names is None:
        plain = _cells_as_text(np.asarray(value))
        cells = list(plain.flat) if plain.dtype == object and plain.size in plain.shape else []
        is_study = all(map(_is_plain, cells)) and are_matrices(cells)
        yield name, Variable(plain.shape, lambda: plain, cells if is_study else ())
    elif value.size == 1:
        for field in value.dtype.names:
            yield from _fields(f"{name}.{field}", value[field].flat[0])


def _cells_as_text(value: np.ndarray) -> np.ndarray:
    """A list of one-line cells as a vector of strings. Anything else is left as it is."""
    is_list = value.dtype == object and value.size in value.shape
    if is_list and all(np.size(c) == 1 and np.asarray(c).dtype.kind == "U" for c in value.flat):
        return np.array([np.asarray(cell).item() for cell in value.flat])
    return value


def _hdf5_variables(group: Any, prefix: str) -> _Named:
    for name, node in group.items():
        if name.startswith("#") or _is_internal(node):  # the first are stores for cells and classes
            continue
        if not hasattr(node, "shape"):
            yield from _hdf5_variables(node, f"{prefix}{name}.")
        elif node.dtype == object or _is_text(node) or "MATLAB_empty" in node.attrs:
            yield from _fields(prefix + name, _hdf5_value(node))
        else:
            yield prefix + name, Variable(node.shape[::-1], partial(_hdf5_value, node))


def _is_internal(node: Any) -> bool:
    """What `_is_plain` refuses. Classes of the old kind, such as a DataSet, are structs."""
    if (
        "MATLAB_sparse" in node.attrs
        or node.attrs.get("MATLAB_object_decode", _OLD_CLASS) != _OLD_CLASS
    ):
        return True
    return not hasattr(node, "shape") and _ENUM_FIELD in node


def _hdf5_value(node: Any) -> np.ndarray:
    if not hasattr(node, "shape") or "MATLAB_empty" in node.attrs or _is_internal(node):
        return np.empty((0, 0))
    value = np.asarray(node).T  # MATLAB writes columns first, so HDF5 sees the axes reversed
    if _is_text(node):
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in value])
    if value.dtype.names == ("real", "imag"):
        return value["real"] + 1j * value["imag"]
    if value.dtype == object:
        for at, reference in np.ndenumerate(value):
            value[at] = _hdf5_value(node.file[reference])
    return value


def _is_text(node: Any) -> bool:
    return node.attrs.get("MATLAB_class") in (b"char", "char")
