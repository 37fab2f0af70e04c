import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from scipy.io.matlab import MatlabObject

from jaxfit import InputError, cp, data
from jaxfit.data import Mode
from tests.data.test_r_files import node, written

RNG = np.random.default_rng(0)
FACTORS = [RNG.random((n, 2)) for n in (3, 5, 4)]
LABELS = [("bog", "fen", "tarn"), (300.0, 310.5, 320.0, 330.0, 340.0), (250.0, 260.0, 270.0, 280.0)]
EEM_MODES = tuple(map(Mode, ("sample", "emission", "excitation"), LABELS))


def full(factors, weights=None):
    weights = np.ones(factors[0].shape[1]) if weights is None else weights
    return np.einsum("r,ir,jr,kr->ijk", weights, *factors)


def assert_is(model, factors=FACTORS, weights=None):
    np.testing.assert_allclose(full(model.factors, model.weights), full(factors, weights))
    np.testing.assert_allclose(model.factors[1], factors[1] / np.linalg.norm(factors[1], axis=0))


def r_matrix(values, rows=None, columns=None):
    names = [
        node("null") if n is None else node("text", list(map(str, n))) for n in (rows, columns)
    ]
    about = {"dimnames": node("list", names)} if rows or columns else {}
    return node("real", values.ravel(order="F"), dim=node("int", values.shape), **about)


def r_list(kind=None, **parts):
    about = {"class": node("text", [kind])} if kind else {}
    return node("list", list(parts.values()), names=node("text", list(parts)), **about)


def r_model(factors=FACTORS, kind="parafac", **rest):
    return r_list(kind, **dict(zip("ABCD", map(r_matrix, factors), strict=False)), **rest)


def cell(parts):
    made = np.empty(len(parts), object)
    for n, part in enumerate(parts):
        made[n] = part
    return made


def mat(tmp_path, **variables):
    savemat(tmp_path / "m.mat", variables)
    return tmp_path / "m.mat"


@pytest.mark.parametrize(
    ("const", "constraints", "unsupported"),
    [
        (node("text", ["uncons"] * 3), {"nonnegative": ()}, ()),
        (node("int", [1, 2, 0]), {"nonnegative": (1,), "orthogonal": 0}, ()),
        (
            node("text", ["ortnon", "uninon", "what"]),
            {"nonnegative": (0, 1)},
            ("orthogonal in mode 0", "unimodal in mode 1", "the constraint 'what' in mode 2"),
        ),
        (node("null"), {}, ()),
    ],
)
def test_multiway_records_its_constraints(tmp_path, const, constraints, unsupported):
    top = r_model(const=const, iter=node("real", [500]), cflag=node("real", [1]))
    model = data.read_model(written(tmp_path / "m.rds", top))
    assert_is(model)
    assert (model.constraints, model.unsupported) == (constraints, unsupported)
    assert (model.converged, model.iterations, model.normalised) == (False, 500, False)


def test_a_fixed_mode_is_a_keyword_of_fit(tmp_path):
    top = r_model(const=node("text", ["nonneg"] * 3), fixed=node("int", [0, 1, 0]))
    model = data.read_model(written(tmp_path / "m.rds", top))
    assert model.constraints["nonnegative"] == (0, 2)
    assert model.constraints["fixed"][1] is model.factors[1]


def test_multiways_cpd_keeps_its_factors_in_one_list(tmp_path):
    top = r_list("cpd", A=node("list", [r_matrix(f) for f in FACTORS]))
    assert_is(data.read_model(written(tmp_path / "m.rds", top)))


def test_a_list_of_models_is_listed_and_picked_from(tmp_path):
    single = [factor[:, :1] for factor in FACTORS]
    named = [r_matrix(f, at, ["Comp.1", "Comp.2"]) for f, at in zip(FACTORS, LABELS, strict=True)]
    pair = r_list("parafac", A=named[0], B=named[1], C=named[2], models=node("list", [r_model()]))
    top = {"pf": node("list", [r_model(single), pair]), "pf2": node("list", [r_model(single)])}
    path = written(tmp_path / "m.rda", node("workspace", top))
    with pytest.raises(InputError, match=r"(?s)3 models.*pf\.2  \(CP, rank 2\)"):
        data.read_model(path)
    with pytest.raises(InputError, match="no model 'pf:3'"):
        data.read_model(path, "pf:3")
    for name in ("pf.2", "pf:2", ":2"):
        assert data.read_model(path, name).modes == EEM_MODES
    assert_is(data.read_model(path, "pf2"), single)


