"""Models in MATLAB's files: the N-way toolbox's cells, drEEM's structs, and `ktensor`s."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._given import GivenModel
from jaxfit._labelled._tensor import Mode, as_labels
from jaxfit.data._arrays._matfile import mat_variables
from jaxfit.data._arrays._variables import Variable
from jaxfit.data._damage import reading
from jaxfit.data._models._stored import (
    EEM_MODES,
    NONNEGATIVE,
    Stored,
    chosen,
    given_model,
    other_kind,
    with_constraints,
)

_Fields = Mapping[str, Variable]
_MOST_MODES = 32  # a longer vector is no cell of factors, and is not loaded to find out
_DREEM_MODEL = re.compile(r"Model\d+")
_DREEM_AXES = ("filelist", "Em", "Ex")


def read_mat_model(path: Path, variable: str | None) -> GivenModel:
    with reading(path, "a MATLAB file"), mat_variables(path) as variables:
        structs: dict[str, dict[str, Variable]] = {}
        for name, stored in variables.items():
            struct, _, field = name.rpartition(".")
            structs.setdefault(struct, {})[field] = stored
        models = {}
        for struct, fields in structs.items():
            for field, model in _models(fields):
                models[".".join(filter(None, (struct, field))) or path.stem] = model
        if not models:
            raise InputError(
                f"{path} holds no model that can be read. Save a cell with a matrix for each "
                "mode, a ktensor, or a drEEM struct with fields such as Model6. Only MATLAB can "
                "open a drEEMdataset object: take Factors = data.models(6).loads, and save that."
            )
        return chosen(models, variable, path)


def _models(fields: _Fields) -> Iterator[tuple[str, Stored]]:
    """The models among one struct's fields. One that is the struct itself has no name."""
    cells = {name: factors for name, field in fields.items() if (factors := _factors(field))}
    of_dreem = [name for name in cells if _DREEM_MODEL.fullmatch(name) and len(cells[name]) == 3]
    if "u" in cells and "lambda" in fields:
        weights = fields["lambda"].load().ravel()
        load = partial(given_model, factors=cells["u"], weights=weights)
        yield "", Stored("CP", len(weights), load)
    elif "u" in cells:  # a ttensor, whose core is an object of its own
        yield "", other_kind("Tucker")
    elif of_dreem and {"Em", "Ex"} <= set(fields):  # its other cells hold validation results
        for name in of_dreem:
            load = partial(_dreem, fields, name, cells[name])
            yield name, Stored("CP", cells[name][0].shape[1], load)
    else:
        for name, factors in cells.items():
            yield name, Stored("CP", factors[0].shape[1], partial(given_model, factors=factors))


def _factors(field: Variable) -> list[np.ndarray]:
    """The matrices of a cell that holds three or more, and nothing else."""
    if not field.is_vector or not 3 <= max(field.shape) <= _MOST_MODES:
        return []
    cell = field.load()
    matrices = [np.asarray(part) for part in cell.flat] if cell.dtype == object else []
    are_numbers = all(m.ndim == 2 and m.size and m.dtype.kind in "biufc" for m in matrices)
    return matrices if are_numbers and any(m.size > 1 for m in matrices) else []


def _dreem(fields: _Fields, name: str, factors: list[np.ndarray], source: str) -> GivenModel:
    modes, notices = [], []
    for mode, axis, factor in zip(EEM_MODES, _DREEM_AXES, factors, strict=True):
        labels = as_labels(fields[axis].load()) if axis in fields else None
        if labels is not None and len(labels) != len(factor):  # levels were removed after the fit
            notices.append(
                f"{source} has {len(factor)} levels of {mode}, and {axis} has {len(labels)}, so "
                "those are not used as labels."
            )
            labels = None
        modes.append(Mode(mode, labels))
    # normeem leaves the first of these, and the second once it has been reversed.
    normalised = "Xnotscaled" in fields or "Xnorm" in fields
    model = given_model(source, factors, modes, normalised=normalised, notices=tuple(notices))
    places = (f"{name}constraints", "Val_Constraints", "OutlierTest_constraints")
    recorded = next((fields[place].load() for place in places if place in fields), np.empty(0))
    kinds = _dreem_constraints("".join(map(str, as_labels(recorded))))
    return with_constraints(model, kinds) if kinds else model


def _dreem_constraints(text: str) -> list[list[str]] | None:
    """`nonnegativity` may be followed by the modes that it holds in, counted from 1."""
    if found := re.fullmatch(r"nonnegativity([123]*)", text):
        return [[NONNEGATIVE] if n in (found[1] or "123") else [] for n in "123"]
    if text == "unimodnonneg":
        return [[NONNEGATIVE], [NONNEGATIVE, "unimodal"], [NONNEGATIVE]]
    return [[], [], []] if text == "unconstrained" else None
