"""`read_model`: from a file of any tool to the reader for its layout."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jaxfit._errors import InputError
from jaxfit._labelled._given import GivenModel
from jaxfit.data._models._matlab import read_mat_model
from jaxfit.data._models._r import read_r_model
from jaxfit.data._models._tables import model_of_tables
from jaxfit.data._options import Options
from jaxfit.data._tabular._folders import entries_of, is_pattern, table_files
from jaxfit.data._tabular._sheets import TEXT_SUFFIXES, Sheet, text_sheet
from jaxfit.data._tabular._xlsx import WORKBOOK_SUFFIXES, workbook_sheets
from jaxfit.data._writing import MANIFEST, PathLike

_READERS = {".mat": read_mat_model, **dict.fromkeys((".rds", ".rda", ".rdata"), read_r_model)}
_FORMS = "Give a .mat, .rds or .rda file, or a folder with a CSV file for each mode."


def read_model(
    path: PathLike | Sequence[PathLike],
    variable: str | None = None,
    *,
    decimal: str | None = None,
    encoding: str | None = None,
) -> GivenModel:
    """A model that another tool fitted, with its labels and the constraints that its file records.

    It has `weights` and `factors`, as `cp.as_terms` gives them, and `modes`.

    Args:
        path: An R file from multiway or staRdom; a MATLAB file from the N-way toolbox, drEEM or
            Tensor Toolbox; or a table for each mode, as a folder, a pattern, a list of files or
            a workbook's sheets.
        variable: Which of a file's models to read: its name, such as `"pf3.4"` for the fourth in
            the list `pf3`, or `"pf3:6"` for the one of rank 6. If it is needed, the error lists
            them all.
        decimal, encoding: As for `read`.

    Raises:
        InputError: There is no such model, or it is of another kind, or has NaN.
    """
    options = Options(decimal=decimal, encoding=encoding)
    given = [path] if isinstance(path, str | os.PathLike) else path
    if not isinstance(given, Sequence) or not all(isinstance(p, str | os.PathLike) for p in given):
        raise InputError(f"{_FORMS} For a model in memory, use cp.as_terms.")
    if not given or "" in given:  # an unset shell variable must not mean 'here'
        raise InputError(f"The model's path is empty. {_FORMS}")
    paths = [Path(p).expanduser() for p in given]
    for lacking in (p for p in paths if not p.exists() and not is_pattern(p)):
        raise InputError(f"{lacking} does not exist. {_FORMS}")
    reader = _READERS.get(paths[0].suffix.lower())
    if reader and len(paths) == 1 and paths[0].is_file():
        options.allow("a model from R or MATLAB")
        return reader(paths[0], None if variable is None else str(variable))
    source = ", ".join(map(str, paths))
    if variable is not None:
        raise InputError(f"{source} can hold only one model. Leave out the variable.")
    files = [file for place in paths for file in _files(place)]
    return model_of_tables([sheet for file in files for sheet in _sheets(file, options)], source)


def _files(place: Path) -> list[Path]:
    """In the order of their names, with 2 before 10."""
    if (place / MANIFEST).exists() or place.suffix.lower() == ".npz":
        raise InputError(f"{place} is not another tool's model. data.load opens jaxfit's own.")
    files = [place] if place.is_file() else table_files(entries_of(place))
    return sorted(files, key=lambda p: re.sub(r"\d+", lambda m: m[0].zfill(20), p.name.casefold()))


def _sheets(file: Path, options: Options) -> list[Sheet]:
    if file.suffix.lower() in TEXT_SUFFIXES:
        return [text_sheet(file, options, columns=2)]
    if file.suffix.lower() not in WORKBOOK_SUFFIXES:
        raise InputError(f"{file} is not of a type that holds a model. {_FORMS}")
    sheets = [sheet for sheet in workbook_sheets(file, options)[0] if sheet.cells.size]
    return [replace(sheets[0], name=file.stem)] if len(sheets) == 1 else sheets
