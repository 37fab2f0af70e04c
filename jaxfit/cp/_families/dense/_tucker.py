"""The Tucker core of complete data: the tensor multiplied in each mode by an orthonormal basis."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from jaxfit.cp._arrays import Factor, Scalar, namespace
from jaxfit.cp._problem._compress import Compressed
from jaxfit.cp._problem._contract import Cells
from jaxfit.cp._problem._kernel import Kernel
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._observations import EntryObservations, Observations
from jaxfit.cp._problem._problem import Problem


def onto_columns(
    problem: Problem, factors: Sequence[Factor], observed: Callable[[Cells], Observations]
) -> Compressed:
    """The problem on the span of each factor. `observed` makes observations of its core."""
    xp = namespace(factors[0])
    bases, coordinates = zip(*map(xp.linalg.qr, factors), strict=True)
    shape = [basis.shape[1] for basis in bases]
    wide = equally_wide(bases, max(factor.shape[1] for factor in factors))
    padded = _core(problem.observations, problem.loss, problem.ridge, wide)
    core = padded[tuple(map(slice, shape))]
    small = replace(problem, observations=observed(core), present=np.ones((sum(shape), 1), bool))
    return Compressed(small, list(bases), list(coordinates))


def equally_wide(bases: Sequence[Factor], least: int = 0) -> Model:
    """With columns of zeros, so that a `Kernel` can take them."""
    width = max(least, *(basis.shape[1] for basis in bases))
    pad = namespace(bases[0]).pad
    return Model(pad(basis, ((0, 0), (0, width - basis.shape[1]))) for basis in bases)


@Kernel
def _core(observations: EntryObservations, _loss: Loss, _ridge: Scalar, bases: Model) -> Cells:
    return observations.core(bases.factors)
