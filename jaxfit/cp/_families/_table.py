"""The families, and which of them some data or a model belong to."""

from typing import Any

from jaxfit._errors import InputError
from jaxfit.cp._families._study import Study
from jaxfit.cp._families.coupled._study import CoupledStudy
from jaxfit.cp._families.dense._study import DenseStudy
from jaxfit.cp._families.parafac2._study import Parafac2Study
from jaxfit.cp._families.sparse._study import SparseStudy

# The first that matches is used, so the most general comes last.
FAMILIES: tuple[type[Study], ...] = (CoupledStudy, Parafac2Study, SparseStudy, DenseStudy)


def family_for(model: str, x: Any) -> type[Study]:
    """The family that fits the `model` of this name to `x`."""
    for family in FAMILIES:
        if family.model == model and family.takes(x):
            return family
    names = sorted({repr(family.model) for family in FAMILIES})
    raise InputError(f"model must be {' or '.join(names)}, not {model!r}.")


def family_of(model: Any) -> type[Study]:
    """A family that has this kind of model, for what can be said without the data."""
    return next(family for family in FAMILIES if family.recognises(model))
