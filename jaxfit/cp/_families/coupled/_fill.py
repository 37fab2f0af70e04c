"""Filling the gaps of coupled views, and the samples that a view lacks."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxfit._labelled._align import label_keys
from jaxfit._labelled._coupled import Coupled
from jaxfit._labelled._tensor import Mode, Tensor, as_labels, is_a
from jaxfit.cp._families._like import like
from jaxfit.cp._families.coupled._result import CoupledResult


def filled_views(
    given: Any, x: Coupled, covered: Sequence[np.ndarray], result: CoupledResult
) -> dict[str, Any]:
    """On the levels of all the views. A level that is not `covered` by the fit stays missing."""
    forms = {str(name): view for name, view in given.items()} if isinstance(given, Mapping) else {}
    filled = {}
    for name, model in result.reconstruct().items():
        values, axes = x.views[name]
        for axis, n in enumerate(axes):
            np.moveaxis(model, axis, 0)[~covered[n]] = np.nan
        tensor = Tensor(np.where(np.isnan(values), model, values), x.tensor(name).modes)
        filled[name] = _in_form(forms.get(name, tensor), tensor)
    return filled


def _in_form(given: Any, tensor: Tensor) -> Any:
    if isinstance(given, Tensor):
        return tensor
    if is_a(given, "pandas", "DataFrame"):
        rows, columns = map(_index, given.axes, tensor.modes)
        return type(given)(tensor.values, index=rows, columns=columns)
    if is_a(given, "xarray", "DataArray"):
        labelled = zip(given.dims, tensor.modes, strict=True)
        wider = {dim: _index(given.indexes[dim], m) for dim, m in labelled if dim in given.indexes}
        given = given.reindex(wider)
    return like(given, tensor.values)


def _index(own: Any, mode: Mode) -> Any:
    """A pandas index of the mode's labels, with the objects of a view's `own` where it has them."""
    if mode.labels is None:
        return own
    have, want = label_keys(Mode("", as_labels(own.to_numpy())), mode)
    if have == want:
        return own
    known = dict(zip(have, own, strict=True))
    labels = [known.get(key, label) for key, label in zip(want, mode.labels, strict=True)]
    if own.dtype.kind in "iu" and mode.is_numeric:
        labels = [int(label) if label == int(label) else label for label in labels]
    return sys.modules["pandas"].Index(labels, name=own.name)
