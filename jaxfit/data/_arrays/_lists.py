"""A study as a list of matrices, from Python or from a file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from jaxfit._labelled._lists import stacked
from jaxfit._labelled._slices import as_slices
from jaxfit._labelled._tensor import Tensor, as_tensor
from jaxfit.data._memory import require_room
from jaxfit.data._options import Options


def read_list(matrices: Sequence[Any] | Mapping[Any, Any], options: Options) -> Tensor:
    """A tensor, in which the matrices may differ in their rows if `ragged` says so."""
    members = list(matrices.values() if isinstance(matrices, Mapping) else matrices)
    shapes = [getattr(member, "shape", ()) for member in members]
    if not members or any(len(shape) != 2 for shape in shapes):
        return as_slices(matrices).tensor() if options.ragged else as_tensor(matrices)
    require_room(list_shape(shapes), "The list of matrices")
    if not options.ragged:
        return stacked(matrices)
    tensor = as_slices(matrices).tensor()
    # PARAFAC2 gives these their names, unless a file has better ones beside the matrices.
    modes = tuple(replace(mode, name=f"mode {n}") for n, mode in enumerate(tensor.modes))
    return replace(tensor, modes=modes)


def list_shape(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    """The shape that holds all of these matrices."""
    return len(shapes), *map(max, zip(*shapes, strict=True))


def are_matrices(arrays: Sequence[Any]) -> bool:
    """Whether these are two or more matrices of numbers, and not a list of vectors or of words."""
    if len(arrays) < 2 or any(len(getattr(array, "shape", ())) != 2 for array in arrays):
        return False
    kinds = [getattr(array, "dtypes", None) for array in arrays]
    kinds = [[a.dtype] if k is None else list(k) for a, k in zip(arrays, kinds, strict=True)]
    is_numeric = all(dtype.kind in "biuf" for dtypes in kinds for dtype in dtypes)
    return is_numeric and any(min(array.shape) > 1 for array in arrays)
