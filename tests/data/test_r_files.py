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
    code = {"int": 13, "real": 14, "text": 16, "list": 19}[kind]
    parts = [string(v) if kind == "text" else v if kind == "list" else [v] for v in value]
    flags = code + 512 * bool(attributes) + 256 * ("class" in attributes)
    return [flags, len(value), *itertools.chain(*parts), *(pairs(attributes) if attributes else [])]


def array(kind="real", values=None, **attributes):
    values = X.ravel(order="F") if values is None else values
    return node(kind, values, dim=node("int", X.shape), **attributes)


def frame(**columns):
    rows = node("int", ["NA", -next(iter(columns.values()))[1]])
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
