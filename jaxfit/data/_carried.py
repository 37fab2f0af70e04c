"""What must follow the data through their preprocessing: noise, known amounts and filled gaps."""

import math
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxfit._errors import InputError, finite_number
from jaxfit._labelled._align import level_order, with_axes_of
from jaxfit._labelled._sparse import is_sparse
from jaxfit._labelled._tensor import Tensor

if TYPE_CHECKING:
    from jaxfit.cp import Result
    from jaxfit.data._preprocessed import Preprocessed

NOTHING_MISSING = "No entry of sparse data is missing, so there is nothing to fill."


def carried_noise(prepared: "Preprocessed", measured: Any) -> Any:
    steps = {"a transform": prepared.transform, "a fluorescence correction": prepared.corrections}
    for name in (name for name, step in steps.items() if step is not None):
        raise InputError(
            f"The noise is that of the data as measured, and {name} changes it. Leave out one of "
            "them, or give cp.fit the noise of the preprocessed data."
        )
    if isinstance(measured, Real):
        noise = finite_number("noise", measured)
    else:
        noise = _on_kept_levels(prepared, measured)
    return noise / math.prod(prepared.scales)


def _on_kept_levels(prepared: "Preprocessed", measured: Any) -> np.ndarray:
    source = prepared.selection or prepared.prevalent or prepared.tensor
    noise = with_axes_of(measured, source.modes)
    lengths = zip(noise.shape, source.shape, strict=False)
    if len(noise.shape) != len(source.shape) or any(own not in (1, n) for own, n in lengths):
        raise InputError(
            f"The noise has shape {noise.shape}. Give it that of the source, {source.shape}, or "
            "length 1 in each mode along which it is constant."
        )
    for n, mode in enumerate(source.modes):
        order = level_order(noise.modes[n], mode) if noise.shape[n] > 1 else None
        noise = noise if order is None else noise._take(n, order)
    values = noise.values
    for step in (prepared.selection, prepared.prevalent):
        values = values if step is None else step.take(values)
    return values


def kept_rows(prepared: "Preprocessed", known: Any, n: int) -> Any:
    for step in (prepared.selection, prepared.prevalent):
        if step and known.index.name is None and len(known) == step.shape[n]:
            known = known.iloc[list(step.kept[n])].reset_index(drop=True)
    return known


def filled(prepared: "Preprocessed", source: Any, result: "Result") -> Tensor:
    """Undoing the preprocessing rounds, so observed entries come from the `source` itself."""
    from jaxfit import cp

    if is_sparse(prepared.tensor):
        raise InputError(NOTHING_MISSING)
    modelled = prepared.undo(cp.fill(prepared.tensor, result))
    unmeasured = prepared._unmeasured()
    values = np.where(unmeasured, modelled, prepared._measured(source))
    notices = fill_account(unmeasured, np.isnan(values))
    return Tensor(values, prepared.tensor.modes, notices)


def fill_account(unmeasured: np.ndarray, left: np.ndarray) -> tuple[str, ...]:
    missing, unfilled = int(unmeasured.sum()), int(left.sum())
    if not missing:
        return ("No entry was missing, so these are the data as they were.",)
    count = f"{missing - unfilled} of the {missing} missing entries are filled."
    if not unfilled:
        return (count,)
    reason = (
        f"The other {unfilled} stay missing. Each lies in a slice or a row with no data at all, "
        "which has no loadings, or was centred by a mean that no data give."
    )
    return count, reason
