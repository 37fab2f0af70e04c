import csv
import dataclasses
import re
from types import SimpleNamespace
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_hex

from jaxfit import InputError, cp, data
from jaxfit.data import Mode, Tensor
from jaxfit.report import Report, plot
from jaxfit.report._style import saved
from jaxfit.report._text import whole_names, wrapped
from tests.report.made import HOSTILE, MODES, heights, made, names, plots, texts

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

SAMPLES = Mode("s", tuple("abcde"))
EMISSION = tuple(np.arange(300.0, 500, 10))
EXCITATION = tuple(np.arange(250.0, 400, 10))


def drawn(mode, loadings=None, at=1, **keywords):
    """The one plot of `mode` in a model of one term, and its loadings."""
    modes = [SAMPLES, MODES[2]]
    modes.insert(at, mode)
    result = made(tuple(modes), rank=1, limit=None)[1]
    if loadings is not None:
        factors = [*result.factors[:at], np.reshape(loadings, (-1, 1)), *result.factors[at + 1 :]]
        result = dataclasses.replace(result, factors=tuple(factors))
    (axes,) = plot(result, modes=at, **keywords).axes
    return axes, result.factors[at][:, 0]


def points(axes):
    return [np.asarray(dots.get_offsets()) for dots in axes.findobj(PathCollection)]


def joined(axes):
    """The lines through data, which leaves out the one at zero."""
    return [line for line in axes.lines if len(line.get_xdata()) > 2]


def test_a_row_for_each_term_and_a_column_for_each_mode():
    result = made()[1]
    grid = plots(plot(result, samples=2))
    assert grid.shape == (3, 3)
    labels = [axes.get_ylabel() for axes in grid[:, 0]]
    assert labels == ["term 0\n(diverges)", "term 1\n(diverges)", "term 2"]
    for r, (bars, line, samples) in enumerate(grid):
        assert heights(bars) == list(result.factors[0][:, r])
        assert bool(bars.patches[0].get_hatch()) == (r < 2)
        assert list(line.lines[0].get_xdata()) == [400, 410, 420]
        assert list(line.lines[0].get_ydata()) == list(result.factors[1][[1, 2, 0], r])
        assert list(points(samples)[0][:, 1]) == list(result.factors[2][:, r])


@pytest.mark.parametrize("labels", [None, (3.0, 1.0, 2.0), tuple(f"s{i}" for i in range(50))])
def test_samples_are_never_joined(labels):
    axes, scores = drawn(Mode("batch", labels), at=0)
    assert list(points(axes)[0][:, 1]) == list(scores) and not joined(axes)


def test_cautions_and_unsupported_scores_are_marked():
    result = made((MODES[1], SAMPLES, MODES[2]), rank=2, limit=None)[1]
    grounds = [SimpleNamespace(unsupported=levels) for levels in ((), (1, 3))]
    options = dataclasses.replace(result.options, samples=1)
    cautions = (("extrapolated", "one_sample"), ())
    result = dataclasses.replace(result, cautions=cautions, grounds=grounds, options=options)
    figure = plot(result)
    (first, _, _), (second, scores, _) = plots(figure)
    assert first.get_ylabel().split() == ["term", "0", "(extrapolated,", "one", "sample)"]
    assert (first.lines[0].get_linestyle(), second.lines[0].get_linestyle()) == ("--", "-")
    assert list(scores.lines[0].get_ydata()) == list(result.factors[1][[1, 3], 1])
    assert "Crosses: scores that rest on next to no data." in names(texts(figure))


def test_a_mode_called_samples_takes_the_place_of_the_first():
    result = made((Mode("time", (1.0, 2.0, 3.0)), Mode("Subject", (7.0, 8.0, 9.0)), MODES[2]))[1]
    times, subjects, _ = plots(plot(result))[0]
    assert joined(times) and not joined(subjects)


def test_the_order_of_rows_leaves_no_trace_in_the_groups():
    rng = np.random.default_rng(0)
    scores, groups = np.sort(rng.normal(size=200)), np.array(["b", "a"] * 100)
    clouds = []
    for order in (np.arange(200), rng.permutation(200)):
        mode = Mode("infant", tuple(map(str, order)), {"birth": tuple(groups[order].tolist())})
        axes, _ = drawn(mode, scores[order], at=0)
        assert names(axes.get_xticklabels()) == ["a", "b"]
        clouds.append([cloud[np.argsort(cloud[:, 1])] for cloud in points(axes)])
    np.testing.assert_array_equal(*clouds)
    assert list(clouds[0][0][:, 1]) == list(scores[1::2])
    assert abs(np.corrcoef(clouds[0][0].T)[0, 1]) < 0.2


