import itertools

import numpy as np
import pytest

from jaxfit import InputError, data
from jaxfit.data import Mode

rdata = pytest.importorskip("rdata")
X = np.arange(1.0, 25).reshape(2, 3, 4, order="F")


def node(kind, value=None, **attributes):
    """One object in R's text serialisation, in which a line holds a number or a string."""

    def string(text):
        return [262153, len(text), text]

    def pairs(items):
        return [*(x for name, v in items.items() for x in [1026, 1, *string(name), *v]), 254]

    if kind in ("null", "workspace"):
        return pairs(value or {})
    code = {"logical": 10, "int": 13, "real": 14, "text": 16, "list": 19}[kind]
    parts = [string(v) if kind == "text" else v if kind == "list" else [v] for v in value]
    flags = code + 512 * bool(attributes) + 256 * ("class" in attributes)
    return [flags, len(value), *itertools.chain(*parts), *(pairs(attributes) if attributes else [])]


def array(kind="real", values=None, **attributes):
    values = X.ravel(order="F") if values is None else values
    return node(kind, values, dim=node("int", X.shape), **attributes)


def frame(row_names=None, **columns):
    count = next(iter(columns.values()))[1]
    rows = node("text", row_names) if row_names else node("int", ["NA", -count])
    about = {"class": node("text", ["data.frame"]), "row.names": rows}
    return node("list", list(columns.values()), names=node("text", list(columns)), **about)


def written(path, top):
    magic = ["RDA2"] if path.suffix != ".rds" else []
    path.write_text("\n".join(map(str, [*magic, "A", 2, 262400, 131840, *top, ""])))
    return path


@pytest.mark.parametrize("names", [("site", "em", ""), ("", "", "")])
def test_an_array_is_read_in_column_order_with_its_dimnames(tmp_path, names):
    labels = [node("text", ["a", "b"]), node("text", ["300", "310.5", "320"]), node("null")]
    top = array(dimnames=node("list", labels, names=node("text", names)))
    workspace = node("workspace", {"n": node("int", [1]), "x": top})
    for path in (written(tmp_path / "x.rds", top), written(tmp_path / "x.RData", workspace)):
        tensor = data.read(path)
        np.testing.assert_array_equal(tensor.values, X)
        assert [mode.labels for mode in tensor.modes] == [("a", "b"), (300, 310.5, 320), None]
        assert [m.name for m in tensor.modes] == [n or f"mode {k}" for k, n in enumerate(names)]


def test_a_table_of_counts_with_a_gap(tmp_path):
    top = array("int", ["NA", *range(2, 25)], **{"class": node("text", ["table"])})
    tensor = data.read(written(tmp_path / "x.rds", top))
    np.testing.assert_array_equal(tensor.values, np.where(X == 1, np.nan, X))


def test_a_list_has_its_array_and_what_is_known_of_its_levels(tmp_path):
    genus = node("int", [1, 1, 2], levels=node("text", "uv"), **{"class": node("text", ["factor"])})
    study = node(
        "list",
        [array(), frame(taxon=node("text", "xyz"), genus=genus)],
        names=node("text", ["data", "mode2"]),
    )
    written(tmp_path / "x.rda", node("workspace", {"study": study}))
    tensor = data.read(tmp_path / "x.rda")
    np.testing.assert_array_equal(tensor.values, X)
    assert tensor.modes[1] == Mode("taxon", ("x", "y", "z"))
    assert tensor.modes[1].metadata == {"genus": ("u", "u", "v")}
    rdata.write_rda(tmp_path / "two.rda", {"raw": X, "clean": X + 1})
    with pytest.raises(InputError, match="'raw', 'clean'.*--variable"):
        data.read(tmp_path / "two.rda")
    np.testing.assert_array_equal(data.read(tmp_path / "two.rda", variable="clean"), X + 1)


def test_a_data_frame_is_a_table(tmp_path):
    keys = {
        name: node("int", at.ravel()) for name, at in zip("abc", np.indices(X.shape), strict=True)
    }
    written(tmp_path / "x.rds", frame(**keys, y=node("real", X.ravel())))
    np.testing.assert_array_equal(data.read(tmp_path / "x.rds").values, X)


def test_a_damaged_file_is_refused(tmp_path):
    (tmp_path / "x.rds").write_bytes(b"not what it claims to be")
    with pytest.raises(InputError, match="cannot be read as an R data file"):
        data.read(tmp_path / "x.rds")


def named(**parts):
    return node("list", list(parts.values()), names=node("text", list(parts)))


def classed(kind, values, *classes, **attributes):
    return node(kind, values, **{"class": node("text", classes)}, **attributes)


def matrix(values, *dimnames):
    labels = {"dimnames": node("list", [node("text", d) for d in dimnames])} if dimnames else {}
    return node("real", values.ravel(order="F"), dim=node("int", values.shape), **labels)


LABELLED = array(dimnames=node("list", [node("null"), node("null"), node("text", "abcd")]))
GROUPS = ["ill", "ill", "well", "well"]


@pytest.fixture
def read(tmp_path):
    return lambda top, **options: data.read(written(tmp_path / "x.rds", top), **options)


@pytest.mark.parametrize(
    "beside",
    [
        {"about": frame(id=node("text", "dcba"), group=node("text", GROUPS))},
        {"about": frame(group=node("text", [*GROUPS, "ill"]), who=node("text", "dcbaz"))},
        {"about": frame("dcba", group=node("text", GROUPS))},
        {"group": node("text", GROUPS, names=node("text", "dcba"))},
        {"id": node("text", "dcba"), "group": node("text", GROUPS)},
    ],
    ids=["column", "spare row", "row names", "named vector", "two vectors"],
)
def test_what_lies_beside_an_array_is_joined_by_label(read, beside):
    mode = read(named(X=LABELLED, **beside)).modes[2]
    assert mode.labels == tuple("abcd")
    assert list(mode.metadata.values()) == [("well", "well", "ill", "ill")]


