"""The loadings of each half of the samples, over those of the fit to them all."""

import numpy as np

from jaxfit.cp import RankChoice, Result
from jaxfit.report._levels import term_series
from jaxfit.report._panels import Panel
from jaxfit.report._profiles import profile


def half_panels(result: Result, choice: RankChoice) -> list[Panel]:
    """One panel for each mode but the one that was split."""
    halves, panels = choice.halves.get(result.rank, ()), []
    for n, mode in enumerate(result.modes):
        if halves and mode.name != choice.split:
            others = np.array([half.factors[n] for half in halves])
            series = [
                one._replace(others=others[:, :, r])
                for r, one in enumerate(term_series(result, result.factors[n]))
            ]
            title = f"{mode.name}: all the data, and {len(halves)} halves in grey"
            panels.append(profile(title, mode, series, one_scale=True))
    return panels
