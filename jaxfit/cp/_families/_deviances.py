"""How far each entry is from the model under a loss: its deviance, and its deviance residual."""

import numpy as np
from jaxtyping import Float

from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._losses._deviance import as_deviance, null_deviance
from jaxfit.cp._problem._losses._loss import Entries
from jaxfit.cp._problem._losses._saturate import evaluate, saturate

HELD_OUT = 0.2  # The share of the data that a test of prediction hides.

Cells = Float[np.ndarray, "*levels"]


def deviances(loss: Loss, x: Entries, m: Entries) -> Entries:
    """Each entry's loss above the least that it could be."""
    return loss.deviance_factor * np.maximum(evaluate(loss, x, m) - saturate(loss, x).least, 0)


def deviance_residuals(x: Cells, result: Result) -> Cells:
    """The root of each entry's deviance, with the sign of x − mean. NaN where x is."""
    loss, seen, found = result.options.loss_function, ~np.isnan(x), np.full(x.shape, np.nan)
    with np.errstate(over="ignore", invalid="ignore"):
        entries, m = x[seen], result.reconstruct()[seen]
        found[seen] = np.sign(entries - loss.mean(m)) * np.sqrt(deviances(loss, entries, m))
    return found


def held_out_shares(loss: Loss, x: Entries, m: Entries, weights: Entries) -> Entries:
    """Each entry's deviance, over the null deviance of them all.

    A model can be sure that an entry which it has not seen is impossible. So a mean counts as no
    less than that of one count in all these entries, and one entry as no worse than the null model.
    """
    if loss.least_squares:
        peak = np.max(np.abs(x), initial=0) or 1  # Squares overflow in extreme units.
        return weights * ((m - x) / peak) ** 2 / (weights @ (x / peak) ** 2 or 1)
    if loss.nonnegative:
        m = np.maximum(m, min(1, np.average(x, weights=weights)) / weights.sum())
    null = null_deviance(as_deviance(loss, x, weights).loss) or 1
    return np.fmin(weights * deviances(loss, x, m) / null, 1)
