"""From a tensor with whole visits missing, or none, to `Courses`."""

import math

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxfit._labelled._tensor import Tensor
from jaxfit.cp._families.dense._courses._hessian import Roles
from jaxfit.cp._families.dense._courses._observations import Courses
from jaxfit.cp._problem._kernel import padded_shape
from jaxfit.cp._search._data import Data, bases_for, checked_norm
from jaxfit.cp._search._options import Options
from jaxfit.cp._smooth._observations import metric_of, padded_splines


def prepare_courses(tensor: Tensor, options: Options) -> Data | None:
    """None unless the fit is plain least squares in three modes, and each visit is whole."""
    if (
        not options.loss_kind.least_squares
        or len(tensor.shape) != 3
        or len(options.smooth or ()) != 1
    ):
        return None
    smooth = min(options.smooth or {})
    missing = np.isnan(tensor.values)
    short, long = sorted({0, 1, 2} - {smooth}, key=lambda n: tensor.shape[n])
    for roles in (Roles(short, smooth, long), Roles(long, smooth, short)):
        visited = _whole_visits(missing.transpose(roles))
        if visited is not None:
            return _projected(tensor, options, roles, visited)
    return None


def _whole_visits(
    missing: Bool[np.ndarray, "subjects days features"],
) -> Bool[np.ndarray, "subjects days"] | None:
    visited = ~np.all(missing, axis=2)
    return visited if visited.any() and not missing[visited].any() else None


def _projected(
    tensor: Tensor, options: Options, roles: Roles, visited: Bool[np.ndarray, "subjects days"]
) -> Data:
    visits = tensor.values.transpose(roles)[visited]
    peak = float(max(visits.max(), -visits.min()))
    visits /= peak or 1  # Dividing by the peak first keeps the squares from overflowing.
    length = math.sqrt(np.vdot(visits, visits))
    visits /= length or 1

    subjects, features = len(visited), visits.shape[1]
    of_subjects, of_days = visited.sum(axis=1), visited.sum(axis=0)
    by_role = features * of_subjects, features * of_days, np.full(features, len(visits))
    counts = list(roles.by_mode(*by_role))
    bases = bases_for(tensor.modes, counts, options)
    basis = bases[roles.splines]

    count, width = basis.count, padded_splines(basis.count)
    height, _, depth = padded_shape((subjects, width, features))
    y, roots, rest = np.zeros((height, width, depth)), np.zeros((height, width, width)), 0.0
    for i, own in enumerate(np.split(visits, np.cumsum(of_subjects[:-1]))):
        projection = _one_subject(basis.values[visited[i]], own)
        y[i, :count, :features], roots[i, :count, :count], outside = projection
        rest += outside

    isometric = bool(visited[of_subjects > 0].all()) and not basis.nonnegative
    # A subject with no visit keeps scores of zero, unless they are fixed.
    isometric = isometric and not (options.fixed and 0 in of_subjects)
    y, roots, rest = jax.device_put((y, roots, np.float64(rest)))
    observations = Courses(y, roots, rest, roles, isometric, features, metric=metric_of(bases))
    norm = checked_norm(peak, length)
    return Data(observations, norm, counts, tensor.modes, tensor.notices, bases=bases)


def _one_subject(
    design: Float[np.ndarray, "visits splines"], visits: Float[np.ndarray, "visits features"]
) -> tuple[Float[np.ndarray, "splines features"], Float[np.ndarray, "splines splines"], float]:
    """Its Y, its S and its rest. Nothing is inverted, so any number of visits will do."""
    left, values, right = np.linalg.svd(design, full_matrices=False)
    inside = left.T @ visits
    outside = visits - left @ inside
    return right.T @ inside, right.T * values @ right, float(np.vdot(outside, outside))
