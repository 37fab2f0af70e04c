"""The public data sets that come with TensorLy."""

from typing import Any

import numpy as np

from jaxfit._errors import InputError, import_extra
from jaxfit._labelled._tensor import Mode, Tensor, as_labels, as_tensor
from jaxfit.data._options import Options

_LOADERS = {
    "covid": "load_covid19_serology",
    "il2": "load_IL2data",
    "kinetic": "load_kinetic",
    "indian-pines": "load_indian_pines",
}


def read_example(name: str, options: Options) -> Tensor:
    """One of TensorLy's data sets, with a notice that credits its authors."""
    options.allow("an example")
    if name not in _LOADERS:
        known = ", ".join(f"example:{known}" for known in _LOADERS)
        raise InputError(f"There is no example {name!r}. The examples are {known}.")
    bunch = getattr(import_extra("tensorly.datasets", "examples"), _LOADERS[name])()
    values = np.asarray(bunch.tensor)
    if "missing_values_position" in bunch:  # such entries are stored as zeros
        values = np.where(np.asarray(bunch.missing_values_position, bool), np.nan, values)
    credit = " ".join(" ".join(np.atleast_1d(bunch.reference)).split())
    return as_tensor(Tensor(values, _modes(bunch, values.shape), (f"Data from: {credit}",)))


def _modes(bunch: Any, shape: tuple[int, ...]) -> tuple[Mode, ...]:
    names = list(bunch.get("ticks_labels", bunch.dims))
    names = [f"{name} {n}" if names.count(name) > 1 else name for n, name in enumerate(names)]
    # An image has ticks for its last mode alone, after a map of its pixels' classes.
    ticks = [as_labels(np.asarray(t)) for t in bunch.ticks if np.ndim(t) == 1]
    return tuple(map(Mode, names, [None] * (len(shape) - len(ticks)) + ticks))
