"""The objects of an R file as arrays, data frames and lists of matrices. No R code is run."""

import warnings
import zoneinfo
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxfit._errors import import_extra
from jaxfit._labelled._tensor import Labels, Mode, Tensor, as_labels
from jaxfit.data._arrays._lists import are_matrices
from jaxfit.data._damage import reading
from jaxfit.data._tabular._cells import Dialect

_VECTORS = ("LGL", "INT", "REAL", "CPLX", "STR")
_Convert = Callable[[Any], Any]


@dataclass(frozen=True)
class Array:
    """A vector or an array, with its `modes` as its names or dimnames give them.

    `values` are masked where they are NA, unless they have a NaN of their own.
    """

    values: np.ndarray
    modes: tuple[Mode, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def numbers(self) -> np.ndarray:
        """With NaN for NA. What is not numbers is left to be refused."""
        is_masked = self.dtype.kind in "biu" and np.ma.isMaskedArray(self.values)
        return np.ma.filled(self.values.astype(float), np.nan) if is_masked else self.values

    def cells(self) -> np.ndarray:
        """As a column or as metadata: numbers with NaN for NA, or else text with "" for it."""
        values, gaps = np.ma.getdata(self.values).ravel(), np.ma.getmaskarray(self.values).ravel()
        is_code = values.dtype.kind == "i" and (np.abs(values[~gaps]) >= 2**53).any()
        if values.dtype.kind in "ifc" and not is_code:
            return self.numbers().ravel()
        return np.where(gaps, "", np.array(as_labels(values.astype(object)), str))


@dataclass(frozen=True)
class Study:
    """A list whose members are all matrices, by their names. An `eemlist` has its `kind`."""

    matrices: dict[str, Any] | list[Any]
    kind: str = "list"
    corrections: tuple[str, ...] = ()


def r_objects(path: Path) -> dict[str, Any]:
    """Each `Array`, `Study` and `DataFrame` by name. A list's parts are `list.part`."""
    rdata = import_extra("rdata", "r")
    with reading(path, "an R data file"), warnings.catch_warnings(action="ignore"):
        parsed = rdata.parser.parse_file(path)
        converter = rdata.conversion.SimpleConverter(default_encoding=parsed.extra.encoding)
        is_workspace = parsed.object.info.type.name == "LIST"
        named = pairs(parsed.object) if is_workspace else {path.stem: parsed.object}
        return dict(part for pair in named.items() for part in _parts(*pair, converter.convert))


def pairs(node: Any) -> dict[str, Any]:
    """The items of one of R's linked lists, by their tags."""
    found = {}
    while node is not None and node.info.type.name == "LIST":
        symbol = node.tag.referenced_object or node.tag
        found[symbol.value.value.decode(errors="replace")], node = node.value
    return found


def part_names(node: Any, convert: _Convert) -> list[str]:
    """The names of a list's parts. A part that has none goes by its number."""
    stored = pairs(node.attributes).get("names")
    names = [""] * len(node.value) if stored is None else convert(stored).tolist()
    return [name or str(number) for number, name in enumerate(names, 1)]


def dimname_labels(stored: Any) -> Any:
    """R keeps every dimname as text, wavelengths too."""
    return None if stored is None else tuple(Dialect().labels(as_labels(np.asarray(stored))))


def _parts(name: str, node: Any, convert: _Convert) -> Iterator[tuple[str, Any]]:
    """Functions, models and the like are passed over."""
    kind, classes = node.info.type.name, _classes(node, convert)
    if kind in _VECTORS:
        yield name, _array(node, convert)
    elif kind == "VEC" and "data.frame" in classes:
        yield name, _frame(node, convert)
    elif kind == "VEC" and node.value and all("eem" in _classes(c, convert) for c in node.value):
        yield name, _eems(node, convert)
    elif kind == "VEC":
        names = [f"{name}.{part}" for part in part_names(node, convert)]
        parts = dict(
            p for pair in zip(names, node.value, strict=True) for p in _parts(*pair, convert)
        )
        yield from parts.items()
        if are_matrices(members := [parts.get(part) for part in names]):
            yield name, _study(node, members, convert)


def _classes(node: Any, convert: _Convert) -> list[str]:
    attributes = pairs(node.attributes)
    return convert(attributes["class"]).tolist() if "class" in attributes else []


def _array(node: Any, convert: _Convert) -> Array:
    # The library cannot take dimnames that are partly absent, so the attributes are read apart.
    attributes = pairs(node.attributes)
    values = convert(replace(node, attributes=None, info=replace(node.info, object=False)))
    values = _typed(values, _classes(node, convert), attributes, convert)
    if "dim" in attributes:
        values = values.reshape(convert(attributes["dim"]), order="F")
    elif "names" in attributes:
        return Array(values, (Mode("mode 0", dimname_labels(convert(attributes["names"]))),))
    return Array(values, _modes(attributes.get("dimnames"), values.ndim, convert))


def _typed(values: Any, classes: list[str], attributes: dict, convert: _Convert) -> np.ndarray:
    """What the stored numbers mean, for the classes in which they are not just numbers."""
    import pandas as pd

    if "factor" in classes:
        levels = np.array(["", *as_labels(convert(attributes["levels"]))])
        return levels[np.ma.filled(values, 0)]
    if "integer64" in classes:  # bit64 keeps its integers in the bytes of doubles
        whole = np.ma.getdata(values).astype(np.float64).view(np.int64)
        return np.ma.masked_equal(whole, np.iinfo(np.int64).min)
    if "Date" not in classes and "POSIXct" not in classes:
        return values
    since = np.ma.filled(np.ma.asarray(values, float), np.nan)
    is_known = np.isfinite(since)
    whole = np.floor(np.where(is_known, since, 0) * (1 if "Date" in classes else 1000))
    times = whole.astype(np.int64).astype("M8[D]" if "Date" in classes else "M8[ms]")
    zone = str(convert(attributes["tzone"])[0]) if "tzone" in attributes else ""
    if "Date" not in classes and zone in zoneinfo.available_timezones():
        times = pd.DatetimeIndex(times, tz="UTC").tz_convert(zone).tz_localize(None).to_numpy()
    return np.where(is_known, np.array(as_labels(times), str), "")


def _modes(dimnames: Any, ndim: int, convert: _Convert) -> tuple[Mode, ...]:
    if dimnames is None:
        return tuple(Mode(f"mode {n}") for n in range(ndim))
    names = part_names(dimnames, convert)
    return tuple(
        Mode(f"mode {n}" if name == str(n + 1) else name, dimname_labels(convert(labels)))
        for n, (name, labels) in enumerate(zip(names, dimnames.value, strict=True))
    )


def _frame(node: Any, convert: _Convert) -> Any:
    """With row names as its index, unless they only number the rows."""
    import pandas as pd

    columns = [pd.Series(cells, name=name) for name, cells in _columns(node, convert)]
    frame = pd.concat(columns, axis=1).replace({"": None}) if columns else pd.DataFrame()
    rows = pairs(node.attributes).get("row.names")
    if columns and rows is not None and rows.info.type.name == "STR":
        frame.index = pd.Index(as_labels(convert(rows)))
    return frame


def _columns(node: Any, convert: _Convert) -> Iterator[tuple[str, np.ndarray]]:
    """A matrix in a data frame is several columns, as R prints it. A list is passed over."""
    for name, child in zip(part_names(node, convert), node.value, strict=True):
        if child.info.type.name not in _VECTORS:
            continue
        array = _array(child, convert)
        cells = array.cells()
        if array.values.size == len(array.values):
            yield name, cells
        elif len(array.shape) == 2:
            heads = array.modes[1]
            for k, column in enumerate(cells.reshape(array.shape).T):
                yield f"{name}.{heads.label(k) if heads.labels else k + 1}", column


def _study(node: Any, members: list[Any], convert: _Convert) -> Study:
    matrices = [m if hasattr(m, "columns") else _as_frame(m) for m in members]
    names = part_names(node, convert)
    has_names = "names" in pairs(node.attributes) and len(set(names)) == len(names)
    return Study(dict(zip(names, matrices, strict=True)) if has_names else matrices)


def _as_frame(array: Array) -> Any:
    """A matrix with any dimnames, in the form that is lined up by label."""
    import pandas as pd

    if not any(mode.labels for mode in array.modes):
        return array.numbers()
    rows, columns = (
        pd.Index(mode.labels or range(size), name=None if mode.name == f"mode {n}" else mode.name)
        for n, (mode, size) in enumerate(zip(array.modes, array.shape, strict=True))
    )
    return pd.DataFrame(array.numbers(), rows, columns)


def _eems(node: Any, convert: _Convert) -> Study:
    """eemR's samples: each has `x` of emission by excitation, and marks of its corrections."""
    matrices, marks = [], []
    for eem in node.value:
        parts = dict(zip(part_names(eem, convert), eem.value, strict=True))
        x, em, ex, sample = (_array(parts[name], convert) for name in ("x", "em", "ex", "sample"))
        name: Labels = as_labels(sample.cells())
        modes = Mode("sample", name), *(Mode("", as_labels(axis.cells())) for axis in (em, ex))
        matrices.append(Tensor(x.numbers().reshape(1, em.shape[0], ex.shape[0]), modes))
        flags = {k: v for k, v in pairs(eem.attributes).items() if k.startswith("is_")}
        marks += [flag for flag, value in flags.items() if np.ma.filled(convert(value), 0).any()]
    return Study(matrices, "eemlist", tuple(marks))
