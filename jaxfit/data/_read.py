"""`read`: from a source of any form to the reader for that form."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import SparseTensor, as_sparse, check_levels, is_sparse
from jaxfit._labelled._tensor import Tensor, as_tensor, check_shape, is_a
from jaxfit.data import _amend
from jaxfit.data._arrays._examples import read_example
from jaxfit.data._arrays._lists import read_list
from jaxfit.data._arrays._matlab import read_mat
from jaxfit.data._arrays._netcdf import read_netcdf, read_xarray
from jaxfit.data._arrays._numpy import read_npy, read_npz
from jaxfit.data._arrays._r import R_SUFFIXES, read_r
from jaxfit.data._arrays._tns import has_toolbox_header, read_tns
from jaxfit.data._entries import with_zeros
from jaxfit.data._metadata._fold import folded, lacked_modes
from jaxfit.data._metadata._join import has_column, joined
from jaxfit.data._metadata._match import matches
from jaxfit.data._metadata._tables import metadata_table
from jaxfit.data._options import Options
from jaxfit.data._tabular._files import read_matrices, read_text, read_workbook
from jaxfit.data._tabular._folders import entries_of, is_pattern, read_folder, table_files
from jaxfit.data._tabular._frames import PARQUET_SUFFIXES, read_frame, read_parquet
from jaxfit.data._tabular._sheets import TEXT_SUFFIXES
from jaxfit.data._tabular._xlsx import WORKBOOK_SUFFIXES

_Reader = Callable[[Path, Options], Tensor | SparseTensor]
_READERS: dict[str, _Reader] = {
    ".npy": read_npy,
    ".npz": read_npz,
    ".mat": read_mat,
    **dict.fromkeys(TEXT_SUFFIXES, read_text),
    **dict.fromkeys(WORKBOOK_SUFFIXES, read_workbook),
    **dict.fromkeys(PARQUET_SUFFIXES, read_parquet),
    **dict.fromkeys((".nc", ".nc4", ".cdf", ".netcdf"), read_netcdf),
    **dict.fromkeys(R_SUFFIXES, read_r),
    **dict.fromkeys((".tns", ".tns.gz"), read_tns),
}
_INSTRUMENT_READERS = (read_text, read_workbook, read_folder)  # whose data may be saturated


def read(
    source: Any,
    *,
    variable: str | None = None,
    modes: Sequence[str] | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    included_only: bool = False,
    layout: str | None = None,
    absent: str | None = None,
    missing: float | str | Iterable[float | str] | None = None,
    sparse: bool | None = None,
    labels: Mapping[Any, Any] | None = None,
    sort: bool = False,
    ragged: bool = False,
    separator: str | None = None,
    header: int | None = None,
    row_labels: bool | None = None,
    names: Mapping[Any, str] | None = None,
    metadata: Any = None,
    repeats: str | None = None,
    view: bool = False,
) -> Any:
    """Read a tensor, with the names and labels of its modes. NaN marks what is missing.

    The result is a `Tensor`, or a `SparseTensor` for large data that omit their zeros. Whatever
    the reader skipped or decided is in its `notices`.

    Args:
        source: A file, a folder of matrices, a pattern such as `"scans/*_eem.dat"`,
            `"example:NAME"`, a table as a pandas `DataFrame`, an xarray `DataArray` or `Dataset`,
            any array, dense or sparse, or a list of matrices or data frames.
        variable: The array to take from a file with several, or a long table's column of values.
        modes: The columns of a table that are modes, in the order wanted. Metadata may be named
            too, and then replace the mode that they describe.
        sheet: The sheet of a workbook that holds a table.
        decimal: `"."` or `","`, for numbers such as 1,234 that could be read with either.
        encoding: The encoding of text files that are not UTF-8, such as `"cp1252"`.
        included_only: Keep only the levels that a PLS_Toolbox DataSet marks as included.
        layout: `"long"` or `"wide"` for a table. For a sample, `"matrix"`, `"paired-columns"`,
            `"numbered-scans"`, `"stacked-scans"`, `"scan-settings"` or `"range-header"`.
        absent: What a row that a long table omits means: `"missing"` (the default) or `"zero"`.
        missing: A code for missing or off-scale values, or several: numbers, or text in a table.
        sparse: Whether data that omit their zeros stay sparse. By default, large ones do.
        labels: For a mode, a label for each level.
        sort: Put the levels of every numeric axis in rising order.
        ragged: Read slices for `cp.parafac2`, which must share their columns and need not share
            their rows. The shorter ones end in missing rows.
        separator: The character between the cells of a text file. `" "` is any run of spaces.
        header: The row of the file that names the columns, counted from 0, or `False` for none.
        row_labels: Whether the first column holds labels, and not data.
        names: For a mode, a new name. It may end with a unit, as `"emission (nm)"` does.
        metadata: A table with a row for each level of some mode, as a file or a `DataFrame`, or a
            list of such tables. It is joined by label, and its columns may be the `modes`.
        repeats: `"mean"` or `"sum"`, to combine the rows or samples that fall in the same place.
        view: Read a view for `cp.coupled`, which may be a matrix: a table with a row a sample, or
            a long one with two modes.

    Raises:
        InputError: The source cannot be read, or could be read in more than one way.

    >>> import pandas as pd
    >>> table = pd.DataFrame({"site": ["a", "b"], "day": 1, "ion": "Na", "value": [2.0, 3.0]})
    >>> read(table).modes[0]
    Mode(name='site', labels=('a', 'b'))
    """
    options = Options.of(
        variable=variable,
        modes=modes,
        sheet=sheet,
        decimal=decimal,
        encoding=encoding,
        included_only=included_only,
        layout=layout,
        absent=absent,
        missing=missing,
        sparse=sparse,
        labels=labels,
        sort=sort,
        ragged=ragged,
        separator=separator,
        header=header,
        row_labels=row_labels,
        names=names,
        metadata=metadata,
        repeats=repeats,
        view=view,
    )
    return read_with(source, options)


def read_with(source: Any, options: Options) -> Any:
    """As `read`. Afterwards, `options.settled` says how the source was taken."""
    options = replace(options, metadata=[metadata_table(m, options) for m in options.metadata])
    reader, where = None, "the data"
    if isinstance(source, str | os.PathLike) and not _is_example(source):
        path = Path(source).expanduser()
        reader, where = _reader(path), str(path)
        found = reader(path, options)
    else:
        found = _read_object(source, options)
    if options.sparse and not isinstance(found, SparseTensor):
        raise InputError("Only a table that omits its zeros can be sparse. Set absent to zero.")
    tensor: Any = (
        found if isinstance(found, SparseTensor) else as_tensor(found, options.fewest_modes)
    )
    tensor = _amend.with_missing(tensor, options.missing_numbers)
    tensor = _amend.noting_saturation(tensor) if reader in _INSTRUMENT_READERS else tensor
    tensor = _with_modes_and_metadata(tensor, options, where)
    check_shape(tensor.shape, 2 if options.view else 3)
    return _amend.ascending(tensor) if options.sort else tensor


def _with_modes_and_metadata(tensor: Any, options: Options, where: str) -> Any:
    """Names and labels are for the modes that result, and a table may be about those too."""
    later = []
    for table in options.metadata:
        places_samples = all(has_column(table, name) for name in options.modes or ())
        if lacked_modes(tensor.modes, options) and (places_samples or matches(table, tensor.modes)):
            tensor = joined(tensor, table)
        else:
            later.append(table)
    tensor = folded(tensor, options, where)
    tensor = _amend.with_names_and_labels(tensor, options.names, options.labels)
    return functools.reduce(joined, later, tensor)


def read_samples(path: Path, options: Options) -> Tensor:
    """As `read`, but a text file or a workbook is taken to hold matrices, and may have just one."""
    reader = _reader(path)
    if reader in (read_text, read_workbook):
        found = read_matrices(path, options)
    else:
        found = reader(path, options if reader is read_folder else Options())
    return _amend.with_missing(as_tensor(found), options.missing_numbers)


def _is_example(source: Any) -> bool:
    return isinstance(source, str) and source.startswith("example:")


def _read_object(source: Any, options: Options) -> Tensor | SparseTensor:
    if _is_example(source):
        return read_example(source.removeprefix("example:"), options)
    if is_a(source, "pandas", "DataFrame", "Series"):
        return read_frame(source, "the table", options)
    if is_a(source, "xarray", "DataArray", "Dataset"):
        return read_xarray(source, "the dataset", options)
    if is_sparse(source):
        options.allow("a sparse array", "sparse")
        entries = as_sparse(source)
        check_levels(entries)
        return with_zeros(entries, "the array", options) if options.sparse is False else entries
    options.allow("an array")
    if isinstance(source, list | tuple | Mapping):
        return read_list(source, options)
    return as_tensor(source, options.fewest_modes)


def _reader(path: Path) -> _Reader:
    if is_pattern(path):
        return read_folder
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a file, a folder or example:NAME.")
    if path.is_dir():
        return read_parquet if _is_parquet_folder(path) else read_folder
    for suffix, reader in _READERS.items():
        if path.name.lower().endswith(suffix):
            return read_tns if reader is read_text and has_toolbox_header(path) else reader
    raise InputError(
        f"{path} is not of a type that jaxfit reads. Save it as one of: {', '.join(_READERS)}."
    )


def _is_parquet_folder(folder: Path) -> bool:
    """Whether it is one table in parts, as Spark, Arrow and pandas write them."""
    entries = [path for path in entries_of(folder) if not path.name.startswith("_")]
    is_part = [
        p.suffix.lower() in PARQUET_SUFFIXES or ("=" in p.name and p.is_dir()) for p in entries
    ]
    has_parquet = any(is_part) and any(any(folder.rglob(f"*{s}")) for s in PARQUET_SUFFIXES)
    return has_parquet and not table_files(entries)
