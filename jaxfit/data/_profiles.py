"""CSV of what only PARAFAC2 has: each slice's own loadings on its rows."""

import numpy as np

from jaxfit._labelled._slices import own_rows
from jaxfit.cp import Parafac2Result
from jaxfit.cp._exports import term_names
from jaxfit.data._export import _csv, _labels


def profiles_csv(result: Parafac2Result) -> bytes:
    """A row for each row that a slice has."""
    slices, rows, _ = result.modes
    lines = [[slices.name, rows.name, *term_names(result.rank)]]
    names = _labels(slices, len(result.projections))
    for k, (name, profile) in enumerate(zip(names, result.profiles, strict=True)):
        labels = _labels(own_rows(result.modes, k), len(profile))
        lines += [
            [name, labels[i], *profile[i].tolist()]
            for i in np.flatnonzero(profile.any(axis=1)).tolist()
        ]
    return _csv(lines)
