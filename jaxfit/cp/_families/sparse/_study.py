"""The sparse family."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import as_sparse, check_levels, is_sparse
from jaxfit.cp._families._core_consistency import core_consistency
from jaxfit.cp._families._dispersion import CountSums
from jaxfit.cp._families._regression import Design
from jaxfit.cp._families._study import Draw, HeldOut, Moves, Part, SliceMisfits
from jaxfit.cp._families._tensor_study import TensorStudy
from jaxfit.cp._families.dense._study import DenseStudy
from jaxfit.cp._families.sparse._data import in_full, prepare_sparse, refuse_what_visits_zeros
from jaxfit.cp._families.sparse._designs import entries_by_level, sample_designs
from jaxfit.cp._families.sparse._held_out import held_out_blocks
from jaxfit.cp._families.sparse._observations import Sparse
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._contract import khatri_rao
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._losses._refusals import check_entries
from jaxfit.cp._problem._losses._saturate import saturate
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._terms import full_tensor, unit_columns
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._options import Options

_MOST_RESIDUALS = 1 << 26  # 512 MiB, and a few times that on the way.
_MOST_HELD = 1 << 22  # Products of loadings at once, while a core is summed.


class SparseStudy(TensorStudy):
    """`x` is a `SparseTensor`."""

    @classmethod
    def takes(cls, x: Any) -> bool:
        return is_sparse(x)

    @classmethod
    def of(cls, x: Any, noise: Any = None, mesh: Mesh | None = None) -> Self:
        tensor = as_sparse(x)
        check_levels(tensor)
        return cls(tensor, noise, mesh)

    def observed_levels(self) -> list[Bool[np.ndarray, " levels"]]:
        return [np.ones(levels, bool) for levels in self.x.shape]

    def prepared(self, options: Options) -> Data:
        return prepare_sparse(self.x, self.mesh, self.noise, options.loss_function)

    def count_sums(self, result: Result) -> CountSums:
        weights, x = result.weights, self.x.values
        means = weights @ math.prod(factor.sum(axis=0) for factor in result.factors)
        squares = weights @ math.prod(factor.T @ factor for factor in result.factors) @ weights
        misfit = x @ x - 2 * x @ result.reconstruct(self.x.indices) + squares
        return CountSums(math.prod(self.x.shape), means, squares, misfit)

    # A result beside its data

    def residuals(self, result: Result) -> np.ndarray:
        if (cells := math.prod(self.x.shape)) > _MOST_RESIDUALS:
            raise InputError(
                f"Every zero has a residual too, and these {cells:.3g} are more than the limit of "
                f"{_MOST_RESIDUALS:.3g}. cp.diagnose gives them by slice, and "
                "result.predict(at=indices) gives the model at any entries."
            )
        return DenseStudy(in_full(self.x)).residuals(result)

    def slice_misfits(self, data: Data, result: Result) -> Mapping[int, SliceMisfits]:
        loss, (first, *others) = result.options.loss_function, result.factors
        listed = Sparse.of(self.x.indices, self.x.values, self.x.shape)
        totals = _slice_totals(listed, loss, Model([first * result.weights, *others]))
        least = saturate(loss, self.x.values).least  # That of a zero is zero.
        misfits = {}
        for n, own in enumerate(jax.device_get(totals)):
            above = own - np.bincount(self.x.indices[:, n], least, len(own))
            deviance = loss.deviance_factor * np.maximum(above, 0) / (data.norm or 1) ** 2
            misfits[n] = SliceMisfits(deviance, data.counts[n])
        return misfits

    def filled(self, given: Any, data: Data, result: Result) -> Any:
        """No entry is missing."""
        return self.x

    def core_consistency(self, data: Data, result: Result) -> float | None:
        return core_consistency(result, partial(self._residual_core, data, result))

    def _residual_core(self, data: Data, result: Result, bases: Sequence[np.ndarray]) -> np.ndarray:
        shape = [basis.shape[1] for basis in bases]
        core = np.zeros((shape[0], math.prod(shape[1:])))
        step = max(1, _MOST_HELD // core.shape[1])
        for at in range(0, len(self.x.values), step):
            chunk = slice(at, at + step)
            first, *others = map(np.ndarray.__getitem__, bases, self.x.indices[chunk].T)
            core += (first.T * (self.x.values[chunk] / data.norm)) @ khatri_rao(others)
        first, *others = map(np.matmul, map(np.transpose, bases), unit_columns(result.factors))
        return core.reshape(shape) - full_tensor([first * result.sizes, *others])

    def negative_share(self, data: Data) -> float:
        return float(np.sum(np.minimum(self.x.values / (data.norm or 1), 0) ** 2))

    def moves(self) -> Moves:
        raise InputError(
            "A derivative in the data has an entry for every zero too, so it is a full array. "
            "Give the data as one, as data.read(source, sparse=False) does."
        )

    # Parts of the data

    def drawn(self, n: int, draw: Draw) -> Part:
        """An empty level is dropped, since it would be a sample of zeros."""
        levels, by_level = draw[draw >= 0], entries_by_level(self.x, n)
        parts = [by_level[level] for level in levels]
        entries = np.concatenate(parts)
        indices = self.x.indices[entries]
        indices[:, n] = np.repeat(np.arange(len(levels)), list(map(len, parts)))
        shape = (*self.x.shape[:n], len(levels), *self.x.shape[n + 1 :])
        modes = (*self.modes[:n], self.modes[n].take(levels.tolist()), *self.modes[n + 1 :])
        tensor = replace(
            self.x, indices=indices, values=self.x.values[entries], shape=shape, modes=modes
        )
        return Part(SparseStudy(tensor), levels)

    def held_out(self, n: int, rng: np.random.Generator) -> HeldOut:
        return held_out_blocks(self.x, n, rng, SparseStudy)

    def designs(self, factors: Sequence[np.ndarray], n: int, result: Result) -> Iterator[Design]:
        loss = result.options.loss_function
        refuse_what_visits_zeros(result.options.noise, loss)
        check_entries(loss, self.x.values, self.modes, self.x.indices)
        return sample_designs(self.x, factors, n, loss)


@jax.jit
def _slice_totals(listed: Sparse, loss: Loss, model: Model) -> list[Float[jax.Array, " levels"]]:
    return [listed.slice_totals(loss, model, n) for n in range(len(listed.shape))]
