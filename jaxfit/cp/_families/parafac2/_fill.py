"""Slices with their gaps filled from a PARAFAC2 model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxfit._labelled._slices import Slices
from jaxfit._labelled._tensor import is_a
from jaxfit.cp._families._like import like
from jaxfit.cp._families.parafac2._result import Parafac2Result


def filled_slices(given: Any, slices: Slices, columns: np.ndarray, result: Parafac2Result) -> Any:
    """An absent row has no profile, and only these `columns` have loadings. The rest stay NaN."""
    matrices = []
    for matrix, model in zip(slices.matrices, result.reconstruct(), strict=True):
        missing = np.isnan(matrix)
        is_modelled = ~missing.all(axis=1, keepdims=True) & columns
        matrices.append(np.where(missing & is_modelled, model, matrix))
    if isinstance(given, Slices):
        return replace(slices, matrices=tuple(matrices))
    if len(getattr(given, "shape", ())) == 3:
        return like(given, np.array(matrices))
    if isinstance(given, Mapping):
        return {
            key: _like(own, m, slices)
            for (key, own), m in zip(given.items(), matrices, strict=True)
        }
    return [_like(own, matrix, slices) for own, matrix in zip(given, matrices, strict=True)]


def _like(given: Any, matrix: np.ndarray, slices: Slices) -> Any:
    """A data frame keeps its rows' labels. Its columns are in the order of the first slice."""
    if not is_a(given, "pandas", "DataFrame"):
        return matrix
    return type(given)(matrix, index=given.index, columns=slices.modes[-1].labels)
