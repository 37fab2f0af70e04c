"""What the `noise` of a fit says of the entries of a new sample."""

import math

import numpy as np
from jaxtyping import Float

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Tensor
from jaxfit.cp._present._result import Result

_SAME = 1e-9  # Between logarithms of the noise: rounding, and no more.


def entry_precisions(result: Result, n: int, new: Tensor) -> Float[np.ndarray, " entries"]:
    """1 / noise for the entries of a slice of mode n, with a mean square of 1. NaN if unknown.

    The fitted slices must share one pattern. Their own levels of noise do not move their scores,
    unless there is a ridge to weigh them against.
    """
    if result.options.noise is None:
        return np.ones(math.prod(new.shape) // new.shape[n])
    noise = np.broadcast_to(result.options.noise, result.shape)
    for m in result.options.smooth or ():
        if new.modes[m] != result.modes[m]:
            noise = _at_other_levels(noise, m, new)
    noise = np.moveaxis(noise, n, 0)
    logs = np.ma.log(np.ma.masked_invalid(noise.reshape(len(noise), -1)))
    logs = logs[logs.count(axis=1) > 0]
    shared = logs.count(axis=0) == len(logs)
    if shared.any() and not result.options.ridge:
        logs = logs - logs[:, shared].mean(axis=1, keepdims=True)
    pattern = logs.mean(axis=0)
    if abs(logs - pattern).max() > _SAME:
        raise InputError(
            f"The fit's noise differs along {result.modes[n].name}, so that of a new sample is "
            "unknown. Fit the new samples with their own noise, and the other modes fixed: "
            "fixed= and noise= in cp.fit, or --fixed and --noise."
        )
    precisions = np.ma.exp(pattern.min() - pattern).filled(np.nan)
    return precisions / np.sqrt(np.nanmean(precisions**2))


def _at_other_levels(noise: np.ndarray, m: int, new: Tensor) -> np.ndarray:
    least, most = (pick.reduce(noise, axis=m, keepdims=True) for pick in (np.fmin, np.fmax))
    if (most > least * (1 + _SAME)).any():
        raise InputError(
            f"The fit's noise differs along {new.modes[m].name}, so that at other levels is "
            "unknown. Put the new samples on the fitted levels, with NaN where unmeasured."
        )
    return least.repeat(new.shape[m], axis=m)
