"""A model in the forms of other libraries. `as_terms` reads each whole model back."""

from typing import Any

import numpy as np

from jaxfit._errors import InputError, import_extra
from jaxfit._labelled._slices import own_rows
from jaxfit._labelled._tensor import Mode, mode_index
from jaxfit.cp._analysis._fitted import check_result
from jaxfit.cp._analysis._score import check_preprocessing
from jaxfit.cp._analysis._tabular import term_names
from jaxfit.cp._families._table import family_of
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._terms import as_terms, refuse_parafac2


def to_tensorly(model: Any) -> Any:
    """A TensorLy `CPTensor`, or for PARAFAC2 a `Parafac2Tensor`, on its present backend."""
    tensorly = import_extra("tensorly", "peers")
    return family_of(model).to_tensorly(model, tensorly)


def to_pyttb(model: Any) -> Any:
    """A pyttb `ktensor`."""
    pyttb, (weights, factors) = import_extra("pyttb", "peers"), as_terms(model)
    return pyttb.ktensor(list(factors), weights)


def to_frame(result: Result, mode: int | str, *, preprocessing: Any = None) -> Any:
    """A pandas data frame of one mode's loadings by label, with a column a term, then its metadata.

    Given the `preprocessing` of the fitted data, the loadings have its scaling undone. PARAFAC2's
    rows give each slice's own profiles, by slice and row.
    """
    import pandas

    check_result(result)
    check_preprocessing(preprocessing, result)
    n, columns = mode_index("mode", mode, result.modes), list(term_names(result.rank))
    if n in family_of(result).rotating:
        return _profiles_frame(result, columns)
    loadings = (result if preprocessing is None else preprocessing.unscaled(result)).factors[n]
    index = _index(result.modes[n], len(loadings))
    frame = pandas.DataFrame(loadings, index, columns, copy=True)
    for name, values in result.modes[n].metadata.items():
        frame[f"{name} (metadata)" if name in columns else name] = list(values)
    return frame


def _profiles_frame(result: Any, columns: list[str]) -> Any:
    """Without the rows that a slice does not have."""
    import pandas

    frames = []
    for k, profile in enumerate(result.profiles):
        frame = pandas.DataFrame(profile, _index(own_rows(result.modes, k), len(profile)), columns)
        frames.append(frame[result.projections[k].any(axis=1)])
    slices = _index(result.modes[0], len(frames))
    return pandas.concat(frames, keys=slices, names=[mode.name for mode in result.modes[:2]])


def _index(mode: Mode, count: int) -> Any:
    import pandas

    labels = np.arange(count) if mode.labels is None else list(mode.labels[:count])
    return pandas.Index(labels, name=mode.name)


def to_xarray(result: Result) -> Any:
    """An xarray `Dataset` of `weights`, and `factor_0`, `factor_1` and so on, over `term`.

    The modes' names, labels and metadata are its dimensions and coordinates, and the verdict and
    the error are its attributes.
    """
    import xarray

    refuse_parafac2(result)
    check_result(result)
    variables: dict[str, Any] = {"weights": ("term", result.weights.copy())}
    for n, (mode, factor) in enumerate(zip(result.modes, result.factors, strict=True)):
        variables[f"factor_{n}"] = ((mode.name, "term"), factor.copy())
    names = ["term", *variables, *(mode.name for mode in result.modes)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"The Dataset would use the name {repeated[0]!r} twice. Rename that mode.")
    coords: dict[str, Any] = {m.name: list(m.labels) for m in result.modes if m.labels is not None}
    for mode in result.modes:
        for name, values in mode.metadata.items():
            is_taken = name in names or sum(name in other.metadata for other in result.modes) > 1
            coords[f"{mode.name} {name}" if is_taken else name] = (mode.name, list(values))
    attrs = {"verdict": result.verdict.value, "error": result.error}
    return xarray.Dataset(variables, coords | {"term": list(range(result.rank))}, attrs)
