"""A test of prediction that hides whole blocks, since a sparse tensor can have no missing entry.

This is bi-cross-validation (Owen and Perry, 2009). A model of one half of the samples scores each
sample of the other half on most levels of a second mode, and predicts its remaining levels.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jaxfit._labelled._sparse import SparseTensor
from jaxfit.cp._families._deviances import HELD_OUT, held_out_shares
from jaxfit.cp._families._regression import Design, Regression
from jaxfit.cp._families._study import HeldOut, PartFit, Study
from jaxfit.cp._families.sparse._designs import sample_designs
from jaxfit.cp._problem._losses._deviance import null_deviance
from jaxfit.cp._search._options import Options

_MOST_TESTED = 250  # Samples of each half. Each is a regression of its own.


def held_out_blocks(
    tensor: SparseTensor,
    n: int,
    rng: np.random.Generator,
    study: Callable[[SparseTensor], Study],
) -> HeldOut:
    halves = np.array_split(rng.permutation(tensor.shape[n]), 2)
    tested = [tensor._take(n, half[:_MOST_TESTED].tolist()) for half in reversed(halves)]
    second = max((m for m in range(len(tensor.shape)) if m != n), key=tensor.shape.__getitem__)
    order = rng.permutation(tensor.shape[second])
    hidden, shown = np.split(order, [max(1, round(HELD_OUT * len(order)))])

    def designs(
        samples: SparseTensor, levels: np.ndarray, fit: PartFit, options: Options
    ) -> Iterator[Design]:
        live = np.asarray(fit.model.sizes) > 0
        factors = [np.asarray(factor)[:, live] for factor in fit.model.factors]
        factors[second] = factors[second][levels]
        block = samples._take(second, levels.tolist())
        return sample_designs(block, factors, n, options.loss_function)

    def predictions(samples: SparseTensor, fit: PartFit, options: Options) -> Iterator[np.ndarray]:
        """For each sample, its hidden entries, the model's values there, and their weights."""
        regression = Regression.of(options, n, fit.data.norm, null_deviance(fit.data.loss))
        blocks = (designs(samples, levels, fit, options) for levels in (shown, hidden))
        for known, asked in zip(*blocks, strict=True):
            has_terms = known.basis.size > 0
            scores = np.nan_to_num(regression.solve(known)[0]) if has_terms else np.zeros(0)
            yield np.array([asked.sample, asked.basis @ scores, asked.weights])[:, asked.seen]

    def misses(fits: Sequence[PartFit], options: Options) -> np.ndarray:
        """One for each tested sample, since the entries that stand for zeros vary with the rank."""
        each = [
            own
            for samples, fit in zip(tested, fits, strict=True)
            for own in predictions(samples, fit, options)
        ]
        shares = held_out_shares(options.loss_function, *np.hstack(each))
        owners = np.repeat(np.arange(len(each)), [own.shape[1] for own in each])
        return np.bincount(owners, shares, len(each))

    studies = [study(tensor._take(n, np.sort(half).tolist())) for half in halves]
    return HeldOut(studies, misses, "blocks of entries")
