"""NumPy's .npy and .npz files. Nothing here unpickles."""

import math
import zipfile
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from jaxfit._aligned import aligned_empty
from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Tensor, as_tensor
from jaxfit.data._arrays._lists import list_shape, read_list
from jaxfit.data._arrays._variables import Variable, beside, choose, with_axes
from jaxfit.data._damage import reading
from jaxfit.data._memory import require_room
from jaxfit.data._options import Options, listed


def read_npy(path: Path, options: Options) -> Tensor:
    """The file's array. One of float64 is read straight into the memory that it stays in."""
    options.allow("a .npy file")
    with reading(path, "a .npy file"), path.open("rb") as file:
        shape, fortran_order, dtype = _header(file)
        _refuse_objects(dtype, str(path))
        require_room(shape, str(path))
        values = aligned_empty((math.prod(shape) * dtype.itemsize,), np.uint8)
        if file.readinto(values.data) < values.size:
            raise EOFError("it ends before its last entry")
        values = values.view(dtype).reshape(shape, order="F" if fortran_order else "C")
    return as_tensor(values, 2 if options.view else 3)


def read_npz(path: Path, options: Options) -> Tensor:
    """The archive's tensor, labelled by the vectors beside it."""
    options.allow("a .npz file", "variable")
    with reading(path, "a .npz file"), zipfile.ZipFile(path) as archive:
        variables, dtypes = {}, {}
        for member in (name for name in archive.namelist() if name.endswith(".npy")):
            name = member.removesuffix(".npy")
            with archive.open(member) as file:
                shape, _, dtypes[name] = _header(file)
            variables[name] = Variable(shape, partial(_load_member, archive, member))
        shapes = {name: variable.shape for name, variable in variables.items()}
        plain = {n: v for n, v in variables.items() if not dtypes[n].hasobject}
        matrices = _study(plain, options)
        if matrices and all(len(shape) < 3 for shape in shapes.values()):
            require_room(list_shape([shapes[name] for name in matrices]), str(path))
            options.settle("variable", f"the matrices {listed(matrices, 3)}")
            return beside(read_list({n: plain[n].load() for n in matrices}, options), plain)
        name = choose(shapes, options, path)
        _refuse_objects(dtypes[name], f"{name!r} in {path}")
        return with_axes(variables[name].load(), plain)


def _study(variables: dict[str, Variable], options: Options) -> list[str]:
    """The names of the matrices, if there are several and none was asked for."""
    names = [name for name, v in variables.items() if len(v.shape) == 2 and not v.is_vector]
    if len(names) < 2 or options.variable is not None or options.modes:
        return []
    # A slice of one row is a slice too, but a vector beside equal matrices is an axis.
    widths = {variables[name].shape[1] for name in names}
    short = [name for name, v in variables.items() if v.shape in [(1, width) for width in widths]]
    return [name for name in variables if name in names or (options.ragged and name in short)]


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    is_first_version = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file)


def _load_member(archive: zipfile.ZipFile, member: str) -> np.ndarray:
    with archive.open(member) as file:
        return npy.read_array(file, allow_pickle=False)


def _refuse_objects(dtype: np.dtype, where: str) -> None:
    if dtype.hasobject:
        raise InputError(
            f"{where} holds pickled Python objects, which jaxfit never loads because they can "
            "run code. Save it as numbers: np.save(path, np.asarray(x, dtype=float))."
        )
