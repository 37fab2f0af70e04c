import io
import struct
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import xarray

from jaxfit import InputError, data
from jaxfit.data import Mode

X = np.arange(24.0).reshape(2, 3, 4)
EM = np.array([300.0, 310.0, 320.0])


def hdf5():
    return pytest.importorskip("h5py")


def cells(rows):
    array = np.empty((len(rows), len(rows[0])), object)
    for at in np.ndindex(array.shape):
        array[at] = rows[at[0]][at[1]]
    return array


def write_hdf5(group, name, value):
    """Store a variable as MATLAB's -v7.3 does: axes reversed, text as codes, cells by reference."""
    if isinstance(value, dict):
        node = group.create_group(name)
        for field, content in value.items():
            write_hdf5(node, field, content)
        return node
    value, kind = np.asarray(value), "double"
    if value.size == 0 or value.tolist() == "":
        node = group.create_dataset(name, data=np.zeros(2, np.uint64))
        node.attrs["MATLAB_empty"] = 1
        return node
    if value.dtype.kind == "U":
        value, kind = np.array([list(map(ord, s)) for s in value.ravel()], np.uint16), "char"
    elif value.dtype == object:
        store = group.file.require_group("#refs#")
        links = [write_hdf5(store, str(len(store)), cell).ref for cell in value.flat]
        value, kind = np.array(links, hdf5().ref_dtype).reshape(value.shape), "cell"
    node = group.create_dataset(name, data=np.atleast_2d(value).T)
    node.attrs["MATLAB_class"] = np.bytes_(kind)
    return node


@pytest.fixture(params=["5", "7.3"])
def mat(request, tmp_path):
    def save(**variables):
        path = tmp_path / "x.mat"
        if request.param == "5":
            scipy.io.savemat(path, variables)
            return path
        with hdf5().File(path, "w", userblock_size=512) as file:
            for name, value in variables.items():
                write_hdf5(file, name, value)
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
        return path

    return save


@pytest.mark.parametrize(
    "stored",
    [X, np.asfortranarray(X), X.T.copy().T, X.astype(np.uint8), X.astype(">f8"), X.astype("f4")],
)
def test_npy_in_any_order_and_type(tmp_path, stored):
    np.save(tmp_path / "x.npy", stored)
    values = data.read(tmp_path / "x.npy").values
    assert values.dtype == np.float64
    np.testing.assert_array_equal(values, X)


def test_a_large_npy_is_not_copied(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((100, 200, 200)))
    tracemalloc.start()
    values = data.preprocess(data.read(tmp_path / "x.npy")).tensor.values
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.25 * values.nbytes


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (np.where(X == 5, np.inf, X), r"\(0, 1, 1\) is infinite"),
        (X * 1j, "complex"),
        (X.astype(str), "text"),
        (X[0], "2 modes"),
        (X[:, :0], "Mode 1 is empty"),
        (X.astype(object), "pickled"),
    ],
)
@pytest.mark.parametrize("suffix", ["npy", "npz"])
def test_bad_arrays_are_refused(tmp_path, stored, message, suffix):
    path = tmp_path / f"x.{suffix}"
    (np.save if suffix == "npy" else np.savez)(path, stored)
    with pytest.raises(InputError, match=message):
        data.read(path, variable="arr_0" if suffix == "npz" else None)


def test_an_array_too_large_is_refused_from_its_header(tmp_path):
    with (tmp_path / "x.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**4,) * 3}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="8,000.0 GB.*the limit is"):
        data.read(tmp_path / "x.npy")


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat", "nc", "xlsx", "parquet"])
@pytest.mark.parametrize("content", [b"", b"not what it claims to be" * 20])
def test_a_damaged_file_is_refused(tmp_path, suffix, content):
    (tmp_path / f"x.{suffix}").write_bytes(content)
    with pytest.raises(InputError, match="cannot be read as"):
        data.read(tmp_path / f"x.{suffix}")


def test_a_file_cut_short_is_refused(tmp_path):
    np.save(path := tmp_path / "x.npy", X)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match="ends before"):
        data.read(path)


def test_an_absent_or_unknown_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        data.read(tmp_path / "x.doc")
    (tmp_path / "x.doc").touch()
    with pytest.raises(InputError, match="Save it as one of"):
        data.read(tmp_path / "x.doc")


def test_npz_axes_label_the_modes_and_pickles_are_passed_over(tmp_path):
    np.savez(tmp_path / "x.npz", x=X, em=EM, who=["a", "b"], extra=np.array([{}] * 4))
    modes = data.read(tmp_path / "x.npz").modes
    assert modes == (Mode("who", ("a", "b")), Mode("em", tuple(EM)), Mode("mode 2"))


