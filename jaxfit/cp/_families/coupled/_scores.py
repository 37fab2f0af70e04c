"""New samples, which may have any of the views."""

from dataclasses import replace

import numpy as np

from jaxfit._labelled._coupled import SAMPLES, Coupled
from jaxfit.cp._families._regression import Design, Regression
from jaxfit.cp._families._study import Scored
from jaxfit.cp._families.coupled._result import CoupledResult
from jaxfit.cp._present._scale import balanced_model, data_norm
from jaxfit.cp._present._terms import column_lengths
from jaxfit.cp._problem._contract import khatri_rao


def sample_scores(x: Coupled, result: CoupledResult) -> Scored:
    """One regression a sample, on its weighted entries in all the views."""
    live, count = result.sizes > 0, x.shape[SAMPLES]
    balanced = [factor[:, live] for factor in balanced_model(result).factors]
    balanced = result._read_at(balanced, x.modes)
    basis = np.vstack([khatri_rao([balanced[n].T for n in read[1:]]).T for read in x.reads])
    samples = np.hstack(
        [x.in_order(own.name).reshape(count, -1) * own.scale for own in result.records]
    )
    norm, weights = data_norm(result), np.ones(len(basis))
    regression = Regression.of(result.options, SAMPLES, norm, None)
    rows, errors, residuals = regression.solve_all(Design(basis, x, weights) for x in samples)
    scores = np.zeros((count, result.rank))
    scores[:, live] = rows / (norm * column_lengths(balanced[SAMPLES]))
    modes = (x.modes[SAMPLES], *result.modes[1:])
    rescored = replace(result, factors=(scores, *result.factors[1:]), modes=modes)
    return Scored(rescored, errors, residuals)
