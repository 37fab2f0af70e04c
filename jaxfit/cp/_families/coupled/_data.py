"""Coupled views as the solvers see them: each with its weight, and all on one scale."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jaxfit._errors import InputError, finite_number
from jaxfit._labelled._coupled import Coupled
from jaxfit._labelled._tensor import Tensor
from jaxfit.cp._families.coupled._observations import Joint
from jaxfit.cp._families.dense._data import prepare
from jaxfit.cp._families.dense._observations import Dense
from jaxfit.cp._problem._kernel import padded_shape
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._views import Views
from jaxfit.cp._search._data import Data, checked_norm
from jaxfit.cp._search._options import Options


@dataclass(frozen=True)
class CoupledData(Data):
    def problem(self, options: Options) -> Problem:
        joint = replace(self.observations, rotates=self.rotates(options))
        return replace(super().problem(options), observations=self.smoothed(joint))

    def rotates(self, options: Options) -> bool:
        """Whether the views are all matrices, and any mixing of the terms is as good."""
        is_free = not (options.nonnegative or options.ridge or options.bound)
        are_matrices = all(len(read) == 2 for read in self.views.reads)
        return are_matrices and is_free and options.orthogonal is None


def norm_of(values: np.ndarray) -> float:
    """Over the observed entries, in units whose squares may overflow."""
    peak = float(np.nanmax(np.abs(values), initial=0))
    return checked_norm(peak, math.sqrt(np.nansum((values / (peak or 1)) ** 2)))


def view_scales(x: Coupled, weights: Any) -> tuple[float, ...]:
    """The root of each view's weight. With None, those that give the views equal norms."""
    if weights is None:
        return tuple(1 / (norm_of(view.values) or 1) for view in x.views.values())
    if not isinstance(weights, Mapping):
        return (math.sqrt(finite_number("weights", weights)),) * len(x.views)
    given = {str(name): weight for name, weight in weights.items()}
    if set(given) != set(x.views):
        raise InputError(
            f"weights names {list(given)}, and the views are {list(x.views)}. Give each view one "
            "weight."
        )
    return tuple(math.sqrt(finite_number(f"The weight of {n!r}", given[n])) for n in x.views)


def prepare_views(x: Coupled, scales: Sequence[float]) -> CoupledData:
    views, padded = Views(x.reads), list(x.shape)
    for read in views.reads:
        for n, length in zip(read, padded_shape([x.shape[n] for n in read]), strict=True):
            padded[n] = max(padded[n], length)

    counts = [np.zeros(length, int) for length in x.shape]
    parts, norms = [], []
    for name, read, scale in zip(x.views, views.reads, scales, strict=True):
        values, shape = x.in_order(name), tuple(padded[n] for n in read)
        if np.isnan(values).all():  # A draw of the samples may leave out a whole view.
            parts.append(Dense(*jax.device_put((np.zeros(shape), np.zeros(shape)))))
            norms.append(0.0)
            continue
        # A slice that one view lacks may have loadings from another, as if they were fixed.
        own = prepare(Tensor(values, tuple(x.modes[n] for n in read)), fixed=True, shape=shape)
        for n, seen in zip(read, own.counts, strict=True):
            counts[n] += seen
        parts.append(own.observations)
        norms.append(scale * own.norm)
    norm = checked_norm(math.hypot(*norms), 1)
    parts = [_times(part, own / (norm or 1)) for part, own in zip(parts, norms, strict=True)]
    return CoupledData(Joint(tuple(parts), views), norm, counts, x.modes, x.notices)


def _times(part: Dense, multiple: float) -> Dense:
    return replace(part, x=jax.device_put(np.asarray(part.x) * multiple))
