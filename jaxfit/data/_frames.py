"""Long tables whose columns have types: pandas objects and Parquet files."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._tensor import Tensor
from jaxfit.data._cells import Dialect, as_text
from jaxfit.data._columns import Column, relabelled
from jaxfit.data._damage import reading
from jaxfit.data._long import LongTable, long_tensor
from jaxfit.data._memory import require_room
from jaxfit.data._options import Options
from jaxfit.data._sheets import as_cell


def read_parquet(path: Path, options: Options) -> Tensor:
    """The long table in a Parquet file."""
    from pyarrow import parquet

    with reading(path, "Parquet"), parquet.ParquetFile(path) as file:
        require_room((file.metadata.num_rows, file.metadata.num_columns), str(path))
        frame = file.read().to_pandas()
    return read_frame(frame, str(path), options)


def read_frame(frame: Any, where: str, options: Options) -> Tensor:
    """The long table in a `DataFrame` or `Series`. A named or nested index counts as columns."""
    options.allow("a data frame or Parquet file", "variable", "modes", "decimal")
    if frame.ndim == 1:
        frame = frame.to_frame("value")
    if frame.index.nlevels > 1 or frame.index.name is not None:
        frame = frame.reset_index(allow_duplicates=True)
    rows = np.flatnonzero(frame.notna().any(axis=1))
    if not rows.size:
        raise InputError(f"{where} has no data. Add a row for each value.")
    columns = [_column(str(name), series.iloc[rows]) for name, series in frame.items()]
    table = LongTable(where, columns, rows.__getitem__, Dialect(None, options.decimal))
    return long_tensor(table, options)


def _column(name: str, series: Any) -> Column:
    codes, distinct = series.factorize(use_na_sentinel=False)
    entries = distinct.tolist()
    if distinct.dtype == np.float32 and 2 * len(entries) <= len(codes):
        entries = [float(str(entry)) for entry in distinct.to_numpy()]  # so that 0.1 stays 0.1
    cells = [
        "" if absent else as_cell(e) for e, absent in zip(entries, distinct.isna(), strict=True)
    ]
    return relabelled(Column(as_text(name), entries, codes), cells)
