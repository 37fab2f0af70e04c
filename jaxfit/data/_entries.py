"""From a list of entries, with zeros everywhere else, to a dense or a sparse tensor."""

import math
from dataclasses import replace

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import SparseTensor, as_sparse
from jaxfit._labelled._tensor import Tensor
from jaxfit.data._memory import require_room
from jaxfit.data._options import Options, option

# Below this size or above this share, a dense array costs little, and every step can take it.
_MOST_DENSE_CELLS, _MOST_SPARSE_SHARE = 10**7, 0.1


def with_zeros(entries: SparseTensor, where: str, options: Options) -> Tensor | SparseTensor:
    """A sparse tensor if it is large and mostly zero, or if that was asked for.

    `entries` may hold NaN, which only a dense tensor can keep.
    """
    cells, values = math.prod(entries.shape), entries.values
    has_gaps = bool(np.isnan(values).any() or np.isin(values, options.missing_numbers).any())
    if has_gaps and options.sparse:
        raise InputError(
            f"{where} has missing values, which a sparse tensor cannot hold. Leave out "
            f"{option('sparse')}, or delete their rows to count them as zero."
        )
    is_large = cells > _MOST_DENSE_CELLS and len(values) < _MOST_SPARSE_SHARE * cells
    stays_sparse = options.sparse or (options.sparse is None and is_large and not has_gaps)
    options.settle("sparse", "sparse" if stays_sparse else "dense")
    if stays_sparse:
        notice = f"The tensor is kept sparse: {np.count_nonzero(values):,} cells are not zero."
        return as_sparse(replace(entries, notices=(*entries.notices, notice)))
    remedy = "It can stay sparse only with no missing values." if has_gaps else "Keep it sparse."
    require_room(entries.shape, f"The tensor in {where}", remedy)
    array = np.zeros(entries.shape)
    array[tuple(entries.indices.T)] = values
    return Tensor(array, entries.modes, entries.notices)
