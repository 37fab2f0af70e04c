"""Reading a table of metadata, from a file of any tabular form or from a data frame."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import is_a
from jaxfit.data._arrays._r import R_SUFFIXES, r_frames
from jaxfit.data._options import Options, listed
from jaxfit.data._tabular import _header
from jaxfit.data._tabular._frames import PARQUET_SUFFIXES, frame_table, parquet_frame
from jaxfit.data._tabular._sheets import TEXT_SUFFIXES, Sheet, text_sheet
from jaxfit.data._tabular._table import Table, plain_table
from jaxfit.data._tabular._xlsx import WORKBOOK_SUFFIXES, workbook_sheets

_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES, *R_SUFFIXES)


def metadata_table(source: Any, options: Options) -> Table:
    """It is spelled as the data are, and has its own separator and header.

    `FILE:NAME` is a sheet of a workbook, or a data frame of an R file.
    """
    own = Options(decimal=options.decimal, encoding=options.encoding, missing=options.missing)
    if is_a(source, "pandas", "DataFrame", "Series"):
        return frame_table(source, "the metadata", own, keeps_index=True)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"metadata must be a file or a DataFrame, not a {type(source).__name__}.")
    path, name = _path_and_name(source)
    suffix = path.suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        sheets = {s.name: s for s in workbook_sheets(path, own)[0] if s.cells.size}
        return _sheet_table(_chosen(sheets, name, path), options)
    if suffix in R_SUFFIXES:
        return frame_table(_chosen(r_frames(path), name, path), str(source), own, keeps_index=True)
    if name is not None or suffix not in _SUFFIXES:
        raise InputError(f"metadata: give a table that ends in one of {', '.join(_SUFFIXES)}.")
    if suffix in PARQUET_SUFFIXES:
        return frame_table(parquet_frame(path), str(path), own, keeps_index=True)
    return _sheet_table(text_sheet(path, own, columns=2), options)


def _path_and_name(source: Any) -> tuple[Path, str | None]:
    file, _, name = str(source).rpartition(":")
    for path, part in ((Path(source).expanduser(), None), (Path(file).expanduser(), name)):
        if path.is_file():
            return path, part
    raise InputError(f"metadata: {source} is not a file. Give a table with a row for each label.")


def _chosen(tables: Mapping[str, Any], name: str | None, path: Path) -> Any:
    if name is not None and name in tables:
        return tables[name]
    if name is None and len(tables) == 1:
        return next(iter(tables.values()))
    raise InputError(
        f"metadata: {path} has the tables {listed(tables, 20) or '(none)'}. Name one, as in "
        f"'{path}:NAME'."
    )


def _sheet_table(sheet: Sheet, options: Options) -> Table:
    sheet = _header.without_comments(sheet)
    sheet = sheet.part([not str(row[0]).startswith("#q2:") for row in sheet.cells])  # QIIME's types
    if min(sheet.cells.shape) < 2:
        raise InputError(
            f"{sheet.where} is not a table of metadata. That has a header, a column of labels, "
            "and a column for each thing that is known of them."
        )
    at = _header.row_naming(sheet, options.modes or ())
    at = _header.first_full_row(sheet) if at is None else at
    body = sheet.part(slice(at + 1, None))
    body = body.part((body.cells != sheet.cells[at]).any(axis=1))  # joined files repeat the header
    if not len(body.cells):
        raise InputError(f"{sheet.where} has a header and no data. Add a row for each label.")
    names = _header.names_in(sheet.cells[at], body.cells)
    for name in (name for name in names if name and names.count(name) > 1):
        raise InputError(f"{sheet.where} has several columns called {name!r}. Rename one.")
    return plain_table(names, body, [])