def test_mat_keeps_the_axis_order_and_the_axes(mat):
    tensor = data.read(mat(X=X, EmAx=EM, who=cells([["ann", "bo"]]), y=[3.0, 1.0, 2.0, 5.0]))
    np.testing.assert_array_equal(tensor.values, X)
    assert tensor.modes == (Mode("who", ("ann", "bo")), Mode("EmAx", tuple(EM)), Mode("mode 2"))


def test_axes_of_equal_length_are_not_guessed(mat):
    tensor = data.read(mat(X=X[:, :, :3], EmAx=EM, ExAx=EM - 50))
    assert all(mode.labels is None for mode in tensor.modes)
    assert "'EmAx', 'ExAx'" in tensor.notices[0]


def test_one_of_several_arrays_is_chosen_by_name(mat):
    path = mat(raw=X, run={"clean": X + 1})
    with pytest.raises(InputError, match="'raw', 'run.clean'.*--variable"):
        data.read(path)
    with pytest.raises(InputError, match="no variable 'Z'"):
        data.read(path, variable="Z")
    np.testing.assert_array_equal(data.read(path, variable="run.clean").values, X + 1)


def test_an_unfolded_matrix_is_folded_by_its_sizes(mat):
    tensor = data.read(mat(X=X.reshape(2, 12, order="F"), DimX=[2.0, 3.0, 4.0]))
    np.testing.assert_array_equal(tensor.values, X)
    assert tensor.modes[1].labels is None


@pytest.mark.parametrize("variable", [None, "EEM"])
def test_a_dataset_struct(mat, variable):
    dataset = {
        "data": X,
        "label": cells([[np.array(["aa", "b "]), "Code"], ["", ""], ["", ""]]),
        "axisscale": cells([[[], ""], [EM, "nm"], [[], ""]]),
        "title": cells([["", ""], ["Emission", ""], ["", ""]]),
        "include": cells([[[1, 2]], [[1, 3]], [[1, 2, 3, 4]]]),
    }
    whole = data.read(mat(EEM=dataset), variable=variable)
    assert whole.modes == (Mode("Code", ("aa", "b")), Mode("Emission", tuple(EM)), Mode("mode 2"))
    assert "--included-only" in whole.notices[0]
    part = data.read(mat(EEM=dataset), included_only=True)
    np.testing.assert_array_equal(part.values, X[:, [0, 2]])
    assert part.modes[1].labels == (300, 320)


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_netcdf_and_xarray_carry_names_coordinates_and_gaps(tmp_path, engine):
    if engine == "h5netcdf":
        hdf5()
    days = np.array(["2024-01-01", "2024-01-02"], "M8[ns]")
    values = np.where(X == 5, np.nan, X)
    array = xarray.DataArray(values, {"day": days, "em": EM}, ("day", "em", "k"), name="x")
    array.to_netcdf(tmp_path / "x.nc", engine=engine, encoding={"x": {"_FillValue": -999.0}})
    for source in (tmp_path / "x.nc", array, array.to_dataset()):
        tensor = data.read(source)
        np.testing.assert_array_equal(tensor.values, values)
        day = Mode("day", ("2024-01-01", "2024-01-02"))
        assert tensor.modes == (day, Mode("em", tuple(EM)), Mode("k"))


def test_a_struct_may_hold_an_unfolded_matrix_or_its_own_size(mat):
    folded = data.read(mat(s={"X": X.reshape(2, 12, order="F"), "DimX": [2.0, 3.0, 4.0]}))
    toolbox = data.read(mat(X={"data": X, "size": [2.0, 3.0, 4.0]}))
    for tensor in (folded, toolbox):
        np.testing.assert_array_equal(tensor.values, X)
        assert not any(mode.labels or mode.metadata for mode in tensor.modes)


def test_the_internals_of_matlab_classes_are_ignored(tmp_path):
    path = tmp_path / "x.mat"
    with hdf5().File(path, "w", userblock_size=512) as file:
        write_hdf5(file, "X", X)
        write_hdf5(file, "title", [1, 2, 9]).attrs["MATLAB_object_decode"] = 3  # a string
        write_hdf5(file, "S", {"data": [5.0, 6.0], "jc": [0, 1, 2]}).attrs["MATLAB_sparse"] = 2
        write_hdf5(file, "colour", {"EnumerationInstanceTag": [1], "ValueNames": [1, 2, 3, 4]})
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert not any(mode.labels or mode.metadata for mode in data.read(path).modes)


