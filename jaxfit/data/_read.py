"""`read`: from a source of any form to the reader for that form."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from jaxfit._errors import InputError
from jaxfit._tensor import Tensor, as_tensor
from jaxfit.data._collections import read_folder, read_workbook
from jaxfit.data._examples import read_example
from jaxfit.data._frames import read_frame, read_parquet
from jaxfit.data._long import read_long_text
from jaxfit.data._matlab import read_mat
from jaxfit.data._netcdf import read_netcdf, read_xarray
from jaxfit.data._numpy import read_npy, read_npz
from jaxfit.data._options import Options
from jaxfit.data._sheets import TEXT_SUFFIXES, WORKBOOK_SUFFIXES

_READERS: dict[str, Callable[[Path, Options], Tensor]] = {
    ".npy": read_npy,
    ".npz": read_npz,
    ".mat": read_mat,
    **dict.fromkeys(TEXT_SUFFIXES, read_long_text),
    **dict.fromkeys(WORKBOOK_SUFFIXES, read_workbook),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".nc", ".nc4", ".cdf", ".netcdf"), read_netcdf),
}


def read(
    source: Any,
    *,
    variable: str | None = None,
    modes: Sequence[str] | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    included_only: bool = False,
) -> Tensor:
    """Read a tensor, with the names and labels of its modes. NaN marks what is missing.

    Whatever the reader skipped or decided is in the result's `notices`.

    Args:
        source: A file, a folder of matrices, `"example:NAME"`, a long table as a pandas
            `DataFrame`, an xarray `DataArray` or `Dataset`, or any array.
        variable: The array to take from a file with several, or a long table's column of values.
        modes: The columns of a long table that are modes, in the order wanted.
        sheet: The sheet of a workbook that holds a long table.
        decimal: `"."` or `","`, for numbers such as 1,234 that could be read with either.
        encoding: The encoding of text files that are not UTF-8, such as `"cp1252"`.
        included_only: Keep only the levels that a PLS_Toolbox DataSet marks as included.

    Raises:
        InputError: The source cannot be read, or could be read in more than one way.

    >>> import pandas as pd
    >>> table = pd.DataFrame({"site": ["a", "b"], "day": 1, "ion": "Na", "value": [2.0, 3.0]})
    >>> read(table).modes[0]
    Mode(name='site', labels=('a', 'b'))
    """
    options = Options(variable, modes, sheet, decimal, encoding, included_only)
    if isinstance(source, str) and source.startswith("example:"):
        return read_example(source.removeprefix("example:"), options)
    if isinstance(source, str | os.PathLike):
        return _read_path(Path(source).expanduser(), options)
    if _is_a(source, "pandas", "DataFrame", "Series"):
        return read_frame(source, "the table", options)
    if _is_a(source, "xarray", "DataArray", "Dataset"):
        return read_xarray(source, "the dataset", options)
    options.allow("an array")
    return as_tensor(source)


def _is_a(source: Any, library: str, *classes: str) -> bool:
    """`isinstance`, without the cost of importing a library that the caller has not used."""
    module = sys.modules.get(library)
    return module is not None and isinstance(source, tuple(getattr(module, c) for c in classes))


def _read_path(path: Path, options: Options) -> Tensor:
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a file, a folder or example:NAME.")
    reader = read_folder if path.is_dir() else _READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(
            f"{path} is not of a type that jaxfit reads. Save it as one of: {', '.join(_READERS)}."
        )
    return as_tensor(reader(path, options))
