"""Views that are all matrices are one wide matrix, whose terms can be mixed in any way."""

from itertools import permutations

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Stacked, nonzero
from jaxfit.cp._problem._model import Model, stack, unstack
from jaxfit.cp._problem._terms import peak_signs


def mixings(model: Model, scale: Stacked) -> Float[np.ndarray, "mixings rows rank"]:
    """One term's scores join another's, and the loadings make up for it. Each has stiffness 1."""
    point, samples = stack(model), model.shape[0]
    steps = np.zeros((model.rank * (model.rank - 1), *point.shape))
    for k, (r, s) in enumerate(permutations(range(model.rank), 2)):
        steps[k, :samples, s] = point[:samples, r]
        steps[k, samples:, r] = -point[samples:, s]
    lengths = np.sqrt(np.sum(scale * steps**2, axis=(1, 2), keepdims=True))
    return scale * steps / nonzero(lengths)


def principal_axes(models: Model) -> Model:
    """The same matrices, as their singular value decomposition. For one model or a batch."""
    point, samples = stack(models), models.shape[0]
    scores, loadings = np.linalg.qr(point[..., :samples, :]), np.linalg.qr(point[..., samples:, :])
    left, values, right = np.linalg.svd(scores.R @ loadings.R.mT, full_matrices=False)
    axes = np.concatenate([scores.Q @ left, loadings.Q @ right.mT], axis=-2)
    axes *= (np.sqrt(values) * peak_signs(axes))[..., None, :]
    spare = [(0, 0)] * (axes.ndim - 1) + [(0, models.rank - axes.shape[-1])]
    # QR leaves rounding error at the levels that are missing, whose loadings must stay zero.
    return unstack(np.pad(axes, spare) * point.any(axis=-1, keepdims=True), models.shape)