def test_multiways_parafac2_has_its_slices_last(tmp_path):
    square, scores, loadings = RNG.random((2, 2)), FACTORS[0], FACTORS[2]
    profiles = [np.linalg.qr(RNG.normal(size=(n, 2)))[0] @ square for n in (4, 6, 5)]

    def read(profiles):
        slices = r_list(**dict(zip(LABELS[0], map(r_matrix, profiles), strict=True)))
        const = node("text", ["smooth", "orthog", "nonneg"])
        top = r_list("parafac2", A=slices, B=r_matrix(loadings), C=r_matrix(scores), const=const)
        return data.read_model(written(tmp_path / "m.rds", top))

    model = read(profiles)
    c, f, a = model.factors
    for k, projection in enumerate(model.projections):
        np.testing.assert_allclose(projection.T @ projection, np.eye(2), atol=1e-12)
        slice_ = projection @ f * (model.weights * c[k]) @ a.T
        np.testing.assert_allclose(slice_, profiles[k] * scores[k] @ loadings.T)
    assert (model.modes[0].labels, model.constraints) == (LABELS[0], {"nonnegative": (0,)})
    assert model.unsupported == ("smooth loadings in mode 1", "orthogonal loadings in mode 2")
    with pytest.raises(InputError, match="PARAFAC2"):
        cp.as_terms(model)
    with pytest.raises(InputError, match="cross-product"):
        read([2 * profiles[0], *profiles[1:]])


@pytest.mark.parametrize(
    ("top", "cause"),
    [
        (r_model(kind="tucker"), "is a Tucker model"),
        (r_model(kind=None, core=r_matrix(np.ones((2, 4)))), "is a Tucker model"),
        (r_model([*FACTORS[:2], FACTORS[2][:, :1]]), r"\[2, 2, 1\] columns"),
        (r_model([*FACTORS[:2], FACTORS[2] * [1, np.nan]]), "term 1 at level 0 of mode 2 is nan"),
        (r_matrix(FACTORS[0]), "holds no model"),
    ],
)
def test_what_is_no_cp_model_in_r_is_refused(tmp_path, top, cause):
    with pytest.raises(InputError, match=cause):
        data.read_model(written(tmp_path / "m.rds", top))


def test_the_n_way_toolbox_has_a_cell_of_factors(tmp_path):
    others = {"X": full(FACTORS), "const": [2, 2, 2], "names": cell(["a", "b", "c"])}
    model = data.read_model(mat(tmp_path, Factors=cell(FACTORS), **others))
    assert_is(model)
    assert_is(cp.as_terms(model))
    assert (model.constraints, model.converged) == ({}, None)


@pytest.mark.parametrize("as_object", [False, True])
def test_a_ktensor_has_weights(tmp_path, as_object):
    struct = np.empty((1, 1), [("lambda", object), ("u", object)])
    struct[0, 0] = np.array([[3.0], [-0.5]]), cell(FACTORS)[:, None]
    path = mat(tmp_path, M=MatlabObject(struct, "ktensor") if as_object else struct)
    assert_is(data.read_model(path, "M"), weights=[3.0, -0.5])


def test_a_ttensor_is_refused(tmp_path):
    path = mat(tmp_path, T={"core": {"data": np.ones((2, 2, 2))}, "u": cell(FACTORS)})
    with pytest.raises(InputError, match="Tucker"):
        data.read_model(path)


