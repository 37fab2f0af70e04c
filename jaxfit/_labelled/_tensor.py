"""An array with named, labelled modes: what readers return and what fits accept."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._netcdf_gaps import with_netcdf_gaps

Labels = tuple[str, ...] | tuple[float, ...]

_SPARSE_KINDS = (
    ("jaxfit._labelled._sparse", "SparseTensor"),
    ("scipy.sparse", "sparray", "spmatrix"),
    ("pyttb", "sptensor"),
    ("sparse", "SparseArray"),
    ("jax.experimental.sparse", "BCOO"),
)
NEVER_DENSE = (
    "This step needs every entry of the tensor, and sparse data are never made dense. If they fit "
    "in memory, read them with --no-sparse (sparse=False in data.read)."
)


@dataclass(frozen=True)
class Mode:
    """One mode's name, and a label for each of its levels (all text or all numbers), if any.

    `metadata` has whatever else is known of the levels, such as each taxon's genus: a name, and
    a value for each level, with "" or NaN where it is unknown. `role` is "emission" or
    "excitation" once preprocessing has taken the mode as that. Equality ignores both.
    """

    name: str
    labels: Labels | None = None
    metadata: Mapping[str, Labels] = field(default_factory=dict, compare=False, repr=False)
    role: str | None = field(default=None, compare=False, repr=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"metadata": {}} | state)  # the first release pickled none

    @property
    def is_numeric(self) -> bool:
        """Whether the labels are positions on an axis, such as wavelengths."""
        return bool(self.labels) and not isinstance(self.labels[0], str)

    def label(self, level: int) -> str:
        """The text that names a level: its label, or else its index."""
        label = level if self.labels is None else self.labels[level]
        return label if isinstance(label, str) else f"{label:.15g}"

    def take(self, levels: Sequence[int]) -> "Mode":
        """The mode with only these levels. Those without labels get their old indices, as text."""

        def some(values: Any) -> Any:
            return tuple(values[level] for level in levels)

        labels = tuple(map(str, levels)) if self.labels is None else some(self.labels)
        metadata = {name: some(v) for name, v in self.metadata.items()}
        return Mode(self.name, labels, metadata, self.role)


@dataclass(frozen=True, eq=False)
class Tensor:
    """float64 `values` (NaN means missing), their `modes`, and `notices` for the user."""

    values: np.ndarray
    modes: tuple[Mode, ...]
    notices: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __getitem__(self, levels: Any) -> "Tensor":
        """Some levels of the first mode, with their labels: how scikit-learn takes a fold."""
        first, *rest = levels if isinstance(levels, tuple) else (levels,)
        chosen = np.arange(len(self.values))[first]
        if chosen.ndim != 1 or any(other is not Ellipsis for other in rest):
            raise TypeError(
                "A Tensor takes a slice, a list or a mask of its first mode's levels. For anything "
                "else, index its values."
            )
        return self._take(0, chosen.tolist())

    def _take(self, n: int, levels: Sequence[int]) -> "Tensor":
        """With only these levels of mode `n`, in this order."""
        modes = (*self.modes[:n], self.modes[n].take(levels), *self.modes[n + 1 :])
        return Tensor(self.values.take(np.array(levels, int), axis=n), modes, self.notices)

    def _transposed(self, order: Sequence[int]) -> "Tensor":
        modes = tuple(self.modes[n] for n in order)
        return Tensor(self.values.transpose(order), modes, self.notices)


def as_tensor(x: Any, fewest_modes: int = 3) -> Tensor:
    """Check any array, `Tensor` or `xarray.DataArray`, and keep its names and labels.

    A list of data frames or `DataArray`s, or a mapping to them, is lined up by their labels.
    """
    if isinstance(x, Mapping) or (isinstance(x, list | tuple) and _has_labels(x)):
        from jaxfit._labelled._lists import stacked  # which calls this for each member

        x = stacked(x)
    values, notices = _checked_values(x, fewest_modes)
    return Tensor(values, modes_of(x, values.ndim), x.notices if isinstance(x, Tensor) else notices)


def modes_of(x: Any, ndim: int) -> tuple[Mode, ...]:
    """The names and labels that `x` carries, or plain ones."""
    if isinstance(x, Tensor):
        return x.modes
    if hasattr(x, "dims") and hasattr(x, "coords"):
        return tuple(_xarray_mode(x, dim) for dim in x.dims)
    return tuple(Mode(f"mode {n}") for n in range(ndim))


def is_a(x: Any, library: str, *classes: str) -> bool:
    """`isinstance`, without the cost of importing a library that the caller has not used."""
    module = sys.modules.get(library)
    return module is not None and isinstance(x, tuple(getattr(module, c, ()) for c in classes))


def is_sparse(x: Any) -> bool:
    """Whether it is a sparse array of any library, or a list of SciPy's sparse matrices."""
    if isinstance(x, list | tuple):
        return bool(x) and all(is_a(each, "scipy.sparse", "sparray", "spmatrix") for each in x)
    return any(is_a(x, *kind) for kind in _SPARSE_KINDS)


def check_shape(shape: tuple[int, ...], fewest_modes: int = 3) -> None:
    if len(shape) < fewest_modes:
        raise InputError(
            f"The data have {len(shape)} modes (shape {shape}), and a CP model needs three or "
            "more. Stack your matrices along a new mode; for a single matrix, use PCA."
        )
    if 0 in shape:
        raise InputError(f"Mode {shape.index(0)} is empty (shape {shape}). Give it data.")


