"""A sparse tensor as the solvers see it."""

import math
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import SparseTensor, check_holdable
from jaxfit._labelled._tensor import Tensor
from jaxfit.cp._families.dense._data import prepare
from jaxfit.cp._families.dense._devices import check_mesh, divide
from jaxfit.cp._families.sparse._observations import Sparse
from jaxfit.cp._problem._kernel import TINY
from jaxfit.cp._problem._losses import Loss, name_of
from jaxfit.cp._problem._losses._deviance import Scaled, as_deviance
from jaxfit.cp._problem._losses._refusals import check_entries
from jaxfit.cp._search._data import Data, checked_norm


def prepare_sparse(tensor: SparseTensor, mesh: Mesh | None, noise: Any, loss: Loss) -> Data:
    """The axis "levels" of a `mesh` divides the non-zeros."""
    refuse_what_visits_zeros(noise, loss)
    check_entries(loss, tensor.values, tensor.modes, tensor.indices)
    cells = math.prod(tensor.shape)
    if cells <= TINY and mesh is None:
        # Here an array is no larger than one chunk of non-zeros, and it can resolve an exact fit.
        return prepare(in_full(tensor), None, loss)
    x, scaled = _scaled(tensor.values, cells, loss)
    devices = 1 if mesh is None else check_mesh(mesh).shape.get("levels", 1)
    observations: Any = Sparse.of(tensor.indices, x, tensor.shape, devices)
    if mesh is None:
        observations = jax.device_put(observations)
    else:
        observations = jax.tree.map(lambda a: divide(a, mesh, 1, a.dtype), observations)
        observations = replace(observations, mesh=observations.runs[0].x.sharding.mesh)
    # Floats, since the cells of a tensor with many modes can outnumber any integer type.
    counts: Any = [np.full(n, float(cells // n)) for n in tensor.shape]
    about = tensor.modes, tensor.notices
    return Data(observations, scaled.unit, counts, *about, scaled.loss, scaled.subtracted)


def in_full(tensor: SparseTensor) -> Tensor:
    check_holdable(tensor.shape)
    values = np.zeros(tensor.shape)
    values[tuple(tensor.indices.T)] = tensor.values
    return Tensor(values, tensor.modes, tensor.notices)


def refuse_what_visits_zeros(noise: Any, loss: Loss) -> None:
    remedy = "If they fit in memory, read them with --no-sparse (sparse=False in data.read)"
    if not loss.sparse:
        name = name_of(loss)
        raise InputError(
            f"{f'loss={name!r}' if isinstance(name, str) else 'A loss of your own'} has to visit "
            f'every zero, and sparse data are never made dense. {remedy}, or use "squares" or '
            '"poisson".'
        )
    if noise is not None:
        raise InputError(
            f"noise weighs every zero, and sparse data are never made dense. {remedy}."
        )


def _scaled(values: np.ndarray, cells: int, loss: Loss) -> tuple[np.ndarray, Scaled]:
    if loss.least_squares:
        peak = float(np.max(np.abs(values), initial=0))
        norm = checked_norm(peak, float(np.linalg.norm(values / (peak or 1))))
        return values / (norm or 1), Scaled(loss, norm, 0.0)
    # One entry stands for all the zeros.
    weights = np.append(np.ones_like(values), float(cells - len(values)))
    return values, as_deviance(loss, np.append(values, 0), weights)