def test_version_7_3_is_read_in_matlabs_order(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "m.mat", "w", userblock_size=512) as file:
        parts = [file.create_dataset(f"#refs#/{n}", data=f.T).ref for n, f in enumerate(FACTORS)]
        file.create_dataset("Factors", data=np.array(parts)[:, None], dtype=h5py.ref_dtype)
    with (tmp_path / "m.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert_is(data.read_model(tmp_path / "m.mat"))


@pytest.mark.parametrize(
    ("recorded", "nonnegative", "unsupported"),
    [
        ("nonnegativity", (0, 1, 2), ()),
        ("nonnegativity23", (1, 2), ()),
        ("unimodnonneg", (0, 1, 2), ("unimodal in emission",)),
        ("unconstrained", (), ()),
    ],
)
def test_dreem_has_labels_and_constraints(tmp_path, recorded, nonnegative, unsupported):
    struct = {"filelist": cell(LABELS[0]), "Em": LABELS[1], "Ex": LABELS[2], "Xnotscaled": 1.0}
    struct |= {"Model1": cell([f[:, :1] for f in FACTORS]), "Model2": cell(FACTORS)}
    path = mat(tmp_path, val={**struct, "Model2constraints": recorded, "Val_ExCC": cell(FACTORS)})
    model = data.read_model(path, "val:2")
    assert_is(model)
    assert (model.modes, model.normalised) == (EEM_MODES, True)
    assert (model.constraints, model.unsupported) == ({"nonnegative": nonnegative}, unsupported)
    assert data.read_model(path, "val.Model1").constraints == {}


def test_dreems_labels_are_dropped_if_levels_were_removed_since(tmp_path):
    struct = {"Em": LABELS[1][1:], "Ex": LABELS[2], "Model2": cell(FACTORS)}
    model = data.read_model(mat(tmp_path, val=struct))
    assert [mode.labels for mode in model.modes] == [None, None, LABELS[2]]
    assert "Em has 4" in model.notices[0]


@pytest.mark.parametrize("seed", range(60))
def test_tables_are_read_back_or_refused(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rank, separator = int(rng.integers(1, 5)), rng.choice([",", "\t", ";"])
    factors = [rng.random((len(labels), rank)) for labels in LABELS]
    factors = [np.sort(f, axis=0) if rng.random() < 0.4 else f for f in factors]
    names = [[f"C{r}" for r in range(rank)], None, ["humic", "protein", "dye", "oil"][:rank]]
    columns, header, labelled = names[seed % 3], rng.random() < 0.7, rng.random(3) < 0.7
    for n, factor in enumerate(factors):
        table = pd.DataFrame(factor, pd.Index(LABELS[n], name=rng.choice(["", "at"])), columns)
        table.to_csv(tmp_path / f"{9 + n}.csv", sep=separator, header=header, index=labelled[n])
    try:
        model = data.read_model(tmp_path)
    except InputError as error:
        assert "Give each table a header" in str(error)
        assert not header or columns is not names[0] or rank == 1
        return
    assert_is(model, factors)
    assert [m.labels for m in model.modes] == [
        labels if has else None for labels, has in zip(LABELS, labelled, strict=True)
    ]


def test_tables_line_up_their_terms_by_name_and_may_have_weights(tmp_path):
    paths = [tmp_path / f"{name}.csv" for name in ("sample", "emission", "excitation")]
    for n, path in enumerate(paths):
        table = pd.DataFrame(FACTORS[n], list(LABELS[n]), ["a", "b"])
        (table[["b", "a"]] if n == 2 else table).to_csv(path, index_label=n != 1 and "")
    for text in ("3,2\n", "3\n2\n", '"","x"\n"1",3\n"2",2\n', "a,b\n3,2\n"):
        (tmp_path / "lambda.csv").write_text(text)
        model = data.read_model([*paths, tmp_path / "lambda.csv"])
        assert_is(model, weights=[3, 2])
        assert model.modes == EEM_MODES


def test_titles_units_and_totals_are_left_out_with_a_notice(tmp_path):
    for name in "ABC":
        (tmp_path / f"{name}.csv").write_text(
            "Run 2\nnm,C1,C2\n,au,au\n300,3,0\n310,4,1\nsum,7,1\n"
        )
    model = data.read_model(tmp_path)
    assert model.modes[0] == Mode("nm", (300.0, 310.0))
    np.testing.assert_allclose(model.weights, [125, 1])
    assert model.notices[1].endswith("1, 3, 6.")


def test_row_numbers_are_no_labels(tmp_path):
    with pd.ExcelWriter(tmp_path / "m.xlsx") as book:
        for name, factor in zip("CBA", FACTORS, strict=True):
            pd.DataFrame(factor).to_excel(book, sheet_name=name)
    model = data.read_model(tmp_path / "m.xlsx")
    assert_is(model)
    assert model.modes == (Mode("C"), Mode("B"), Mode("A"))


@pytest.mark.parametrize(
    ("third", "cause"),
    [
        (None, "has 2 of the three"),
        ("", "is empty"),
        (",a,b\n", "no loadings"),
        (",a,b\nx,1,\ny,2,3\n", "term 1 at 'x' of C is nan"),
        (",a,b\nx,NA,NA\ny,2,3\n", "term 0 at 'x' of C is nan"),
        (",a,b,c\nx,1,2,3\n", "'C' has 3"),
        ("0,1\n0.5,0.2\n0.1,0.9\n", "may number the terms"),
    ],
)
def test_faulty_tables_are_refused(tmp_path, third, cause):
    for name, text in zip("ABC", [",a,b\nx,1,2\n"] * 2 + [third], strict=True):
        if text is not None:
            (tmp_path / f"{name}.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        data.read_model(tmp_path)


def test_stardoms_tutorial_model(shared_data):
    model = data.read_model(shared_data / "stardom-models.rda", "pf3:6")
    assert [factor.shape for factor in model.factors] == [(206, 6), (73, 6), (42, 6)]
    assert [(mode.name, mode.labels[0]) for mode in model.modes] == [
        *(("sample", "d0679sfK"), ("emission", 290), ("excitation", 250))
    ]
    assert (model.converged, model.iterations, model.normalised) == (True, 55, True)
    assert model.constraints == {"nonnegative": (0, 1, 2)}