def test_groups_keep_the_order_in_which_the_samples_are_arranged():
    axes, _ = drawn(Mode("status", ("well",) * 3 + ("ill",) * 3), at=0)
    assert names(axes.get_xticklabels()) == ["well", "ill"]


def test_loadings_are_drawn_by_each_kind_of_metadata():
    about = {"$kind^$": ("$a^$", "b", "$a^$", ""), "same": ("x",) * 4}
    ages = {"age": (np.nan, *map(float, range(11)))}
    result = made((Mode("s", HOSTILE, about), Mode("t", tuple("abcdefghijkl"), ages), MODES[2]))[1]
    kinds, by_age = (place.axes[-1] for place in Report(result).figures()["groups"].subfigs)
    expected = [list(result.factors[0][levels, 2]) for levels in ([0, 2], [1], [3])]
    assert [list(cloud[:, 1]) for cloud in points(kinds)] == expected
    assert names(kinds.get_xticklabels()) == ["$a^$", "b", "others or unknown"]
    assert list(points(by_age)[0][1:, 0]) == list(range(11))
    assert len(Report(result, color_by="age").figures()["groups"].subfigs) == 1
    with pytest.raises(InputError, match="no metadata 'sex'"):
        plot(result, color_by="sex")


def test_masses_are_sticks_with_their_main_peaks_named():
    spectrum = np.zeros(100)
    spectrum[[3, 4, 60]] = 1, 0.9, 0.5
    axes, _ = drawn(Mode("m/z", tuple(np.arange(40.0, 140))), spectrum)
    sticks = np.array(axes.findobj(LineCollection)[0].get_segments())
    assert sticks[60].tolist() == [[100, 0], [100, 0.5]] and not joined(axes)
    assert names(axes.texts) == ["43", "100"]
    assert names(drawn(Mode("m/z"), spectrum)[0].texts) == ["#3", "#60"]


def test_levels_without_labels_are_joined_only_if_they_make_a_curve():
    curve = np.sin(np.linspace(0, 3, 40))
    assert joined(drawn(Mode("mode 1"), curve)[0])
    assert not joined(drawn(Mode("mode 1"), np.random.default_rng(0).permutation(curve))[0])


def test_times_are_lines_and_dilutions_get_a_log_axis():
    stages, _ = drawn(Mode("time", ("4", "7", "Infancy")))
    assert joined(stages) and names(stages.get_xticklabels()) == ["4", "7", "Infancy"]
    dates, _ = drawn(Mode("when", ("2020-03-01", "2020-01-01", "2020-01-11")))
    assert np.diff(joined(dates)[0].get_xdata(orig=False)).tolist() == [10, 50]
    doses, _ = drawn(Mode("dose (mg)", tuple(3.0**-i for i in range(9))))
    assert (doses.get_xscale(), doses.get_xlabel()) == ("log", "dose (mg)")


def test_a_level_with_no_data_is_a_gap_and_not_a_zero():
    result = dataclasses.replace(made()[1], missing_levels=((), (2,), ()))
    assert np.isnan(plots(plot(result))[0, 1].lines[0].get_ydata()).tolist() == [0, 1, 0]


