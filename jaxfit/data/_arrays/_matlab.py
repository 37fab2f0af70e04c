"""MATLAB files: plain arrays, the N-way toolbox's unfolded ones, and PLS_Toolbox DataSets."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Labels, Mode, Tensor, as_labels
from jaxfit.data._arrays._lists import list_shape, read_list
from jaxfit.data._arrays._matfile import mat_variables
from jaxfit.data._arrays._variables import Variable, beside, choose, with_axes
from jaxfit.data._damage import reading
from jaxfit.data._options import Options, option

_Variables = dict[str, Variable]


def read_mat(path: Path, options: Options) -> Tensor:
    """The file's tensor, with whatever names and labels are stored beside it."""
    options.allow("a .mat file", "variable", "included_only")
    with reading(path, "a MATLAB file"), mat_variables(path) as stored:
        variables = {name: _refolded(name, stored) for name in stored}
        if f"{options.variable}.data" in variables:
            options = replace(options, variable=f"{options.variable}.data")
        cells = {name: v.matrices for name, v in variables.items() if v.matrices}
        lists = {name: list_shape([m.shape for m in matrices]) for name, matrices in cells.items()}
        name = choose({n: v.shape for n, v in variables.items()}, options, path, lists)
        struct = name.removesuffix("data")
        if f"{struct}axisscale" in variables:
            fields = {n.removeprefix(struct): v for n, v in stored.items() if n.startswith(struct)}
            options.settle("included_only", "left out" if options.included_only else "kept")
            return _dataset(fields, options.included_only)
        options.allow("an array that is not in a DataSet", "variable")
        if name in cells:
            return beside(read_list(cells[name], options), variables)
        return with_axes(variables[name].load(), variables)


def _refolded(name: str, variables: _Variables) -> Variable:
    """A matrix X in the shape that a vector DimX gives it, if there is one."""
    struct, dot, field = name.rpartition(".")
    matrix, sizes = variables[name], variables.get(f"{struct}{dot}Dim{field}")
    if len(matrix.shape) != 2 or sizes is None or not sizes.is_vector:
        return matrix
    shape = tuple(int(size) for size in sizes.load().ravel())
    if math.prod(shape) != math.prod(matrix.shape) or shape[0] != matrix.shape[0]:
        return matrix
    return Variable(shape, lambda: matrix.load().reshape(shape, order="F"))


def _dataset(fields: _Variables, included_only: bool) -> Tensor:
    values = fields["data"].load()
    modes = tuple(_dataset_mode(fields, n, size) for n, size in enumerate(values.shape))
    included = [_included(fields, n, size) for n, size in enumerate(values.shape)]
    shape = tuple(map(len, included))
    if shape == values.shape:
        return Tensor(values, modes)
    marked = f"The DataSet marks {shape} of its {values.shape} levels as included."
    if included_only:
        kept = tuple(map(_some_levels, modes, included))
        return Tensor(values[np.ix_(*included)], kept, (f"{marked} Only those were read.",))
    notice = f"{marked} All were read; {option('included_only')} leaves out the rest."
    return Tensor(values, modes, (notice,))


def _dataset_mode(fields: _Variables, n: int, size: int) -> Mode:
    """Each field has a row for each mode: its content, then the content's name."""
    axes = [field for field in ("label", "axisscale") if _cell(fields, field, n).size == size]
    titles = [_cell(fields, "title", n), *(_cell(fields, field, n, 1) for field in axes)]
    name = next((str(title.flat[0]).strip() for title in titles if title.size), f"mode {n}")
    labels = as_labels(_cell(fields, axes[0], n)) if axes else None
    others = [(field, 0) for field in axes[1:]] + [("class", 0)]
    others += [(f, k) for f in ("label", "axisscale", "class") for k in range(1, _sets(fields, f))]
    metadata: dict[str, Labels] = {}
    for field, k in others:
        if (values := _cell(fields, field, n, 0, k)).size == size:
            title = "".join(map(str, _cell(fields, field, n, 1, k).flat)).strip() or field
            metadata[f"{title} {k + 1}" if title in metadata else title] = as_labels(values)
    return Mode(name, labels, metadata)


def _sets(fields: _Variables, field: str) -> int:
    """How many alternative sets of labels, scales or classes a field has."""
    return fields[field].shape[2] if field in fields and len(fields[field].shape) == 3 else 1


def _included(fields: _Variables, n: int, size: int) -> np.ndarray:
    levels = _cell(fields, "include" if "include" in fields else "includ", n).ravel().astype(int)
    if ((levels < 1) | (levels > size)).any():
        raise InputError(f"The DataSet includes levels that mode {n} lacks. Save it again.")
    return levels - 1 if levels.size else np.arange(size)


def _cell(fields: _Variables, field: str, row: int, column: int = 0, k: int = 0) -> np.ndarray:
    """One cell of a field's set `k`, or an empty array if there is none."""
    cells = fields[field].load() if field in fields else np.empty((0, 0))
    cells = cells.reshape(-1, 1) if cells.ndim == 1 else cells
    if row >= cells.shape[0] or column >= cells.shape[1]:
        return np.empty(0)
    cell = np.asarray(cells[row, column] if cells.ndim == 2 else cells[row, column, k])
    return np.array(["".join(line.ravel()) for line in cell.flat]) if cell.dtype == object else cell


def _some_levels(mode: Mode, levels: np.ndarray) -> Mode:
    some = mode.take(levels.tolist())
    return some if mode.labels else replace(some, labels=None)
