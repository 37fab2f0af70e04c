import csv
import dataclasses
import re
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text

from jaxfit import InputError, cp, data
from jaxfit.cp._present._result import Options
from jaxfit.data import Mode
from jaxfit.report import Report
from jaxfit.report._panels import png, wrapped
from jaxfit.report._report import FILES

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

HOSTILE = ("<b>", "$x_1$", "=1+1", r"$\nonsense{$")
MODES = (Mode("<i>$a^$", HOSTILE), Mode("$nm^$", (420.0, 400.0, 410.0)), Mode("mode 2"))
LIMIT = cp.Limit(0.4, 0.02, 2, (0, 1))


def made(modes=MODES, rank=3, limit=LIMIT, scale=1.0):
    """Noisy data and a result for them, built without a fit."""
    rng = np.random.default_rng(0)
    factors = [rng.normal(size=(len(mode.labels or "ab"), rank)) for mode in modes]
    factors = tuple(factor / np.linalg.norm(factor, axis=0) for factor in factors)
    weights = np.linspace(3, 1, rank)
    model = np.einsum("r,ir,jr,kr->ijk", weights, *factors)
    x = model + 0.01 * rng.normal(size=model.shape)
    norm = np.linalg.norm(x)
    return scale * x, cp.Result(
        verdict=cp.Verdict("no_optimum" if limit else "optimum"),
        weights=scale * weights,
        factors=factors,
        error=np.linalg.norm(x - model) / norm,
        sizes=weights / norm,
        limit=limit,
        reason="A <u>reason</u>.",
        agreeing=4,
        options=Options(rank, 8, nonnegative=(1,)),
        modes=modes,
        notices=("A <script>notice</script>.",),
    )


def curve(limit=LIMIT):
    sizes = (1.0, 3.0, 10.0, 30.0)
    return cp.SizeCurve(sizes, tuple(limit.error_at(size) for size in sizes), None)


def texts(figure):
    png(figure)
    return [text for text in figure.findobj(Text) if text.get_text()]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(html[html.index("<body>") :])

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts += [data.strip()] if data.strip() else []


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    x, result = made(scale=1e-200)
    report = Report(
        result,
        curve=curve(),
        diagnosis=cp.diagnose(x, result),
        remedies=cp.Remedies((), 0.4, ("No <em>remedy</em>.",)),
        preprocessing=data.preprocess(x, center=2),
        title="<h6>title",
    )
    return report.write(tmp_path_factory.mktemp("report") / "out").parent


def test_the_page_is_self_contained_with_the_verdict_first(folder):
    page = Page((folder / "report.html").read_text("utf-8"))
    assert page.texts[0].startswith("Verdict: no optimum")
    assert len(page.links) == 2 + 3 + 3
    assert all(link.startswith("data:image/png;base64,iVBOR") for link in page.links)
    assert any("Centred across mode 2. Non-negative in $nm^$." in text for text in page.texts)
    assert "cp.fit(x, rank=3, starts=8, seed=0, ridge=0.0, nonnegative=(1,))" in page.texts


def test_labels_stay_text_in_the_page_and_the_tables(folder):
    page = Page((folder / "report.html").read_text("utf-8"))
    assert not {"b", "i", "u", "em", "h6", "script"} & set(page.tags)
    assert {*HOSTILE, "No <em>remedy</em>."} <= set(page.texts)
    for name in ("loadings.csv", "slices.csv"):
        labels = [row["label"] for row in csv.DictReader((folder / name).read_text().splitlines())]
        assert {"<b>", "$x_1$", "'=1+1"} <= set(labels)


def test_the_folder_is_guarded_and_cleared_of_stale_figures(folder, tmp_path):
    assert {path.name for path in folder.glob("[!.]*")} <= set(FILES)
    for path in folder.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    smaller = Report(made(rank=1, limit=None)[1])
    with pytest.raises(InputError, match="overwrite"):
        smaller.write(tmp_path)
    smaller.write(tmp_path, overwrite=True)
    names = {path.name for path in tmp_path.glob("[!.]*")}
    assert names == {"report.html", "result.npz", "loadings.csv", "loadings.png"}
    assert data.load(tmp_path).result.rank == 1


def test_categories_get_bars_and_numbers_get_lines_in_order():
    result = made()[1]
    figure = Report(result).figures()["loadings"]
    categories, numbers, _ = figure.subfigs
    for r, axes in enumerate(categories.axes):
        assert [bar.get_width() for bar in axes.patches] == list(result.factors[0][:, r])
        assert bool(axes.patches[0].get_hatch()) == (r in LIMIT.terms)
    lines, names = numbers.axes[0].get_legend_handles_labels()
    assert names == ["term 0 (diverges)", "term 1 (diverges)", "term 2"]
    assert list(lines[2].get_xdata()) == [400, 410, 420]
    assert list(lines[2].get_ydata()) == list(result.factors[1][[1, 2, 0], 2])
    literal = {text.get_text() for text in texts(figure) if not text.get_parse_math()}
    assert {*HOSTILE, "$nm^$"} <= literal


