"""Dilution factors, by the names of their samples."""

import os
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from jaxfit._errors import InputError, finite_number
from jaxfit._labelled._tensor import Mode, as_labels, is_a
from jaxfit.data._fluorescence._absorbance import sheets_of
from jaxfit.data._fluorescence._names import companion, names_of
from jaxfit.data._options import Options, listed
from jaxfit.data._tabular._cells import as_text, is_number, is_text, says_total
from jaxfit.data._tabular._sheets import Sheet

_FORMS = (
    "Give one number, the name of a column of the samples' metadata, or a table with the samples' "
    "names first and a column headed dilution."
)
_HEADING = "dilution"


def dilution_of_each(source: Any, samples: Mode, count: int) -> list[float | None]:
    """Each sample's factor, or `None` where `source` has none."""
    names = names_of(samples, count)
    if isinstance(source, str) and source in samples.metadata:
        factors: Sequence[Any] = samples.metadata[source]
    elif isinstance(source, Real):
        factors = [finite_number("dilution", source)] * count
    elif (named := _by_name(source)) is not None:
        known = [name for name, _ in named]
        for name in (name for name in names if known.count(name) > 1):
            raise InputError(f"dilution has several factors for {name!r}. Give one.")
        places = (companion(name, known) for name in names)
        factors = [None if n is None else named[n][1] for n in places]
    elif np.shape(source) == (count,):
        factors = list(source)
    else:
        raise InputError(f"dilution has shape {np.shape(source)}, for {count} samples. {_FORMS}")
    return [_checked(name, factor) for name, factor in zip(names, factors, strict=True)]


def read_dilution(source: Any, options: Options) -> dict[str, float]:
    """The factors in a table's column headed dilution, or in the second of only two columns."""
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"dilution: {path} is neither a file nor a column of metadata. {_FORMS}")
    sheets = [sheet for sheet in sheets_of("dilution", path, options) if sheet.cells.size]
    if len(sheets) != 1 or sheets[0].cells.shape[1] < 2:
        raise InputError(f"dilution: {path} is not one table of two or more columns. {_FORMS}")
    body = _names_and_factors(sheets[0])
    body = body.part([bool(name) and not says_total(name) for name in body.cells[:, 0]])
    names = [as_text(cell) for cell in body.cells[:, 0]]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"{path} has several factors for {listed(sorted(repeated))}. Give one.")
    return dict(zip(names, body.part(columns=[1]).numbers().ravel().tolist(), strict=True))


def _names_and_factors(sheet: Sheet) -> Sheet:
    for row, cells in enumerate(sheet.cells):
        headed = [n for n, cell in enumerate(cells) if _HEADING in as_text(cell).casefold()]
        if len(headed) == 1 and headed[0] > 0 and not any(map(is_number, cells)):
            # R's write.table leaves out the corner, which moves the header one place left.
            is_short = cells[-1] == "" and (sheet.cells[row + 1 :, -1] != "").all()
            return sheet.part(slice(row + 1, None), [0, headed[0] + is_short])
    if sheet.cells.shape[1] > 2:
        raise InputError(f"{sheet.where} needs just one column headed dilution. {_FORMS}")
    is_header = [cell == "" or is_text(cell) for cell in sheet.cells[:, 1]]
    return sheet.part(~np.logical_and.accumulate(is_header))


def _by_name(source: Any) -> list[tuple[str, Any]] | None:
    """`None` for a source that has no names."""
    if isinstance(source, str | os.PathLike):
        source = read_dilution(source, Options())
    elif is_a(source, "xarray", "DataArray") and source.ndim == 1:
        source = source.to_series()
    elif is_a(source, "pandas", "DataFrame"):
        if _HEADING not in source and source.shape[1] != 1:
            raise InputError("dilution needs the samples as its index, and a column dilution.")
        source = source[_HEADING] if _HEADING in source else source.iloc[:, 0]
    if not isinstance(source, Mapping) and not is_a(source, "pandas", "Series"):
        return None
    return [(Mode("", as_labels(np.array([k]))).label(0), v) for k, v in source.items()]


def _checked(name: str, factor: Any) -> float | None:
    if factor is None or (isinstance(factor, Real) and np.isnan(float(factor))):
        return None
    return finite_number(f"The dilution of {name!r}", factor)
