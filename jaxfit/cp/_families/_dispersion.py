"""Whether counts vary about their model more than Poisson counts would."""

import math
from dataclasses import replace
from typing import NamedTuple

from jaxfit.cp._arrays import Scalar
from jaxfit.cp._present._result import Result

# Counts are said to be too dispersed past this ratio, if it is also this many standard errors high.
_FAR_MORE, _STANDARD_ERRORS = 2, 4


class CountSums(NamedTuple):
    """Over all observed `entries`, the sums of the `means`, their `squares`, and (x − mean)²."""

    entries: float
    means: Scalar
    squares: Scalar
    misfit: Scalar


def with_dispersion(result: Result, sums: CountSums, parameters: int) -> Result:
    ratio, error = dispersion(sums, parameters)
    if ratio <= max(_FAR_MORE, 1 + _STANDARD_ERRORS * error):
        return result
    notice = (
        f"Overdispersed: the counts vary about the model {ratio:.3g} times as much as "
        "Poisson counts would, so the largest counts weigh too much and small terms may "
        "be noise. Try a higher rank, or fit transformed counts by least squares."
    )
    return replace(result, notices=(*result.notices, notice))


def dispersion(sums: CountSums, parameters: int) -> tuple[float, float]:
    """Σ(x − mean)² / Σ mean, which is 1 for Poisson counts, and its standard error for those.

    Pearson's ratio would divide each entry by its own mean, and one stray count would rule it.
    """
    expected = sums.means * max(1 - parameters / sums.entries, 0.5)
    spread = math.sqrt(sums.means + 2 * sums.squares)
    return float(sums.misfit / expected), float(spread / expected)
