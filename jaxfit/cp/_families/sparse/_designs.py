"""A sparse sample as a small regression, in which a few entries stand for all of its zeros."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float, Int

from jaxfit._labelled._sparse import SparseTensor
from jaxfit.cp._families._regression import Design
from jaxfit.cp._problem._losses import Loss

_SHORTEST = 16


def entries_by_level(tensor: SparseTensor, n: int) -> list[Int[np.ndarray, " entries"]]:
    """For each level of mode n, the positions of its non-zeros in the tensor's list."""
    levels = tensor.indices[:, n]
    ends = np.cumsum(np.bincount(levels, minlength=tensor.shape[n]))
    return np.split(np.argsort(levels, kind="stable"), ends[:-1])


def sample_designs(
    tensor: SparseTensor, factors: Sequence[np.ndarray], n: int, loss: Loss
) -> Iterator[Design]:
    """Each slice of mode n. Its loss under any scores is that of the full slice."""
    others = {m: factor for m, factor in enumerate(factors) if m != n}
    cells = math.prod(float(len(factor)) for factor in others.values())
    gram = math.prod(factor.T @ factor for factor in others.values())
    sums = math.prod(factor.sum(axis=0) for factor in others.values())
    for own in entries_by_level(tensor, n):
        basis = math.prod(factor[tensor.indices[own, m]] for m, factor in others.items())
        assert isinstance(basis, np.ndarray)
        if loss.least_squares:
            zeros = _root(gram - basis.T @ basis)
            weights = np.ones(len(zeros))
        else:  # The loss of a zero count is its mean, so one average entry stands for them all.
            count = cells - len(own)
            zeros = np.maximum(sums - basis.sum(axis=0), 0)[None] / max(count, 1)
            weights = np.array([count or np.nan])
        design = Design(
            np.vstack([basis, zeros]),
            np.append(tensor.values[own], np.zeros(len(zeros))),
            np.append(np.ones(len(own)), weights),
        )
        yield _padded(design)


def _root(gram: Float[np.ndarray, "rank rank"]) -> Float[np.ndarray, "rank rank"]:
    """Rows that have this Gram matrix."""
    values, vectors = np.linalg.eigh(gram)
    return (vectors * np.sqrt(np.maximum(values, 0))).T


def _padded(design: Design) -> Design:
    """With missing entries up to a power of two, so that few lengths are compiled."""
    length = max(_SHORTEST, 1 << (len(design.sample) - 1).bit_length())
    extra = (0, length - len(design.sample))
    return Design(
        np.pad(design.basis, (extra, (0, 0))),
        np.pad(design.sample, extra, constant_values=np.nan),
        np.pad(design.weights, extra),
    )
