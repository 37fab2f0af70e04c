"""The symmetries that PARAFAC2 adds to those of CP: rotations of F, and each slice's sign."""

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Stacked, nonzero
from jaxfit.cp._problem._model import Model, spans
from jaxfit.cp._problem._terms import peak_signs, unit_columns

SLICES, ROWS, COLUMNS = range(3)


def rotations(model: Model, scale: Stacked) -> Float[np.ndarray, "rotations rows rank"]:
    """A turn in each plane of F's singular vectors, with a stiffness of 1 relative to `scale`.

    In that basis they stay independent while F's columns become parallel.
    """
    f, rows = model.factors[ROWS], spans(model.shape)[ROWS]
    axes = np.linalg.svd(f).U.T
    one, other = (axes[pair] for pair in np.triu_indices(len(f), 1))
    turns = one[:, :, None] * (other @ f)[:, None] - other[:, :, None] * (one @ f)[:, None]
    lengths = np.sqrt(np.sum(scale[rows] * turns**2, axis=(1, 2), keepdims=True))
    directions = np.zeros((len(turns), *scale.shape))
    directions[:, rows] = scale[rows] * turns / nonzero(lengths)
    return directions


def standard_form(models: Model) -> Model:
    """The same fit, for one model or a batch, by these rules in turn.

    1. Each slice's scores have a positive product with the scores' first principal axis, with
       every term's scores scaled to length 1. If all scores can be positive, they then are.
    2. Each term's scores have a positive sum, and its largest column loading is positive.
    3. F is upper triangular with a positive diagonal, with the terms in order of size.
    """
    scores, f, loadings = models.factors
    positive = (scores >= 0).all(axis=(-2, -1), keepdims=True)
    scores = scores * np.where(
        positive, 1, _sign(unit_columns([scores])[0] @ principal_axis(scores))
    )
    of_scores = _sign(scores.sum(axis=-2, keepdims=True))
    of_loadings = peak_signs(unit_columns([loadings])[0])[..., None, :]
    order = np.argsort(-models.sizes.round(9), axis=-1, kind="stable")[..., None, :]
    upper = np.linalg.qr(np.take_along_axis(f * of_scores * of_loadings, order, axis=-1)).R
    upper = upper * _sign(np.diagonal(upper, axis1=-2, axis2=-1))[..., None]
    f = np.take_along_axis(upper, np.argsort(order, axis=-1), axis=-1)
    return Model([scores * of_scores, f, loadings * of_loadings])


def principal_axis(scores: np.ndarray) -> Float[np.ndarray, "*batch rank 1"]:
    """That of the scores with unit columns, which the slices' signs do not change."""
    units = unit_columns([scores])[0]
    return np.linalg.eigh(units.mT @ units).eigenvectors[..., -1:]


def alignment(
    model: Model, like: Model
) -> tuple[Float[np.ndarray, "slices 1"], Float[np.ndarray, "inner inner"]]:
    """The signs of the slices and the rotation of F that bring a model's tensor near another."""
    (scores, f, loadings), (own_scores, own_f, own_loadings) = like.factors, model.factors
    cross = scores[:, :, None] * (loadings.T @ own_loadings) * own_scores[:, None]
    overlaps = f @ cross @ own_f.T
    first = _rotation(overlaps[np.argmax(np.linalg.norm(overlaps, axis=(1, 2)))])
    positive = (scores >= 0).all() and (own_scores >= 0).all()
    signs = np.ones(len(scores)) if positive else _sign(np.tensordot(overlaps, first))
    return signs[:, None], _rotation(np.tensordot(signs, overlaps, 1))


def _rotation(matrix: np.ndarray) -> np.ndarray:
    u, _, vt = np.linalg.svd(matrix)
    return u @ vt


def _sign(values: np.ndarray) -> np.ndarray:
    return np.where(values < 0, -1.0, 1.0)