def test_long_modes_keep_few_labels_and_dilutions_get_a_log_axis():
    groups = Mode("patient", ("well",) * 38 + ("$ill^$",) * 400)
    names = Mode("site", tuple(f"site {i}" for i in range(100)))
    doses = Mode("dose", tuple(3.0**-i for i in range(9)))
    figure = Report(made((groups, names, doses), rank=2)[1]).figures()["loadings"]
    png(figure)
    grouped, named, dosed = (place.axes[-1] for place in figure.subfigs)
    assert [label.get_text() for label in grouped.get_xticklabels()] == ["well", "$ill^$"]
    assert 6 <= len(named.get_xticklabels()) <= 12
    assert dosed.get_xscale() == "log"


def test_a_high_rank_and_endless_labels_still_fit_in_the_figure():
    modes = (Mode("m" * 300, ("W" * 300 + "1", "W" * 300 + "2")), *MODES[1:])
    result = made(modes, rank=9, limit=None)[1]
    result = dataclasses.replace(result, weights=result.weights * (np.arange(9) < 8))
    found = [text.get_text() for text in texts(Report(result).figures()["loadings"])]
    assert found.count("term 8\n(dead)") == 3
    assert {text[-2:] for text in found if text.startswith("W")} == {"W1", "W2"}


def test_the_law_is_drawn_beside_the_measured_points():
    errors, gaps = Report(made()[1], curve=curve()).figures()["size"].axes
    points, law = errors.lines[:2]
    assert tuple(points.get_ydata()) == curve().errors
    np.testing.assert_allclose(law.get_ydata(), 0.4 + 0.02 / law.get_xdata() ** 2)
    slope = np.polyfit(*np.log(gaps.lines[1].get_data()), 1)[0]
    assert slope == pytest.approx(-2)


def test_an_outlier_is_marked_at_any_scale():
    x, result = made((Mode("s", tuple("abcdefgh")), *MODES[1:]), limit=None)
    x[5] += 0.2
    error = np.linalg.norm(x - result.reconstruct()) / np.linalg.norm(x)
    result = dataclasses.replace(result, error=error, weights=1e200 * result.weights)
    figure = Report(result, diagnosis=cp.diagnose(1e200 * x, result)).figures()["slices"]
    png(figure)
    colours = [bar.get_facecolor() for bar in figure.axes[0].patches]
    assert [colour != colours[0] for colour in colours] == [level == 5 for level in range(8)]


def test_parts_of_another_fit_are_refused():
    other = made((Mode("a"), Mode("b"), Mode("c")))
    with pytest.raises(InputError, match="diagnosis is of another fit"):
        Report(made()[1], diagnosis=cp.diagnose(*other))
    with pytest.raises(InputError, match="result of cp.fit"):
        Report(other[0])


@given(st.text(max_size=200), st.integers(4, 40), st.integers(1, 3))
def test_wrapped_text_stays_in_its_box(text, width, lines):
    parts = wrapped(text, width, lines).split("\n")
    assert len(parts) <= lines
    assert all(len(part) <= width and part.isprintable() for part in parts)


def with_block(result):
    """A pair's limit: a shared part of 1, and contrasts of 2, −4 and 2, so squares sum to 25."""
    rng, core = np.random.default_rng(1), np.zeros((2, 2, 2))
    core[0, 0, 0], core[1, 0, 0], core[0, 1, 0], core[0, 0, 1] = 1, 2, -4, 2
    bases = tuple(np.linalg.qr(rng.normal(size=(n, 2))).Q for n in result.shape)
    limit = dataclasses.replace(LIMIT)
    vars(limit)["blocks"] = (SimpleNamespace(terms=(0, 1), bases=bases, core=core),)
    return dataclasses.replace(result, limit=limit)


def headings(report):
    return re.findall(r"<h2>(.*?)</h2>", report.html())


def table(content):
    return list(csv.DictReader(content.decode("utf-8-sig").splitlines()))


