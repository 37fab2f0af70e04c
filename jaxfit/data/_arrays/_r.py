"""R's .rds and .rda files: arrays with their dimnames, and data frames. No R code is run."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxfit._errors import import_extra
from jaxfit._labelled._sparse import SparseTensor
from jaxfit._labelled._tensor import Mode, Tensor, as_labels, as_tensor
from jaxfit.data._arrays._variables import Variable, choose, with_axes
from jaxfit.data._damage import reading
from jaxfit.data._options import Options
from jaxfit.data._tabular._cells import Dialect
from jaxfit.data._tabular._frames import read_frame

_VECTORS = ("LGL", "INT", "REAL", "CPLX", "STR")


def read_r(path: Path, options: Options) -> Tensor | SparseTensor:
    """The file's array or, if it has none, its one data frame. A list's parts are `list.part`."""
    rdata = import_extra("rdata", "r")
    with reading(path, "an R data file"), warnings.catch_warnings(action="ignore"):
        parsed = rdata.parser.parse_file(path)
        converter = rdata.conversion.SimpleConverter(default_encoding=parsed.extra.encoding)
        is_workspace = parsed.object.info.type.name == "LIST"
        named = _pairs(parsed.object) if is_workspace else {path.stem: parsed.object}
        found = dict(part for pair in named.items() for part in _parts(*pair, converter.convert))
    frames = {name: value for name, value in found.items() if hasattr(value, "columns")}
    arrays = {name: value for name, value in found.items() if name not in frames}
    shapes = {name: values.shape for name, (values, _) in arrays.items()}
    if len(frames) == 1 and all(len(shape) < 3 for shape in shapes.values()):
        return read_frame(next(iter(frames.values())), str(path), options)
    if options.variable in frames:
        return read_frame(frames[options.variable], str(path), replace(options, variable=None))
    options.allow("an R array", "variable")
    shapes |= {name: frame.shape for name, frame in frames.items()}
    wanted = options.variable
    wanted = f"{path.stem}.{wanted}" if f"{path.stem}.{wanted}" in shapes else wanted
    values, modes = arrays[choose(shapes, wanted, path)]
    vectors = {name: np.ma.getdata(v) for name, (v, _) in arrays.items() if v.ndim == 1}
    vectors |= {str(n): _vector(c) for frame in frames.values() for n, c in frame.items()}
    variables = {name: Variable(v.shape, v.copy) for name, v in vectors.items()}
    beside = with_axes(as_tensor(values).values, variables)
    if not any(mode.labels for mode in modes):
        return beside
    return Tensor(beside.values, tuple(map(_joined, modes, beside.modes)))


def _parts(name: str, node: Any, convert: Any) -> Iterator[tuple[str, Any]]:
    """Data frames, and arrays with their modes. Functions, models and the like are passed over."""
    attributes, kind = _pairs(node.attributes), node.info.type.name
    classes = convert(attributes["class"]).tolist() if "class" in attributes else []
    if "data.frame" in classes:
        yield name, convert(node)
    elif "factor" in classes:
        yield name, (_vector(convert(node)), ())
    elif kind == "VEC":
        for part, child in zip(_names(node, convert), node.value, strict=True):
            yield from _parts(f"{name}.{part}", child, convert)
    elif kind in _VECTORS:
        # The library cannot take dimnames that are partly absent, so they are read apart.
        values = convert(replace(node, attributes=None, info=replace(node.info, object=False)))
        if "dim" in attributes:
            values = values.reshape(convert(attributes["dim"]), order="F")
        yield name, (values, _modes(attributes.get("dimnames"), values.ndim, convert))


def _pairs(node: Any) -> dict[str, Any]:
    """The items of one of R's linked lists, by their tags."""
    pairs = {}
    while node is not None and node.info.type.name == "LIST":
        symbol = node.tag.referenced_object or node.tag
        pairs[symbol.value.value.decode(errors="replace")], node = node.value
    return pairs


def _names(node: Any, convert: Any) -> list[str]:
    """The names of a list's parts. A part that has none goes by its number."""
    stored = _pairs(node.attributes).get("names")
    names = [""] * len(node.value) if stored is None else convert(stored).tolist()
    return [name or str(number) for number, name in enumerate(names, 1)]


def _modes(dimnames: Any, ndim: int, convert: Any) -> tuple[Mode, ...]:
    if dimnames is None:
        return tuple(Mode(f"mode {n}") for n in range(ndim))
    return tuple(
        Mode(f"mode {n}" if name == str(n + 1) else name, _labels(convert(labels)))
        for n, (name, labels) in enumerate(
            zip(_names(dimnames, convert), dimnames.value, strict=True)
        )
    )


def _labels(stored: Any) -> Any:
    """R keeps every dimname as text, wavelengths too."""
    return None if stored is None else tuple(Dialect().labels(as_labels(np.asarray(stored))))


def _vector(column: Any) -> np.ndarray:
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    return np.array(as_labels(column.to_numpy(object, na_value="")))


def _joined(own: Mode, beside: Mode) -> Mode:
    """The array's own mode, with the vectors beside it as metadata."""
    if own.labels is None:
        return beside if own.name.startswith("mode ") else replace(beside, name=own.name)
    axis = {} if beside.labels in (None, own.labels) else {beside.name: beside.labels}
    return replace(own, metadata={**axis, **beside.metadata})