def test_many_named_levels_show_their_leading_ones_in_a_figure_and_a_table():
    taxa = Mode("taxon", tuple(f"Bifidobacterium longum subsp. number {i}" for i in range(60)))
    result = made((SAMPLES, taxa, MODES[2]), rank=1, limit=None)[1]
    loadings = result.factors[1][:, 0]
    errors = SimpleNamespace(factors=[np.full_like(factor, 0.01) for factor in result.factors])
    axes = plot(result, errors=errors).axes[1]
    leading = sorted(np.argsort(-np.abs(loadings))[:10], key=lambda level: -loadings[level])
    expected = [taxa.labels[level] for level in leading]
    assert [name.replace("\n", " ") for name in names(axes.get_yticklabels())] == expected
    assert [bar.get_width() for bar in axes.patches] == list(loadings[leading])
    whiskers = np.array(axes.findobj(LineCollection)[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(whiskers, loadings[leading, None] + [-0.01, 0.01])
    report = Report(result)
    rows = list(csv.DictReader(report._tables()["leading"].decode().splitlines()))
    assert [row["name"] for row in rows] == expected
    assert [float(row["loading"]) for row in rows] == list(loadings[leading])
    assert "leading levels of taxon" in report.html()


def test_only_a_closing_list_of_synonyms_is_left_out_of_a_name():
    synonyms = "[" + "/".join(["[Ruminococcus] gnavus CAG"] * 4) + "]"
    given = [f"1 [Ruminococcus] gnavus {synonyms}", f"sp. {synonyms}", f"sp. [a/{synonyms[1:]}"]
    assert whole_names(given) == ["1 [Ruminococcus] gnavus […]", "sp. […] #1", "sp. […] #2"]


def test_codes_are_named_by_their_metadata():
    axes, _ = drawn(Mode("taxon", tuple("0123456789"), {"genus": tuple("jihgfedcba")}))
    assert names(axes.get_xticklabels())[:2] == ["j (0)", "i (1)"]


@pytest.fixture(scope="module")
def fluorescence():
    """Known spectra, and their exact model after scaling within samples and emission."""
    modes = (SAMPLES, Mode("row", EMISSION), Mode("column", EXCITATION))
    peaks = (np.array([[400, 450]]), np.array([[280, 330]]))
    pairs = zip((EMISSION, EXCITATION), peaks, strict=True)
    spectra = [np.exp(-(((np.array(at)[:, None] - peak) / 40) ** 2)) for at, peak in pairs]
    true = [np.random.default_rng(0).uniform(1, 2, (5, 2)), *spectra]
    x = Tensor(np.einsum("ir,jr,kr->ijk", *true), modes)
    prepared = dataclasses.replace(data.preprocess(x, scale=[0, 1]), wavelengths=(1, 2))
    scaled = [factor / by.reshape(-1, 1) for factor, by in zip(true, prepared.scales, strict=False)]
    weights, factors = cp.as_terms([*scaled, true[2]])
    result = made(modes, rank=2, limit=None)[1]
    return dataclasses.replace(result, weights=weights, factors=factors), prepared, spectra


def test_spectra_are_named_and_drawn_with_the_scaling_undone(fluorescence):
    result, prepared, (emission, _) = fluorescence
    grid = plots(plot(result, prepared))
    titles = [axes.get_title() for axes in grid[0]]
    assert titles == ["s\n(as scaled)", "emission\n(scaling undone)", "excitation"]
    assert [axes.get_xlabel() for axes in grid[1, 1:]] == ["emission (nm)", "excitation (nm)"]
    true = emission[:, 1] / np.linalg.norm(emission[:, 1])
    assert true @ result.factors[1][:, 1] < 0.95
    np.testing.assert_allclose(grid[1, 1].lines[0].get_ydata(), true)


def test_fluorescence_has_each_terms_spectra_beside_its_map(fluorescence):
    result, prepared, (emission, excitation) = fluorescence
    figure = Report(result, preprocessing=prepared, term_names={1: "humic"}).figures()["maps"]
    spectra, contours = figure.axes[2:4]
    assert spectra.get_title("left") == "humic: 330/450 nm"
    for line, true in zip(spectra.lines, (excitation, emission), strict=False):
        np.testing.assert_allclose(line.get_ydata(), true[:, 1])
    top = contours.collections[0].get_paths()[-1]
    assert top.contains_point((330, 450)) and not top.contains_point((280, 400))


def test_every_figure_of_spectra_is_legible_in_a_column_of_85_mm(fluorescence):
    for figure in Report(fluorescence[0], preprocessing=fluorescence[1]).figures().values():
        smallest = min(text.get_fontsize() for text in texts(figure))
        assert smallest * 85 / 25.4 / figure.get_figwidth() >= 5.5


def test_labels_stay_text_in_vector_files(tmp_path):
    figure = plot(made()[1], term_names=["", "$b$ & <c>", "third"])
    figure.savefig(tmp_path / "model.svg")
    found = {e.text for e in ElementTree.parse(tmp_path / "model.svg").iterfind(".//{*}text")}
    assert {*HOSTILE, "$nm^$", "term 0", "$b$ & <c>", "third"} <= found
    pdf = saved(figure, "pdf")
    assert b"/FontFile2" in pdf and b"/ToUnicode" in pdf and b"/Type3" not in pdf


def test_a_vector_file_stands_beside_each_picture(tmp_path):
    report = Report(made(rank=1, limit=None)[1])
    (tmp_path / "loadings.pdf").write_text("mine")
    report.write(tmp_path, figures="svg")
    assert {path.suffix for path in tmp_path.glob("loadings.*")} == {".csv", ".png", ".svg", ".pdf"}
    assert (tmp_path / "loadings.pdf").read_text() == "mine"
    with pytest.raises(InputError, match="'svg' or 'pdf', not 'eps'"):
        report.write(tmp_path / "other", figures="eps")


def test_the_users_style_is_respected_and_left_alone():
    result = made(rank=1, limit=None)[1]
    style = {"axes.prop_cycle": mpl.cycler(color=["#123456"]), "font.size": 20}
    with mpl.rc_context(style | {"font.family": "serif"}):
        before = dict(mpl.rcParams)
        figure = plot(result)
        assert dict(mpl.rcParams) == before
    line = figure.axes[1]
    assert to_hex(line.lines[0].get_color()) == "#123456"
    assert (line.xaxis.label.get_size(), line.xaxis.label.get_family()) == (20, ["serif"])
    assert figure.get_figwidth() == pytest.approx(2 * plot(result).get_figwidth(), rel=0.1)


@pytest.mark.parametrize("given", [["a"], "abc", {3: "a"}, {0: 1}, 5])
def test_wrong_term_names_are_refused(given):
    with pytest.raises(InputError, match="[Tt]erm names"):
        plot(made()[1], term_names=given)


def test_a_figure_and_a_report_show_themselves_without_pyplot():
    result = made(rank=1, limit=None)[1]
    assert plot(result)._repr_png_()[0].startswith(b"\x89PNG")
    html = Report(result)._repr_html_()
    assert "data:image/png" in html and "<body" not in html
    style = re.sub(r"/\*.*?\*/|@media[^{]*{", "", re.split("</?style>", html)[1], flags=re.S)
    selectors = ",".join(re.findall(r"([^{}]+){", style)).split(",")
    assert all(selector.split()[0] == ".jaxfit" for selector in selectors)


def test_a_high_rank_and_endless_labels_still_fit_in_the_figure():
    modes = (SAMPLES, Mode("m" * 300, ("W" * 300 + "1", "W" * 300 + "2")), MODES[1])
    result = made(modes, rank=9, limit=None)[1]
    result = dataclasses.replace(result, weights=result.weights * (np.arange(9) < 8))
    figure = plot(result, term_names={0: "a long name " * 20})
    found = names(texts(figure))
    assert "term 8\n(dead)" in found
    assert {text[-2:] for text in found if text.startswith("W")} == {"W1", "W2"}
    box, page = figure.get_tightbbox(), figure.bbox_inches.padded(0.01)
    assert page.contains(*box.min) and page.contains(*box.max)


@st.composite
def any_mode(draw):
    count = draw(st.sampled_from([1, 2, 9, 25]))
    text, numbers = st.text("aW $[]/_\n", max_size=70), st.integers(-5, 900).map(float)
    columns = [st.tuples(*[each] * count) for each in (text, numbers, numbers | st.just(np.nan))]
    name = draw(st.sampled_from(["sample", "m/z", "time", "emission", "excitation", ""]))
    metadata = draw(st.dictionaries(st.just("about"), st.one_of(columns)))
    return Mode(name, draw(st.one_of(columns[:2])), metadata)


@settings(max_examples=6, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.tuples(any_mode(), any_mode(), any_mode()), st.booleans())
def test_any_labels_are_drawn_within_the_figure(modes, is_dead):
    result = made(modes, rank=1, limit=None)[1]
    result = dataclasses.replace(result, weights=result.weights * (not is_dead))
    for figure in Report(result).figures().values():
        figure.draw_without_rendering()
        box, page = figure.get_tightbbox(), figure.bbox_inches.padded(0.05)
        assert page.contains(*box.min) and page.contains(*box.max)


@given(st.text(max_size=200), st.integers(4, 40), st.integers(1, 3))
def test_wrapped_text_stays_in_its_box(text, width, lines):
    parts = wrapped(text, width, lines).split("\n")
    assert len(parts) <= lines
    assert all(len(part) <= width and part.isprintable() for part in parts)
