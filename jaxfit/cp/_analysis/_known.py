"""Known concentrations in any form, lined up with the samples."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._align import label_keys
from jaxfit._labelled._tensor import Mode
from jaxfit.cp._present._listed import listed

FEWEST_STANDARDS = 3  # Any line passes through two.


def lined_up(known: Any, samples: Sequence[str]) -> tuple[dict[str, np.ndarray], list[str]]:
    """Each analyte's concentration in each sample, or NaN, and the labels that name no sample."""
    columns, strangers = {}, []
    for analyte, column in _columns(known).items():
        labels, values = _labels_and_values(analyte, column)
        if labels is None:
            _check_length(analyte, len(values), len(samples))
        elif (keys := _keys(labels)) != (wanted := _keys(samples)):
            _check_labels(labels, samples)
            by_key, present = dict(zip(keys, values, strict=True)), set(wanted)
            strangers += [label for label, k in zip(labels, keys, strict=True) if k not in present]
            values = np.array([by_key.get(key, np.nan) for key in wanted])
        check_standards(analyte, values[~np.isnan(values)])
        columns[analyte] = values
    if not columns:
        raise InputError("known holds no analyte. Give a column of concentrations for each.")
    return columns, list(dict.fromkeys(strangers))


def check_standards(analyte: str, known: np.ndarray) -> None:
    if len(known) < FEWEST_STANDARDS or np.ptp(known) == 0:
        raise InputError(
            f"{analyte} is known in {len(known)} of the measured samples, at {len(set(known))} "
            f"concentrations. A calibration needs {FEWEST_STANDARDS} samples, at two or more."
        )


def _columns(known: Any) -> dict[str, Any]:
    if isinstance(known, Mapping) or hasattr(known, "columns"):
        columns = [(str(name), column) for name, column in known.items()]
        if len(dict(columns)) < len(columns):
            raise InputError("known names an analyte twice. Give each its own name.")
        return dict(columns)
    if hasattr(known, "items"):  # a Series
        return {str(known.name or "analyte 0"): known}
    values = _numbers("known", known)
    if values.ndim not in (1, 2):
        raise InputError(f"known has shape {values.shape}, and needs (samples, analytes).")
    return {f"analyte {k}": column for k, column in enumerate(np.atleast_2d(values.T))}


def _labels_and_values(analyte: str, column: Any) -> tuple[list[str] | None, np.ndarray]:
    labels = None
    if hasattr(column, "items"):
        pairs = list(column.items())
        names, index = [name for name, _ in pairs], getattr(column, "index", None)
        # pandas numbers the rows of a table that has no labels, and those numbers name no sample.
        if index is None or index.name is not None or names != list(range(len(names))):
            labels = [f"{name:.15g}" if isinstance(name, float) else str(name) for name in names]
        column = [value for _, value in pairs]
    values = _numbers(f"known: {analyte}", column)
    if values.ndim != 1:
        raise InputError(
            f"known: {analyte} needs a concentration for each sample, as a list or by label."
        )
    return labels, values


def _numbers(name: str, values: Any) -> np.ndarray:
    refusal = InputError(f"{name} must hold finite numbers, with NaN where one is not known.")
    try:
        numbers = np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise refusal from error
    if np.isinf(numbers).any():
        raise refusal
    return numbers


def _keys(labels: Sequence[str]) -> list[Hashable]:
    return label_keys(Mode("", tuple(labels)))[0]


def _check_length(analyte: str, given: int, samples: int) -> None:
    if given != samples:
        raise InputError(
            f"known has {given} values of {analyte} and no labels, and there are {samples} "
            "samples. Label them, or give one for each sample, with NaN where it is not known."
        )


def _check_labels(labels: Sequence[str], samples: Sequence[str]) -> None:
    if not set(_keys(labels)) & set(_keys(samples)):
        raise InputError(
            f"No label of known ({listed('label', labels, 3) if labels else 'it has none'}) names "
            f"a sample ({listed('label', samples, 3)}). Label the concentrations as the data are."
        )
    keys = _keys(labels)
    if repeated := [label for label, key in zip(labels, keys, strict=True) if keys.count(key) > 1]:
        raise InputError(f"known has several rows for {repeated[0]!r}. Give one for each sample.")
