"""netCDF files and xarray objects."""

from pathlib import Path
from typing import Any

from jaxfit._errors import import_extra
from jaxfit._tensor import Tensor, as_tensor
from jaxfit.data._damage import reading
from jaxfit.data._memory import require_room
from jaxfit.data._options import Options
from jaxfit.data._variables import choose


def read_netcdf(path: Path, options: Options) -> Tensor:
    """The file's tensor, with its fill values as NaN."""
    import xarray

    try:
        with reading(path, "netCDF"), xarray.open_dataset(path, decode_timedelta=False) as dataset:
            return read_xarray(dataset, str(path), options)
    except ImportError:
        import_extra("h5py", "hdf5")
        raise


def read_xarray(source: Any, where: str, options: Options) -> Tensor:
    """A `DataArray`, or the tensor in a `Dataset`, with its dimensions and coordinates."""
    options.allow("netCDF or xarray data", "variable")
    if hasattr(source, "data_vars"):
        shapes = {name: array.shape for name, array in source.data_vars.items()}
        name = choose(shapes, options.variable, where)
        # Vectors along its dimensions describe their levels, whether or not they are coordinates.
        source = source.set_coords([n for n in shapes if len(shapes[n]) == 1 and n != name])[name]
    require_room(source.shape, where)
    return as_tensor(source)
