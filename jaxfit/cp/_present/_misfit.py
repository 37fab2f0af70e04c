"""What the residuals say of the loss's own assumptions: outliers, and counts that vary too much."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from jaxfit._labelled._sparse import SparseTensor
from jaxfit._labelled._tensor import Tensor
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._result import Result
from jaxfit.cp._search._delta import robust_noise
from jaxfit.cp._search._options import free_parameters

# Gaussian noise alone puts any entry on the list of outliers this often.
_FALSE_ALARM = 0.01
# Counts are said to be too dispersed past this ratio, if it is also this many standard errors high.
_FAR_MORE, _STANDARD_ERRORS = 2, 4


def with_misfit(result: Result, tensor: Tensor | SparseTensor) -> Result:
    """`result`, with what its loss has to say of the `tensor` that was fitted."""
    if result.options.delta is not None and isinstance(tensor, Tensor):
        return _with_outliers(result, tensor)
    if result.options.loss in ("poisson", "poisson_log") and result.sizes.any():
        ratio, error = dispersion(result, tensor)
        if ratio > max(_FAR_MORE, 1 + _STANDARD_ERRORS * error):
            notice = (
                f"Overdispersed: the counts vary about the model {ratio:.3g} times as much as "
                "Poisson counts would, so the largest counts weigh too much and small terms may "
                "be noise. Try a higher rank, or fit transformed counts by least squares."
            )
            return replace(result, notices=(*result.notices, notice))
    return result


def dispersion(result: Result, tensor: Tensor | SparseTensor) -> tuple[float, float]:
    """Σ(x − mean)² / Σ mean, which is 1 for Poisson counts, and its standard error for those.

    Pearson's ratio would divide each entry by its own mean, and one stray count would rule it.
    """
    if isinstance(tensor, SparseTensor):
        weights, x, count = result.weights, tensor.values, math.prod(tensor.shape)
        total = weights @ math.prod(factor.sum(axis=0) for factor in result.factors)
        squares = weights @ math.prod(factor.T @ factor for factor in result.factors) @ weights
        misfit = x @ x - 2 * x @ result.reconstruct(tensor.indices) + squares
    else:
        seen, noise = ~np.isnan(tensor.values), result.options.noise
        means = result.predict()[seen]
        misses = (tensor.values[seen] - means) / np.broadcast_to(
            1 if noise is None else noise, seen.shape
        )[seen]
        total, squares, misfit, count = means.sum(), means @ means, misses @ misses, len(means)
    spare = max(1 - free_parameters(result.options, result.shape) / count, 0.5)
    return float(misfit / total / spare), float(math.sqrt(total + 2 * squares) / total / spare)


def _with_outliers(result: Result, tensor: Tensor) -> Result:
    misses = np.abs(tensor.values - result.reconstruct())
    seen = misses[~np.isnan(misses)]
    noise = robust_noise(seen, free_parameters(result.options, result.shape))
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
