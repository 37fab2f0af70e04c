"""A bootstrap of the TV data's students, in units of one warm fit."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from experiments.speed._cases import TV
from experiments.speed._measure import Row, Settings, alone, seconds, typical_seconds
from jaxfit import cp

_MOST_FITS = 20


def resample(settings: Settings) -> Iterator[Row]:
    """With no optimum, and with the orthogonality that gives these data one."""
    if TV.path(settings.data) is None:
        yield {"case": TV.name, "skipped": "the file is not at hand"}
        return
    for options in ({}, {"orthogonal": 0}):
        row = alone(_run, TV.load(settings.data), options, 10 if settings.quick else 200)
        yield {"case": ", ".join([TV.name, *options])} | row


def _run(x: np.ndarray, options: dict[str, Any], count: int) -> Row:
    fit = partial(cp.fit, x, TV.rank, **options)
    bootstrap = partial(cp.resample, x, fit(), mode=2, count=count)
    warm_fit, cold = typical_seconds(fit), seconds(bootstrap)
    warm = typical_seconds(bootstrap, 3)
    return {
        "refits": count,
        **Counter(verdict.value for verdict in bootstrap().verdicts),
        "warm fit s": warm_fit,
        "cold s": cold,
        "warm s": warm,
        "in warm fits": warm / warm_fit,
        "target for 200 refits": _MOST_FITS,
    }
