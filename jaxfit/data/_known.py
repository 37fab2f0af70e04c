"""Reading known concentrations: a row a sample, and a column an analyte."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Mode, Tensor
from jaxfit.data._arrays._matfile import mat_variables
from jaxfit.data._arrays._matlab import _dataset
from jaxfit.data._damage import reading
from jaxfit.data._options import Options, listed
from jaxfit.data._tabular._cells import as_text, is_number, is_text, says_total
from jaxfit.data._tabular._sheets import TEXT_SUFFIXES, Sheet, text_sheet
from jaxfit.data._tabular._xlsx import WORKBOOK_SUFFIXES, workbook_sheets
from jaxfit.data._writing import PathLike

_LAYOUT = "Give a header, then a row for each sample: its label, and each analyte's concentration."


def read_known(
    path: PathLike,
    variable: str | None = None,
    *,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Any:
    """Known concentrations, as the pandas `DataFrame` that `cp.calibrate` takes.

    Args:
        path: A text table or a workbook, with the analytes in its header and the samples' labels
            in its first column; or a .mat file with a matrix or a DataSet of samples by analytes.
        variable: The variable or the sheet to read, if the file has several.
        decimal, encoding: As for `read`.
    """
    import pandas as pd

    path, options = Path(path).expanduser(), Options(decimal=decimal, encoding=encoding)
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give a table of known concentrations.")
    if path.suffix.lower() == ".mat":
        table = _from_mat(path, variable)
    else:
        table = _from_sheet(_sheet(path, variable, options))
    (samples, analytes), columns = table.modes, range(table.shape[1])
    names = [analytes.label(k) if analytes.labels else f"analyte {k}" for k in columns]
    index = pd.Index(list(samples.labels), name=samples.name) if samples.labels else None
    return pd.DataFrame(table.values, index, pd.Index(names))


def _sheet(path: Path, name: str | None, options: Options) -> Sheet:
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        sheets = {s.name: s for s in workbook_sheets(path, options)[0] if s.cells.size}
        return sheets[_choose(list(sheets), list(sheets), name, path)]
    if path.suffix.lower() not in TEXT_SUFFIXES:
        raise InputError(f"{path}: save known concentrations as .csv, .xlsx or .mat.")
    if name is not None:
        raise InputError(f"{path} holds one table, and no {name!r}. Leave out the variable.")
    return text_sheet(path, options, columns=2)


def _from_sheet(sheet: Sheet) -> Tensor:
    # The header is the first row that names the last column. Titles above it are shorter.
    filled = sheet.cells != ""
    if min(filled.shape) < 2:
        raise InputError(f"{sheet.where} has no concentrations. {_LAYOUT}")
    sheet = sheet.part(slice(int(np.argmax(filled[:, -1])), None))
    sheet = _without_notes(sheet)
    header, body = sheet.cells[0], sheet.part(slice(1, None))
    if any(cell == "" or is_number(cell) for cell in header[1:]):
        raise InputError(f"{sheet.place(0)} does not name every analyte. {_LAYOUT}")
    body = body.part([not says_total(label) for label in body.cells[:, 0]])
    for row in np.flatnonzero(body.cells[:, 0] == ""):
        raise InputError(f"{body.place(int(row))} has no label. Label it or delete it.")
    values = body.part(columns=slice(1, None)).numbers()
    labels: Any = tuple(sheet.dialect.labels(list(body.cells[:, 0])))
    modes = Mode(as_text(header[0]), labels), Mode("analyte", tuple(map(as_text, header[1:])))
    return Tensor(values, modes)


def _without_notes(sheet: Sheet) -> Sheet:
    """The labels, and the columns that hold a number."""
    columns = sheet.cells[1:].T
    kept = [True, *(any(map(is_number, column)) for column in columns[1:])]
    for n, column in enumerate(columns):
        could_be_labels = (
            not kept[n] and all(map(is_text, column)) and len(set(column)) == len(column)
        )
        if could_be_labels and len(column) and all(map(is_number, columns[0])):
            raise InputError(
                f"{sheet.place(0, n)} may head the samples' labels, and so may the first column. "
                "Put the labels first, or delete this column."
            )
    if not any(kept[1:]):
        raise InputError(f"{sheet.where} has no concentrations. {_LAYOUT}")
    return sheet.part(columns=kept)


def _from_mat(path: Path, wanted: str | None) -> Tensor:
    with reading(path, "a MATLAB file"), mat_variables(path) as stored:
        datasets = [
            name.removesuffix(".axisscale") for name in stored if name.endswith(".axisscale")
        ]
        arrays = {name: v for name, v in stored.items() if name.rpartition(".")[0] not in datasets}
        arrays |= {name: stored[f"{name}.data"] for name in datasets}
        tables = {name: v for name, v in arrays.items() if len(v.shape) == 2}
        matrices = [name for name, v in tables.items() if min(v.shape) > 1]
        name = _choose(list(tables), matrices, wanted, path)
        if name in datasets:
            fields = {n.removeprefix(f"{name}."): v for n, v in stored.items()}
            return _dataset({n: fields[n] for n in fields if f"{name}.{n}" in stored}, False)
        values = tables[name].load()
    values = values.T if len(values) == 1 else values
    return Tensor(values, (Mode("sample"), Mode("analyte")))


def _choose(names: list[str], likely: list[str], wanted: str | None, path: Path) -> str:
    if wanted is None and len(likely) == 1:
        return likely[0]
    if wanted is None or wanted not in names:
        raise InputError(
            f"Name the table of concentrations in {path} with --known-variable (variable= in "
            f"Python). It holds {listed(names, 20) or 'none'}."
        )
    return wanted