def mode_index(argument: str, mode: Any, modes: Sequence[Mode]) -> int:
    """The index of a mode that `argument` gives by its index or its name."""
    names = [m.name for m in modes]
    if isinstance(mode, str) and mode in names:
        return names.index(mode)
    unitless = [without_unit(name) for name in names]
    if isinstance(mode, str) and unitless.count(mode) == 1:
        return unitless.index(mode)
    plain = [f"mode {n}" for n in range(len(modes))]
    if isinstance(mode, str) and mode in plain:  # also once a reader has found it a name
        return plain.index(mode)
    if isinstance(mode, Integral) and not isinstance(mode, bool) and 0 <= int(mode) < len(modes):
        return int(mode)
    named = [f"{n}" if name == f"mode {n}" else f"{n} ({name})" for n, name in enumerate(names)]
    raise InputError(f"{argument}: there is no mode {mode!r}. The modes are {', '.join(named)}.")


def without_unit(name: str) -> str:
    """The "emission" of "emission (nm)"."""
    return re.sub(r"\s*(\([^()]*\)|\[[^][]*\])$", "", name)


def as_labels(vector: np.ndarray) -> Labels:
    """A vector's entries as all numbers or all text, spelled alike whatever they came from."""
    vector = vector.ravel()
    if vector.dtype.kind in "iu" and (np.abs(vector.astype(float)) >= 2**53).any():
        vector = vector.astype(str)  # codes too long for a float
    if vector.dtype.kind in "iuf":
        return tuple(float(str(entry)) for entry in vector)  # so that a float32 0.1 stays 0.1
    if vector.dtype.kind == "M":
        return tuple(np.datetime_as_string(vector, unit="auto").tolist())
    return tuple(map(_as_text, vector if vector.dtype == object else vector.astype(str)))


def _as_text(entry: Any) -> str:
    if isinstance(entry, tuple):  # a level of a stacked dimension
        return " / ".join(Mode("", as_labels(np.array([part]))).label(0) for part in entry)
    if entry is None or (isinstance(entry, float) and np.isnan(entry)):
        return ""
    return (entry.decode(errors="replace") if isinstance(entry, bytes) else str(entry)).strip()


def _xarray_mode(x: Any, dim: Any) -> Mode:
    along = {name: as_labels(np.asarray(c)) for name, c in x.coords.items() if c.dims == (dim,)}
    labels = along.pop(dim, None)
    return Mode(str(dim), labels, {str(name): values for name, values in along.items()})


def _has_labels(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return bool(x) and not np.isscalar(x[0]) and any(map(_has_labels, x))
    return is_a(x, "pandas", "DataFrame") or is_a(x, "xarray", "DataArray") or isinstance(x, Tensor)


def _checked_values(x: Any, fewest_modes: int) -> tuple[np.ndarray, tuple[str, ...]]:
    """The values, and notices of any that were made missing."""
    if is_a(x, "pandas", "DataFrame", "Series"):
        raise InputError(
            "A data frame is a table, and not yet a tensor. data.read(frame) makes one of a long "
            "or a wide table. For a feature table, add metadata= and modes=."
        )
    if is_a(x, "xarray", "DataArray") and is_sparse(x.data):
        raise InputError("This DataArray is sparse. Give its .data, or make it dense.")
    if is_a(x, "pyttb", "tensor"):
        x = x.data
    if is_sparse(x):
        raise InputError(NEVER_DENSE)
    try:
        x = _stacked_masks(x)
        raw = np.asarray(x)
    except ValueError as error:
        raise InputError("The data are ragged. Pad the short rows with NaN.") from error
    check_shape(raw.shape, fewest_modes)
    values, notices = real_numbers(raw), ()
    if is_a(x, "xarray", "DataArray"):
        values, notices = with_netcdf_gaps(values, x.attrs, x.encoding)
    elif isinstance(x, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(x), np.nan, values)
    if np.isinf(values).any():
        raise InputError(
            f"The entry at {_first(np.isinf(values))} is infinite. "
            "Correct it, or set it to NaN to treat it as missing."
        )
    return values, notices


def _stacked_masks(x: Any) -> Any:
    """Nested lists that hold masked arrays as one masked array. NumPy would drop their masks."""
    if not isinstance(x, list | tuple):
        return x
    parts = [_stacked_masks(part) for part in x]
    return np.ma.stack(parts) if any(isinstance(p, np.ma.MaskedArray) for p in parts) else x


def real_numbers(raw: np.ndarray) -> np.ndarray:
    """`raw` as float64, unless it holds anything but real numbers."""
    if raw.dtype.kind == "c":
        raise InputError(
            f"The data are complex, as at {_first(np.imag(raw) != 0)}, and only real data can be "
            "fitted. Take the real part or the magnitude."
        )
    if raw.dtype.kind in "OUS":
        is_text = np.vectorize(lambda entry: isinstance(entry, str | bytes), otypes=[bool])(raw)
        if is_text.any():
            at = _first(is_text)
            raise InputError(
                f"The entry at {at} is text ({raw.item(at)!r}). "
                "Give numbers, with NaN where one is missing."
            )
    try:
        return raw.astype(
            np.float64, casting="unsafe" if raw.dtype == object else "same_kind", copy=False
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"The data hold {raw.dtype} entries. Give real numbers.") from error


def _first(where: np.ndarray) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(np.argmax(where), where.shape))
