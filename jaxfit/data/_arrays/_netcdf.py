"""netCDF files and xarray objects."""

import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from jaxfit._errors import import_extra
from jaxfit._labelled._tensor import Tensor, as_tensor
from jaxfit.data._arrays._variables import choose
from jaxfit.data._damage import reading
from jaxfit.data._memory import require_room
from jaxfit.data._options import Options

_CDF5, _CLASSIC = b"CDF\x05", b"CDF"


def read_netcdf(path: Path, options: Options) -> Tensor:
    """The file's tensor, in whichever group, with NaN for what netCDF counts as missing."""
    with path.open("rb") as file:
        magic = file.read(len(_CDF5))
    if magic == _CDF5:
        import_extra("netCDF4", "netcdf", f"{path} is in the CDF-5 format, which")
    try:
        with reading(path, "netCDF"), ExitStack() as opened:
            groups = _groups(path, is_classic=magic.startswith(_CLASSIC))
            for group in groups.values():
                opened.enter_context(group)
            return _from_groups(groups, str(path), options)
    except ImportError:
        import_extra("h5py", "hdf5")
        raise


def read_xarray(source: Any, where: str, options: Options) -> Tensor:
    """A `DataArray`, or the tensor in a `Dataset`, with its dimensions and coordinates."""
    options.allow("netCDF or xarray data", "variable")
    if hasattr(source, "data_vars"):
        shapes = {name: array.shape for name, array in source.data_vars.items()}
        name = choose(shapes, options, where)
        # Vectors along its dimensions describe their levels, whether or not they are coordinates.
        source = source.set_coords([n for n in shapes if len(shapes[n]) == 1 and n != name])[name]
    require_room(source.shape, where)
    return as_tensor(source, options.fewest_modes)


def _groups(path: Path, is_classic: bool) -> dict[str, Any]:
    import xarray

    keywords: dict[str, Any] = {"decode_times": False, "decode_timedelta": False}
    if is_classic:  # which has no groups
        return {"/": xarray.open_dataset(path, **keywords)}
    return xarray.open_groups(path, **keywords)


def _from_groups(groups: dict[str, Any], where: str, options: Options) -> Tensor:
    """A variable in a group goes by `group/name`. Those at the top come first."""
    places = {
        f"{group}/{name}".lstrip("/"): (group, name)
        for group, dataset in groups.items()
        for name in dataset.data_vars
    }
    shapes = {full: groups[group][name].shape for full, (group, name) in places.items()}
    top = {full: shape for full, shape in shapes.items() if "/" not in full}
    is_at_top = options.variable is None and any(len(shape) >= 3 for shape in top.values())
    group, name = places[choose(top if is_at_top else shapes, options, where)]
    dataset = groups[group]
    for parent in PurePosixPath(group).parents:  # a group sees the coordinates of those above it
        above = groups[str(parent)]
        shared = [d for d in dataset.dims if d in above.coords and d not in dataset.coords]
        fitting = {d: above[d] for d in shared if above.sizes[d] == dataset.sizes[d]}
        dataset = dataset.assign_coords(fitting)
    dataset, notices = _with_dates(dataset, name)
    tensor = read_xarray(dataset, where, replace(options, variable=name))
    return replace(tensor, notices=(*tensor.notices, *notices))


def _with_dates(dataset: Any, name: str) -> tuple[Any, list[str]]:
    """Times as dates. Those in a calendar or a unit that has no such dates stay numbers."""
    import xarray

    notices = []
    for key, vector in dataset.variables.items():
        units = str(vector.attrs.get("units"))
        if vector.ndim != 1 or vector.dims[0] not in dataset[name].dims or " since " not in units:
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                decoded = xarray.decode_cf(xarray.Dataset({key: vector}), decode_timedelta=False)
            dataset = dataset.assign_coords({key: decoded[key].variable.load()})
        except (ValueError, ImportError, OverflowError):
            calendar = vector.attrs.get("calendar", "standard")
            notices.append(f"{key!r} is kept as numbers: {units}, in the {calendar} calendar.")
    return dataset, notices
