"""A model in any form, put on the modes and levels of the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._given import GivenModel, GivenParafac2
from jaxfit._labelled._overlap import Axis, Overlap, mode_orders, overlap
from jaxfit._labelled._roles import called_samples, only
from jaxfit._labelled._tensor import Mode
from jaxfit.cp._analysis._shared_axes import named_modes
from jaxfit.cp._families._study import Study
from jaxfit.cp._families._table import family_of
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._result import Result


@dataclass(frozen=True)
class LinedUp:
    """A `study` and a `given` model, on the levels that both have, in the data's order.

    Attributes:
        samples: The mode that either calls the samples, if any.
        unmodelled: For each mode, the labels of the data's levels that the model lacks.
        unmeasured: For each mode, the labels of the model's levels that the data lack.
        notes: What was decided on the way.
    """

    study: Study
    given: GivenModel
    samples: int | None
    unmodelled: tuple[tuple[str, ...], ...]
    unmeasured: tuple[tuple[str, ...], ...]
    notes: tuple[str, ...]


def as_given(model: Any) -> GivenModel:
    if isinstance(model, str | PathLike):
        raise InputError("This is a path, and not yet a model. Give data.read_model(path).")
    family = family_of(model)
    if family.no_check:
        raise InputError(family.no_check)
    weights, factors = family.terms(model)
    if not weights.any():
        raise InputError("Every term of this model is zero, so there is nothing to check.")
    if isinstance(model, GivenModel):
        return model
    given = GivenModel(weights, factors, named_modes(model, len(factors)))
    if family.rotating:
        given = GivenParafac2(**vars(given), projections=tuple(map(np.asarray, model.projections)))
    return replace(given, constraints=_settings(model)) if isinstance(model, Result) else given


def _settings(result: Result) -> dict[str, Any]:
    """What one of our own results records, as a file's constraints are recorded."""
    names = ("nonnegative", "orthogonal", "smooth", "samples", "loss", "delta", "ridge", "bound")
    fixed = {n: result.factors[n] for n in result.options.fixed}
    return {name: getattr(result.options, name) for name in names} | {"fixed": fixed}


def line_ups(study: Study, given: GivenModel) -> Iterator[LinedUp]:
    """More than one only where names, labels and lengths leave the order of the modes open."""
    shape, own_shape = study.factor_shape(given.rank), tuple(map(len, given.factors))
    if len(shape) != len(own_shape):
        raise InputError(
            f"The model has {len(own_shape)} modes, of lengths {own_shape}, and the data have "
            f"{len(shape)}, of lengths {shape}. Give the data that the model was fitted to."
        )
    axes, own_axes = _axes(study, study.modes, shape), _axes(study, given.modes, own_shape)
    # A model with a rotating mode gives each mode a part of its own.
    orders = [tuple(range(len(shape)))] if study.rotating else mode_orders(axes, own_axes)
    for order in orders:
        overlaps = [overlap(axis, own_axes[m]) for axis, m in zip(axes, order, strict=True)]
        yield _lined_up(study, given, order, overlaps)


def left_out(modes: Sequence[Mode], labels: Sequence[Sequence[str]]) -> str:
    """Such as 'levels a and b of sample, and level 250 of excitation'."""
    pairs = zip(modes, labels, strict=True)
    return ", and ".join(f"{listed('level', own, 4)} of {mode.name}" for mode, own in pairs if own)


def _axes(study: Study, modes: Sequence[Mode], shape: Sequence[int]) -> list[Axis]:
    """A rotating factor's rows are not the levels that its mode labels."""
    bare = (Mode(mode.name) if n in study.rotating else mode for n, mode in enumerate(modes))
    return list(map(Axis, bare, shape))


def _lined_up(
    study: Study, given: GivenModel, order: Sequence[int], overlaps: Sequence[Overlap]
) -> LinedUp:
    notes = [own.remark for own in overlaps if own.remark]
    if list(order) != sorted(order):
        names = ", ".join(study.modes[order.index(m)].name for m in range(len(order)))
        notes.insert(0, f"The model's modes were taken to be, in its own order: {names}.")
    given = given._transposed(order)
    samples = only(called_samples(study.modes) or called_samples(given.modes))
    unmodelled, unmeasured = [], []
    for n, (of_data, of_model, _, _) in enumerate(overlaps):
        unmodelled.append(_others(study.modes[n], of_data, study.factor_shape(given.rank)[n]))
        unmeasured.append(_others(given.modes[n], of_model, len(given.factors[n])))
        study = study.narrowed(n, of_data) if unmodelled[n] else study
        given = given if n in study.rotating else given._take(n, of_model)
    return LinedUp(study, given, samples, tuple(unmodelled), tuple(unmeasured), tuple(notes))


def _others(mode: Mode, kept: Sequence[int], length: int) -> tuple[str, ...]:
    return tuple(map(mode.label, sorted(set(range(length)) - set(kept))))