def test_sparse_matrices_and_strings_in_a_classic_file_are_ignored(tmp_path):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    column = scipy.sparse.csc_array(np.array([[1.0], [0], [2]]))
    scipy.io.savemat(path := tmp_path / "x.mat", {"X": X, "on": column > 0, "s": {"S": column}})
    assert not any(mode.labels or mode.metadata for mode in data.read(path).modes)
    # MATLAB keeps a string as an opaque object, whose content is a vector of references.
    scipy.io.savemat(inner := io.BytesIO(), {"r": np.uint32([[1], [2], [9]])})
    names = b"".join(element(1, name) for name in (b"title", b"MCOS", b"string"))
    opaque = element(6, struct.pack("<II", 17, 0)) + names + inner.getvalue()[128:]
    path.write_bytes(path.read_bytes() + element(14, opaque))
    assert not any(mode.labels or mode.metadata for mode in data.read(path).modes)


def test_masks_survive_in_lists():
    masked = np.ma.masked_equal(X, 5)
    for nested in (list(masked), [list(matrix) for matrix in masked], (masked[0], X[1].tolist())):
        np.testing.assert_array_equal(data.read(nested).values, masked.filled(np.nan))


def test_a_stacked_dimension_keeps_its_parts():
    array = xarray.DataArray(X[None], {"site": ["a"], "day": [1, 2]}, ("site", "day", "em", "ex"))
    mode = data.read(array.stack(sample=("site", "day"))).modes[2]
    assert (mode.labels, mode.metadata["day"]) == (("a / 1", "a / 2"), (1, 2))


@pytest.mark.parametrize(
    ("dtype", "code", "attributes", "is_missing"),
    [
        ("f4", 9.969209968386869e36, {}, True),
        ("f8", 9.969209968386869e36, {"missing_value": -1.0}, True),
        ("i2", -32767, {"scale_factor": 0.001, "add_offset": 5.0}, True),
        ("i2", -32767, {"_FillValue": np.int16(-1)}, False),
        ("i1", -127, {}, False),
        ("f4", -999, {"valid_range": np.float32([0, 23])}, True),
        ("i2", 24, {"valid_max": np.int16(23), "scale_factor": 10.0}, True),
        ("i2", -1, {"valid_min": np.int16(0), "scale_factor": -2.0}, True),
        ("f4", 24, {"valid_max": np.float32(23), "scale_factor": np.float32(0.3)}, True),
        ("i1", -2, {"valid_range": np.int8([0, -3]), "_Unsigned": "true"}, True),
    ],
)
def test_netcdf_has_its_own_rules_for_what_is_missing(
    tmp_path, dtype, code, attributes, is_missing
):
    with scipy.io.netcdf_file(path := tmp_path / "x.nc", "w") as file:
        for name, size in zip("abc", X.shape, strict=True):
            file.createDimension(name, size)
        variable = file.createVariable("x", dtype, tuple("abc"))
        variable[:] = np.where(X == 5, code, X)
        for name, value in attributes.items():
            setattr(variable, name, value)
    with xarray.open_dataarray(path) as array:
        for source in (path, array):
            np.testing.assert_array_equal(np.isnan(data.read(source)), (X == 5) & is_missing)


def test_a_valid_range_is_not_held_against_numbers_computed_since():
    array = xarray.DataArray(X, attrs={"valid_range": [0, 1]})
    np.testing.assert_array_equal(data.read(array).values, X)


@pytest.mark.parametrize(
    "time",
    [
        {"units": "months since 2000-01-01"},
        {"units": "days since 2000-01-01", "calendar": "noleap"},
    ],
)
def test_netcdf_groups_and_other_calendars(tmp_path, time):
    hdf5()
    top = xarray.Dataset(coords={"time": ("time", [0, 59], time)})
    top.to_netcdf(path := tmp_path / "x.nc", engine="h5netcdf")
    inner = xarray.Dataset({"x": (("time", "em", "k"), X)}, {"em": EM})
    inner.to_netcdf(path, "a", group="run/one", engine="h5netcdf")
    for tensor in (data.read(path), data.read(path, variable="run/one/x")):
        np.testing.assert_array_equal(tensor.values, X)
        assert tensor.modes[0].labels in ((0, 59), ("2000-01-01 00:00:00", "2000-03-01 00:00:00"))
        assert bool(tensor.notices) == tensor.modes[0].is_numeric


def test_cdf5_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "netCDF4", None)
    (tmp_path / "x.nc").write_bytes(b"CDF\x05" + bytes(44))
    with pytest.raises(InputError, match=r"CDF-5.*\[netcdf\]"):
        data.read(tmp_path / "x.nc")


def test_a_cell_array_of_matrices_holds_slices(mat):
    tensor = data.read(mat(X=cells([[X[0], X[1, :2]]])), ragged=True)
    np.testing.assert_array_equal(tensor.values, [X[0], [*X[1, :2], X[1, 2] * np.nan]])
