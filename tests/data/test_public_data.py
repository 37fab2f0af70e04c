import numpy as np
import pytest

from jaxfit import InputError, data


@pytest.mark.parametrize(
    ("name", "shape", "missing", "labelled"),
    [
        ("covid", (438, 6, 11), 0, [0, 1, 2]),
        ("il2", (13, 4, 12, 8), 192, [0, 1, 2, 3]),
        ("kinetic", (64, 12, 10, 60), 1754, [0, 1, 2, 3]),
        ("indian-pines", (145, 145, 200), 0, [2]),
    ],
)
def test_examples_have_their_labels_gaps_and_credit(name, shape, missing, labelled):
    pytest.importorskip("tensorly")
    tensor = data.read(f"example:{name}")
    assert tensor.shape == shape
    assert np.isnan(tensor.values).sum() == missing
    sizes = {n: len(mode.labels) for n, mode in enumerate(tensor.modes) if mode.labels}
    assert sizes == {n: shape[n] for n in labelled}
    assert len({mode.name for mode in tensor.modes}) == len(shape)
    assert tensor.notices[0].startswith("Data from: ")


def test_an_unknown_example_lists_the_known_ones():
    with pytest.raises(InputError, match="example:covid"):
        data.read("example:flu")


@pytest.mark.parametrize(
    ("name", "shape", "names"),
    [
        ("claus.mat", (5, 201, 61), ["mode 0", "EmAx", "ExAx"]),
        ("sugar.mat", (268, 53, 7), ["mode 0", "EmAx", "ExAx"]),
        ("dorrit.mat", (27, 551, 24), ["Sample", "Emission", "Excitation"]),
        ("eem", (7, 104, 46), ["sample", "row", "column"]),
    ],
)
def test_fluorescence_files_can_be_masked_with_no_options(shared_data, name, shape, names):
    tensor = data.read(shared_data / name)
    assert tensor.shape == shape
    assert [mode.name for mode in tensor.modes] == names
    assert f"mode 1 ({names[1]}) as emission" in data.preprocess(tensor, raman=5).tensor.notices[-1]


def test_measurements_on_samples_are_not_taken_for_labels(shared_data):
    assert [m.name for m in data.read(shared_data / "brod.mat").modes[:2]] == ["mode 0", "attrib"]


def test_the_long_table_of_ratings_is_the_array(shared_data):
    tensor = data.read(shared_data / "tv-long.csv")
    np.testing.assert_array_equal(tensor.values, np.load(shared_data / "tv.npy"))
    assert [mode.name for mode in tensor.modes] == ["scale", "show", "student"]
