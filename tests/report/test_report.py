import csv
import dataclasses
import re
from html.parser import HTMLParser

import numpy as np
import pytest

from jaxfit import InputError, cp, data
from jaxfit.cp._exports import Block
from jaxfit.data import Mode
from jaxfit.report import Report
from jaxfit.report._report import file_names
from tests.report.made import HOSTILE, LIMIT, MODES, curve, heights, made, plots, texts

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(html[html.index('<div class="jaxfit">') :])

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
    assert len(page.links) == 1 + 2 + 1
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
    assert {path.name for path in folder.glob("[!.]*")} <= set(file_names())
    for path in folder.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    smaller = Report(made(rank=1, limit=None)[1])
    with pytest.raises(InputError, match="overwrite"):
        smaller.write(tmp_path)
    smaller.write(tmp_path, overwrite=True)
    names = {path.name for path in tmp_path.glob("[!.]*")}
    assert names == {"report.html", "result.npz", "loadings.csv", "loadings.png"}
    assert data.load(tmp_path).result.rank == 1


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
    assert "Crosses: slices that stand out." in [text.get_text() for text in texts(figure)]
    assert list(figure.axes[0].lines[0].get_xdata()) == [5]


def test_parts_of_another_fit_are_refused():
    other = made((Mode("a"), Mode("b"), Mode("c")))
    with pytest.raises(InputError, match="diagnosis is of another fit"):
        Report(made()[1], diagnosis=cp.diagnose(*other))
    with pytest.raises(InputError, match="result of cp.fit"):
        Report(other[0])


def with_block(result):
    """A pair's limit: a shared part of 1, and contrasts of 2, −4 and 2, so squares sum to 25."""
    rng, core = np.random.default_rng(1), np.zeros((2, 2, 2))
    core[0, 0, 0], core[1, 0, 0], core[0, 1, 0], core[0, 0, 1] = 1, 2, -4, 2
    bases = tuple(np.linalg.qr(rng.normal(size=(n, 2))).Q for n in result.shape)
    limit = dataclasses.replace(LIMIT)
    vars(limit)["blocks"] = (Block(terms=(0, 1), bases=bases, core=core),)
    return dataclasses.replace(result, limit=limit)


def headings(report):
    return re.findall(r"<h2>(.*?)</h2>", report.html())


def table(content):
    return list(csv.DictReader(content.decode("utf-8-sig").splitlines()))


def test_the_limit_leads_the_page_and_its_tables_rebuild_the_block():
    x, result = made()
    report = Report(with_block(result), curve=curve())
    (block,) = report.result.limit.blocks
    assert headings(report)[:3] == ["What can be read", "Evidence", "Error against term size"]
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
    drawn = plots(report.figures()["limit"])
    assert list(drawn[1, 1].lines[0].get_ydata()) == list(block.bases[1][[1, 2, 0], 1])
    assert heights(drawn[1, 2]) == list(block.bases[2][:, 1])
    assert drawn[0, 1].get_title() == "$nm^$\nshare: 64%"


def test_a_block_of_three_terms_may_have_fewer_vectors_in_a_short_mode():
    result = with_block(made()[1])
    (block,) = result.limit.blocks
    vars(block).update(terms=(0, 1, 2), core=np.arange(18.0).reshape(3, 3, 2))
    vars(block)["bases"] = (np.eye(4, 3), np.eye(3), np.eye(2))
    report = Report(result)
    vectors, parts = (table(report._tables()[name]) for name in ("limit", "limit-parts"))
    assert [row["contrast 2"] for row in vectors[-3:]] == ["1", "", ""]
    assert parts[1]["part"] == "contrast 2 in <i>$a^$ × contrast 2 in $nm^$ × contrast 1 in mode 2"
    assert sum(float(part["share of sum"]) for part in parts) == pytest.approx(1)
    # Shown are the shared part and the seven largest, which leaves squares of 385 in 1785.
    assert "10 smaller parts of terms 0, 1 and 2 hold 21.6% of their sum" in report.html()


def test_with_an_optimum_the_loadings_come_first():
    report = Report(made(limit=None)[1], curve=curve())
    assert headings(report)[:3] == ["Evidence", "Loadings", "Error against term size"]


def test_the_figure_of_the_model_leads_the_page():
    page = Report(with_block(made()[1])).html()
    assert page.index("</header>") < page.index('alt="term 0 (diverges)') < page.index("<h2>")


def test_two_numeric_modes_get_maps_of_the_terms_and_the_worst_samples():
    modes = (MODES[1], Mode("s", tuple("abcdef")), Mode("ex", (1.0, 2.0, 4.0, 5.0)))
    x, result = made(modes, rank=2, limit=None)
    x[:, 4] += 0.5
    x[:, 0], x[1, 4, 0] = np.nan, np.nan
    figures = Report(result, preprocessing=data.preprocess(x), samples="s").figures()
    term = np.outer(result.factors[2][:, 1], result.factors[0][[1, 2, 0], 1])
    drawn = figures["maps"].axes[1].collections[0]
    extremes = np.array([term.min(), term.max()]) / np.abs(term).max()
    np.testing.assert_allclose([drawn.zmin, drawn.zmax], extremes)
    worst = figures["worst"].subfigs[0]
    assert worst.get_suptitle().startswith("s e: residual 0.5")
    measured, model = (values[[1, 2, 0], 4].T for values in (x, result.reconstruct()))
    for axes, values in zip(worst.axes, (measured, model, measured - model), strict=False):
        np.testing.assert_allclose(axes.collections[0].get_array().filled(np.nan), values)
    assert set(Report(result, samples="s").figures()) == {"loadings", "maps"}
