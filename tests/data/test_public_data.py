import numpy as np
import pandas as pd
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


@pytest.mark.parametrize(
    ("name", "options", "shape", "total"),
    [
        ("data/eem-list.rda", {}, (15, 99, 46), 2853.5453),
        ("inputs/01-scan-settings", {}, (2, 10, 3), 12450),
        ("inputs/02-covariate-with-a-gap.csv", {"modes": ["subject", "day"]}, (4, 4, 3), 13.296),
        ("inputs/03-cell-of-slices.mat", {"ragged": True}, (3, 5, 3), 8820),
        ("inputs/04-samples-in-one-file", {}, (2, 4, 3), 4260),
        ("inputs/05-range-header", {}, (2, 4, 3), 4260),
        ("inputs/06-counts.sptensor.txt", {}, (4, 3, 2), 15),
        ("inputs/09-integer64.rds", {}, (2, 2, 2), 28_000_000_056),
        ("inputs/10-unlabelled-from-zero", {"header": False}, (3, 5, 4), 486),
    ],
)
def test_the_layouts_of_real_files(shared_data, name, options, shape, total):
    pytest.importorskip("rdata")
    tensor = data.read(shared_data.parent / name, **options)
    assert tensor.shape == shape
    assert np.nansum(tensor.values) == pytest.approx(total, abs=1e-4)


def test_infants_on_their_own_days_from_a_feature_table(shared_data, tmp_path):
    with np.load(shared_data / "ecam.npz") as stored:
        names = [f"S{n}" for n in range(852)]
        counts = pd.DataFrame(stored["counts"][:, :40], names, stored["otu"][:40])
        samples = pd.DataFrame({key: stored[key] for key in ("subject", "day", "delivery")}, names)
    counts.T.to_csv(tmp_path / "counts.tsv", sep="\t")
    samples[::-1].to_csv(tmp_path / "samples.csv")
    options = {"metadata": tmp_path / "samples.csv", "modes": ["subject", "day"], "repeats": "mean"}
    tensor = data.read(tmp_path / "counts.tsv", **options)
    subjects, days, _ = tensor.modes
    assert days.labels == tuple(np.unique(samples.day))
    assert len(subjects.metadata["delivery"]) == 42
    means = counts.groupby([samples.subject.astype(int), samples.day]).mean()
    np.testing.assert_allclose(tensor.values[~np.isnan(tensor.values[..., 0])], means)


def test_infants_at_four_visits_from_a_feature_table(shared_data):
    whole = data.read(shared_data / "shao2019.npz")
    values = whole.values[:, :40].swapaxes(1, 2)
    infant, visit = np.nonzero(~np.isnan(values[..., 0]))
    names = [f"S{n}" for n in range(len(infant))]
    infants, times = (np.array(whole.modes[n].labels) for n in (0, 2))
    samples = pd.DataFrame({"infant": infants[infant], "time": times[visit]}, names)
    counts = pd.DataFrame(values[infant, visit], names)
    tensor = data.read(counts, metadata=samples[::-1], modes=["infant", "time"])
    np.testing.assert_array_equal(tensor.values, values)
    assert tensor.modes[1].labels == ("4", "7", "21", "Infancy")
