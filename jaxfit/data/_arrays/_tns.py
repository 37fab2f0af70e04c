"""FROSTT's and Tensor Toolbox's text files: a line an entry, with its indices counted from 1."""

import gzip
import math
import re
import warnings
from itertools import chain, islice
from pathlib import Path

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._sparse import SparseTensor, as_sparse, check_levels
from jaxfit._labelled._tensor import Tensor, as_tensor, check_shape, modes_of
from jaxfit.data._damage import reading
from jaxfit.data._entries import with_zeros
from jaxfit.data._memory import require_bytes
from jaxfit.data._options import Options

_GROWTH = 8  # bytes of arrays for a byte of text
_BYTES_A_LEVEL = 64  # one start of rank 1 keeps several vectors: loadings, gradient and step
_TOOLBOX_HEADER = re.compile(rb"(\xef\xbb\xbf)?\s*(sp)?tensor\s*[\r\n]\s*\d+\s*[\r\n]")


def has_toolbox_header(path: Path) -> bool:
    """Whether a file starts as Tensor Toolbox's `export_data` does, under whatever name."""
    with path.open("rb") as file:
        return bool(_TOOLBOX_HEADER.match(file.read(64)))


def read_tns(path: Path, options: Options) -> Tensor | SparseTensor:
    """The file's entries, with zeros elsewhere."""
    options.allow("a .tns file", "sparse", *(["absent"] if options.omits_zeros else []))
    require_bytes(_GROWTH * path.stat().st_size, f"Reading {path}", "Use a part of it.")
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path, "a .tns file"), opener(path, "rt", encoding="utf-8-sig") as file:
        lines = (line for line in file if line.strip() and not line.lstrip().startswith(("#", "%")))
        top = list(islice(lines, 4))
        length, shape, count = _header([line.split() for line in top])
        with warnings.catch_warnings(action="ignore"):  # about a file with no entries
            rows = np.loadtxt(chain(top[length:], lines), ndmin=2)
    if count is not None and count != (rows.size if length == 3 else len(rows)):
        raise InputError(
            f"{path} announces {count:,} entries, and has another number. Copy it again."
        )
    if length == 3:
        options.allow("a dense .tns file")
        return as_tensor(rows.reshape(shape, order="F"))
    if not rows.size:
        raise InputError(f"{path} has no entries. Give a line for each that is not zero.")
    entries = _entries(rows, shape, path)
    check_levels(entries)
    require_bytes(
        _BYTES_A_LEVEL * sum(entries.shape),
        f"The loadings of {path}, whose indices go up to {max(entries.shape):,},",
        "Number the levels that occur with no gaps.",
    )
    return with_zeros(entries, str(path), options)


def _header(top: list[list[str]]) -> tuple[int, tuple[int, ...], int | None]:
    """How many lines it takes, and the shape and the count of entries that it gives, if any."""
    match top:
        case [["sptensor"], [_], shape, [count]]:
            return 4, tuple(map(int, shape)), int(count)
        case [["tensor"], [_], shape, *_]:
            return 3, tuple(map(int, shape)), math.prod(map(int, shape))
        case [[order, *count], shape, *_] if len(count) <= 1 and order == str(len(shape)):
            return 2, tuple(map(int, shape)), int(count[0]) if count else None
    return 0, (), None


def _entries(rows: np.ndarray, shape: tuple[int, ...], path: Path) -> SparseTensor:
    places, values = rows[:, :-1], rows[:, -1]
    if shape and len(shape) != places.shape[1]:
        raise InputError(
            f"{path} announces {len(shape)} modes, and its entries have another number."
        )
    check_shape(shape or (1,) * places.shape[1])
    is_index = (places >= 1) & (places <= (shape or 2**53)) & (places == np.floor(places))
    for row in np.flatnonzero(~is_index.all(axis=1))[:1]:
        limit = f", up to {shape}" if shape else ""
        raise InputError(
            f"{path}, entry {row + 1}: {' '.join(f'{n:g}' for n in places[row])} is not a place in "
            f"the tensor. Indices are whole numbers counted from 1{limit}."
        )
    indices = places.astype(np.int64) - 1
    shape = shape or tuple((indices.max(axis=0) + 1).tolist())
    modes = modes_of(None, len(shape))
    counts = as_sparse(SparseTensor(indices, np.ones(len(values)), shape, modes))
    for at in (counts.indices[counts.values > 1][:1] + 1).tolist():
        raise InputError(f"{path} gives the entry {tuple(at)} twice. Add them up, or delete one.")
    return SparseTensor(indices, values, shape, modes)
