"""Tables whose columns have types: pandas objects and Parquet files."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import SparseTensor
from jaxfit._labelled._tensor import Tensor
from jaxfit.data._damage import reading
from jaxfit.data._memory import require_room
from jaxfit.data._options import TABLE_OPTIONS, Options, listed
from jaxfit.data._tabular._cells import Dialect, as_cell, as_text
from jaxfit.data._tabular._columns import Column, relabelled
from jaxfit.data._tabular._layouts import table_tensor
from jaxfit.data._tabular._table import Table

PARQUET_SUFFIXES = (".parquet", ".pq")


def read_parquet(path: Path, options: Options) -> Tensor | SparseTensor:
    """The table in a Parquet file, or in a folder of its parts."""
    return read_frame(parquet_frame(path), str(path), options)


def parquet_frame(path: Path) -> Any:
    from pyarrow import dataset

    with reading(path, "Parquet"):
        parts = dataset.dataset(
            path, format="parquet", partitioning="hive" if path.is_dir() else None
        )
        require_room((parts.count_rows(), len(parts.schema)), str(path))
        return parts.to_table().to_pandas()


def read_frame(frame: Any, where: str, options: Options) -> Tensor | SparseTensor:
    """The table in a `DataFrame` or `Series`."""
    options.allow("a data frame or Parquet file", *TABLE_OPTIONS)
    own = {str(name).casefold() for name in getattr(frame, "columns", ())}
    lacks_modes = any(str(name).casefold() not in own for name in options.modes or ())
    keeps_index = lacks_modes and bool(options.metadata)
    return table_tensor(frame_table(frame, where, options, keeps_index), options)


def frame_table(frame: Any, where: str, options: Options, keeps_index: bool) -> Table:
    """A named or nested index counts as columns. With `keeps_index`, so do any row labels."""
    if frame.ndim == 1:
        frame = frame.to_frame("value" if frame.name is None or not keeps_index else frame.name)
    if frame.index.nlevels > 1 or frame.index.name is not None:
        frame = frame.reset_index(allow_duplicates=True)
    elif keeps_index and frame.index.tolist() != list(range(len(frame))):
        frame = frame.reset_index(names="", allow_duplicates=True)
    rows = np.flatnonzero(frame.notna().any(axis=1))
    if not rows.size:
        raise InputError(f"{where} has no data. Add a row for each value.")
    columns, nested = [], []
    for name, series in frame.items():
        try:
            columns.append(_column(str(name), series.iloc[rows], options))
        except (TypeError, NotImplementedError):  # its cells cannot be compared
            nested.append(name)
    for name in (n for n in nested if n in (options.variable, *(options.modes or ()), "value")):
        raise InputError(f"{where}: column {name!r} holds lists. Give each value a row of its own.")
    notices = [f"These columns hold lists or records, and were left out: {listed(nested)}."]
    dialect = Dialect(None, options.decimal)
    return Table(where, columns, rows.__getitem__, dialect, notices if nested else [])


def _column(name: str, series: Any, options: Options) -> Column:
    codes, distinct = series.factorize(use_na_sentinel=False)
    entries = distinct.tolist()
    if distinct.dtype == np.float32 and 2 * len(entries) <= len(codes):
        entries = [float(str(entry)) for entry in distinct.to_numpy()]  # so that 0.1 stays 0.1
    cells = [
        "" if absent else as_cell(e) for e, absent in zip(entries, distinct.isna(), strict=True)
    ]
    cells = ["NA" if cell in options.missing else cell for cell in cells]
    return relabelled(Column(as_text(name), entries, codes), cells)
