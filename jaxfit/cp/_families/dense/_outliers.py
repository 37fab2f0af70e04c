"""The entries that a robust fit misses by more than noise can explain."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from jaxfit._labelled._tensor import Tensor
from jaxfit.cp._families.dense._delta import robust_noise
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._result import Result

# Gaussian noise alone puts any entry on the list of outliers this often.
_FALSE_ALARM = 0.01


def with_outliers(result: Result, tensor: Tensor, parameters: int) -> Result:
    misses = np.abs(tensor.values - result.reconstruct())
    seen = misses[~np.isnan(misses)]
    noise = robust_noise(seen, parameters)
    beyond = max(-ndtri(_FALSE_ALARM / 2 / len(seen)) * noise, result.options.delta or 0)
    outliers = np.argwhere(misses > beyond)
    outliers = outliers[np.argsort(-misses[tuple(outliers.T)], kind="stable")]
    notice = f"Huber's delta is {result.options.delta:.3g}, and no entry stands out from the noise."
    if len(outliers):
        places = [
            f"({', '.join(mode.label(i) for mode, i in zip(result.modes, at, strict=True))})"
            for at in outliers.tolist()
        ]
        notice = (
            f"Huber's delta is {result.options.delta:.3g}. {len(outliers)} of {len(seen)} entries "
            f"miss the model by more than {beyond:.3g}, the worst first: "
            f"{listed('outlier', places)}."
        )
    return replace(result, outliers=outliers, notices=(*result.notices, notice))
