"""A factor whose columns are orthogonal to each other, and of any lengths."""

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Array, Factor, namespace, nonzero
from jaxfit.cp._problem._constraints._kind import Kind, Update


class Orthogonal(Kind):
    curved = True
    update = Update.PROCRUSTES
    charted = False

    def project(self, factor: Factor) -> Factor:
        lengths = namespace(factor).linalg.norm(factor, axis=-2, keepdims=True)
        return nearest_orthonormal(factor / nonzero(lengths)) * lengths

    def tangent(self, factor: Factor, step: Factor) -> Factor:
        return step - factor @ _shear(factor, step)

    def normals(self, factor: Factor) -> Float[Array, "equations levels rank"]:
        xp, identity = namespace(factor), np.eye(factor.shape[1])
        first, second = np.triu_indices(len(identity), 1)
        swaps = identity[first, :, None] * identity[second, None, :]
        normals = factor[None] @ (swaps + swaps.mT)
        return normals / nonzero(xp.sqrt(xp.sum(normals**2, axis=(1, 2), keepdims=True)))

    def bend(self, factor: Factor, gradient: Factor) -> Float[Array, "rank rank"]:
        return -_shear(factor, gradient)

    def known_cosines(self, units: Factor) -> np.ndarray:
        return np.eye(units.shape[1])


def nearest_orthonormal(matrix: Factor) -> Factor:
    """The polar factor: the matrix with orthonormal columns that is closest to `matrix`."""
    left, _, right = namespace(matrix).linalg.svd(matrix, full_matrices=False)
    return left @ right


def _shear(factor: Factor, step: Factor) -> Float[Array, "rank rank"]:
    """The symmetric S, zero on its diagonal, for which `factor @ S` is `step`'s normal part."""
    overlap, lengths = factor.T @ step, (factor**2).sum(axis=0)
    shear = (overlap + overlap.T) / nonzero(lengths[:, None] + lengths[None])
    return shear * (1 - np.eye(len(shear)))