def test_the_limit_leads_the_page_and_its_tables_rebuild_the_block():
    x, result = made()
    report = Report(with_block(result), curve=curve())
    (block,) = report.result.limit.blocks
    assert headings(report)[:2] == ["What can be read", "Error against term size"]
    vectors, parts = (table(report._tables()[name]) for name in ("limit", "limit-parts"))
    assert [part["part"] for part in parts[:2]] == ["shared pattern", "contrast in $nm^$"]
    assert [25 * float(part["share of sum"]) for part in parts] == pytest.approx([1, 16, 4, 4])
    assert float(parts[1]["share of data"]) == pytest.approx(16 / np.sum(x**2))

    def vector(part, mode):
        column = ("shared pattern", "contrast")[int(part[f"vector in {mode.name}"])]
        return [float(row[column]) for row in vectors if row["mode"] == mode.name]

    rebuilt = sum(
        float(part["weight"]) * np.einsum("i,j,k", *(vector(part, mode) for mode in MODES))
        for part in parts
    )
    assert rebuilt == pytest.approx(np.einsum("abc,ia,jb,kc->ijk", block.core, *block.bases))
    bars, lines, _ = report.figures()["limit"].subfigs
    assert [bar.get_width() for bar in bars.axes[1].patches] == list(block.bases[0][:, 1])
    assert lines.axes[0].get_legend_handles_labels()[1][1] == "contrast (64% of sum)"


def test_a_block_of_three_terms_may_have_fewer_vectors_in_a_short_mode():
    result = with_block(made()[1])
    (block,) = result.limit.blocks
    block.terms, block.core = (0, 1, 2), np.arange(18.0).reshape(3, 3, 2)
    block.bases = (np.eye(4, 3), np.eye(3), np.eye(2))
    report = Report(result)
    vectors, parts = (table(report._tables()[name]) for name in ("limit", "limit-parts"))
    assert [row["contrast 2"] for row in vectors[-3:]] == ["1", "", ""]
    assert parts[1]["part"] == "contrast 2 in <i>$a^$ × contrast 2 in $nm^$ × contrast 1 in mode 2"
    assert sum(float(part["share of sum"]) for part in parts) == pytest.approx(1)
    # Shown are the shared part and the seven largest, which leaves squares of 385 in 1785.
    assert "10 smaller parts of terms 0, 1 and 2 hold 21.6% of their sum" in report.html()


def test_with_an_optimum_the_loadings_come_first():
    report = Report(made(limit=None)[1], curve=curve())
    assert headings(report)[:2] == ["Loadings", "Error against term size"]


def test_loadings_are_coloured_by_metadata():
    about = {"$kind^$": ("$a^$", "b", "$a^$", ""), "same": ("x",) * 4}
    ages = {"age": (np.nan, *map(float, range(11)))}
    result = made((Mode("s", HOSTILE, about), Mode("t", tuple("abcdefghijkl"), ages), MODES[2]))[1]
    figure = Report(result).figures()["groups"]
    png(figure)
    kinds, by_age = (place.axes[-1] for place in figure.subfigs)
    dots = kinds.collections[::2]
    assert [list(d.get_offsets()[:, 1]) for d in dots] == [
        list(result.factors[0][levels, 2]) for levels in ([0, 2], [1], [3])
    ]
    assert len({tuple(d.get_facecolor()[0]) for d in dots}) == 3
    assert [t.get_text() for t in kinds.get_xticklabels()] == ["$a^$", "b", "others or unknown"]
    assert list(by_age.collections[0].get_offsets()[1:, 0]) == list(range(11))
    assert len(Report(result, color_by="age").figures()["groups"].subfigs) == 1
    with pytest.raises(InputError, match="no metadata 'sex'"):
        Report(result, color_by="sex")


def test_with_more_groups_than_colours_each_bar_is_named_by_its_group():
    taxa = Mode("taxon", tuple("0123456789"), {"genus": tuple("jihgfedcba")})
    result = made((taxa, *MODES[1:]))[1]
    axes = Report(result).figures()["groups"].axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()][:2] == ["a (9)", "b (8)"]
    assert [bar.get_width() for bar in axes.patches] == list(result.factors[0][::-1, 0])


def test_two_numeric_modes_get_maps_of_the_terms_and_the_worst_samples():
    modes = (MODES[1], Mode("s", tuple("abcdef")), Mode("ex", (1.0, 2.0, 4.0, 5.0)))
    x, result = made(modes, rank=2, limit=None)
    x[:, 4] += 0.5
    x[:, 0], x[1, 4, 0] = np.nan, np.nan
    figures = Report(result, preprocessing=data.preprocess(x)).figures()
    term = np.outer(result.factors[2][:, 1], result.factors[0][[1, 2, 0], 1])
    drawn = figures["maps"].axes[1].collections[0].get_array()
    np.testing.assert_allclose(drawn, term / np.abs(term).max())
    worst = figures["worst"].subfigs[0]
    assert worst.get_suptitle().startswith("s e: residual 0.5")
    measured, model = (values[[1, 2, 0], 4].T for values in (x, result.reconstruct()))
    for axes, values in zip(worst.axes, (measured, model, measured - model), strict=False):
        np.testing.assert_allclose(axes.collections[0].get_array().filled(np.nan), values)
    assert set(Report(result).figures()) == {"loadings", "maps"}