@pytest.mark.parametrize(("ids", "groups"), [("dcbz", ("", "well", "ill", "ill")), ("wxyz", None)])
def test_labels_beside_an_array_that_do_not_match_are_refused(read, ids, groups):
    study = named(X=LABELLED, about=frame(id=node("text", ids), group=node("text", GROUPS)))
    with pytest.raises(InputError, match="not their labels.*lacks 'a'.*--variable"):
        read(study)
    assert read(study, variable="X").modes[2].metadata.get("group") == groups


def test_a_frame_without_labels_goes_by_position(read):
    mode = read(named(X=LABELLED, about=frame(group=node("text", GROUPS)))).modes[2]
    assert mode.metadata == {"group": tuple(GROUPS)}


def test_na_of_every_type_is_missing(read):
    site = classed("int", [1, "NA", 2, 2], "factor", levels=node("text", "uv"))
    columns = {"age": node("int", [31, "NA", 45, 28]), "sick": node("logical", [1, "NA", 1, 0])}
    for beside in (columns | {"site": site}, {"about": frame(**columns, site=site)}):
        metadata = read(named(X=LABELLED, **beside)).modes[2].metadata
        age, sick, sites = (metadata[name] for name in sorted(metadata))
        np.testing.assert_array_equal(age, [31, np.nan, 45, 28])
        assert (sick, sites) == (("True", "", "True", "False"), ("u", "", "v", "v"))
    assert read(named(X=array(), **columns)).modes[2].labels is None


def test_long_integers_dates_and_times(read):
    whole = np.array([7, 10**9 + 7, 0, 2**40, 5, 6, 7, np.iinfo(np.int64).min])
    value = classed("real", whole.view(float), "integer64")
    day = classed("real", [19723, 19723, 19724, 19724] * 2, "Date")
    zone = node("text", ["Europe/Oslo"])
    time = classed("real", [1704063600, 1704108600] * 4, "POSIXct", "POSIXt", tzone=zone)
    tensor = read(frame(site=node("text", "aaaabbbb"), day=day, time=time, value=value))
    np.testing.assert_array_equal(tensor.values.ravel(), [*whole[:-1], np.nan])
    assert tensor.modes[1].labels == ("2024-01-01", "2024-01-02")
    assert tensor.modes[2].labels == ("2024-01-01", "2024-01-01T12:30")


def test_a_matrix_in_a_data_frame_is_several_columns(read):
    spectra = matrix(X.reshape(6, 4), "uvwxyz", ["900", "902", "904", "906"])
    table = frame(site=node("text", "aaabbb"), day=node("int", [1, 2, 3] * 2), nir=spectra)
    np.testing.assert_array_equal(read(named(X=array(), other=table)).values, X)
    wide = read(table)
    np.testing.assert_array_equal(wide.values, X)
    assert wide.modes[2].labels[0] == "nir.900"


def test_a_list_of_matrices_is_lined_up_by_its_dimnames(read):
    study = named(p=matrix(X[0], "abc", "wxyz"), q=matrix(X[1, ::-1, ::-1], "cba", "zyxw"))
    tensor = read(study)
    np.testing.assert_array_equal(tensor.values, X)
    assert [mode.labels for mode in tensor.modes] == [("p", "q"), tuple("abc"), tuple("wxyz")]
    uneven = node("list", [matrix(X[0]), matrix(X[1, :2])])
    with pytest.raises(InputError, match="ragged=True"):
        read(uneven)
    np.testing.assert_array_equal(read(uneven, ragged=True).values[1], [*X[1, :2], [np.nan] * 4])


def test_an_eemlist_has_its_names_and_wavelengths(read):
    def eem(name, values, emission):
        parts = [node("text", [name]), matrix(values), node("real", emission)]
        parts.append(node("real", [250, 260, 270, 280]))
        about = {"names": node("text", ["sample", "x", "em", "ex"])}
        return classed("list", parts, "eem", is_blank_corrected=node("logical", [1]), **about)

    eems = [eem("pond", X[0], [300, 310, 320]), eem("creek", X[1, 1:], [310, 320])]
    tensor = read(classed("list", eems, "eemlist"))
    assert tensor.modes[:2] == (
        Mode("sample", ("pond", "creek")),
        Mode("emission", (300, 310, 320)),
    )
    np.testing.assert_array_equal(tensor.values, [X[0], [[np.nan] * 4, *X[1, 1:]]])
    assert "blank subtraction in 2 of 2" in tensor.notices[-1]


def test_a_matrix_of_counts_with_its_table_of_samples(read, tmp_path):
    counts = matrix(X.reshape(6, 4).T, "wxyz", "abcdef")
    about = frame("fedcba", who=node("text", "qqqppp"), day=node("int", [3, 2, 1] * 2))
    tensor = read(named(counts=counts, about=about), modes=["who", "day"])
    np.testing.assert_array_equal(tensor.values, X)
    apart = read(counts, metadata=written(tmp_path / "about.rds", about), modes=["who", "day"])
    np.testing.assert_array_equal(apart.values, X)


def test_settings_beside_an_array_do_not_stop_it(read):
    settings = node("real", [1, 2, 3, 4], names=node("text", "wxyz"))
    ends = classed("real", [2932896, "Inf"], "Date")
    tensor = read(
        named(X=LABELLED, settings=settings, ends=ends, none=frame(a=node("int", ["NA"])))
    )
    assert not tensor.modes[2].metadata and "'x.settings'" in tensor.notices[0]
    assert tensor.modes[0].labels == ("9999-12-31", "")
