"""Models in R's files: multiway's `parafac`, `parafac2` and `cpd`, and staRdom's lists of them."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jaxfit._errors import InputError, import_extra
from jaxfit._labelled._given import GivenModel, GivenParafac2
from jaxfit._labelled._tensor import Labels, Mode
from jaxfit.data._arrays._rfile import dimname_labels, pairs, part_names
from jaxfit.data._damage import reading
from jaxfit.data._models._stored import (
    EEM_MODES,
    FIXED,
    NONNEGATIVE,
    ORTHOGONAL,
    Stored,
    chosen,
    given_model,
    other_kind,
    require_finite,
    with_constraints,
)

_OTHER_CLASSES = {
    "tucker": "Tucker",
    "tucker3": "Tucker",
    "mcr": "multiway covariates regression",
    "sca": "simultaneous component",
    "indscal": "INDSCAL",
}
_CORES = {"G", "H", "GA", "core"}
# The 24 codes of the package CMLS, which multiway records in `const`, by what each imposes.
_CODES = {
    NONNEGATIVE: "nonneg pernon smonon smpeno ortnon monnon mosmno uninon unpeno unsmno unsmpn",
    ORTHOGONAL: "orthog ortnon ortsmo orsmpe",
    "unimodal": "unimod uninon uniper unpeno unismo unsmno unsmpe unsmpn",
    "monotonic": "moninc monnon monsmo mosmno",
    "smooth": "smooth smonon smoper smpeno ortsmo orsmpe monsmo mosmno unismo unsmno unsmpe unsmpn",
    "periodic": "period pernon smoper smpeno orsmpe uniper unpeno unsmpe unsmpn",
}
_OLD_CODES = ("uncons", "orthog", "nonneg", "unismo", "monsmo", "smoper", "smooth")  # 0 to 6
_SAME_PROFILES = 1e-6  # relative: a stored model meets its own constraint to rounding


@dataclass(frozen=True)
class _Object:
    """A node of R's tree. Only the parts that are asked for are converted."""

    node: Any
    convert: Any

    def attribute(self, name: str) -> "_Object | None":
        node = pairs(self.node.attributes).get(name)
        return None if node is None else _Object(node, self.convert)

    def classes(self) -> list[str]:
        stored = self.attribute("class")
        return [] if stored is None else stored.vector().tolist()

    def parts(self) -> dict[str, "_Object"]:
        """A list's parts, without those that are NULL. Anything else has none."""
        if self.node.info.type.name != "VEC":
            return {}
        named = zip(part_names(self.node, self.convert), self.node.value, strict=True)
        return {
            name: _Object(node, self.convert)
            for name, node in named
            if node.info.type.name != "NILVALUE"
        }

    def vector(self) -> np.ndarray:
        return self.convert(
            replace(self.node, attributes=None, info=replace(self.node.info, object=False))
        )

    def shape(self) -> tuple[int, ...]:
        """Those of an array of numbers. Anything else has none."""
        sizes = self.attribute("dim") if self.node.info.type.name in ("INT", "REAL") else None
        return () if sizes is None else tuple(map(int, sizes.vector()))

    def matrix(self) -> np.ndarray:
        values = np.ma.filled(np.ma.asarray(self.vector(), float), np.nan)
        return values.reshape(self.shape(), order="F")

    def row_names(self) -> Labels | None:
        names = self.attribute("dimnames")
        return None if names is None else dimname_labels(self.convert(names.node.value[0]))


def read_r_model(path: Path, variable: str | None) -> GivenModel:
    rdata = import_extra("rdata", "r")
    with reading(path, "an R data file"), warnings.catch_warnings(action="ignore"):
        parsed = rdata.parser.parse_file(path)
        convert = rdata.conversion.SimpleConverter(default_encoding=parsed.extra.encoding).convert
        is_workspace = parsed.object.info.type.name == "LIST"
        named = pairs(parsed.object) if is_workspace else {path.stem: parsed.object}
        models = {}
        for name, node in named.items():
            models.update(_models(name, _Object(node, convert)))
        if not models:
            raise InputError(
                f"{path} holds no model. Save the result of multiway's parafac, parafac2 or cpd, "
                "or of staRdom's eem_parafac, or a list with the matrices A, B and C."
            )
        return chosen(models, variable, path)


def _models(name: str, found: _Object) -> Iterator[tuple[str, Stored]]:
    """A model's own parts are not searched, since staRdom keeps every start among them."""
    parts, classes = found.parts(), found.classes()
    lettered = [parts[letter] for letter in "ABCD" if letter in parts]
    in_first = list(parts["A"].parts().values()) if "A" in parts else []
    if others := [_OTHER_CLASSES[c] for c in classes if c in _OTHER_CLASSES]:
        yield name, other_kind(others[0])
    elif "parafac2" in classes and "D" in parts:
        yield name, other_kind("four-way PARAFAC2")
    elif "parafac2" in classes and _are_matrices(in_first + lettered[1:]):
        yield name, Stored("PARAFAC2", in_first[0].shape()[1], partial(_parafac2, found))
    elif "cpd" in classes and _are_matrices(in_first):
        yield name, _stored_cp(found, in_first)
    elif set("ABC") <= set(parts) and _are_matrices(lettered):
        is_tucker = "parafac" not in classes and _CORES & set(parts)
        yield name, other_kind("Tucker") if is_tucker else _stored_cp(found, lettered)
    else:
        for part, child in parts.items():
            yield from _models(f"{name}.{part}", child)


def _are_matrices(objects: Sequence[_Object]) -> bool:
    return len(objects) >= 3 and all(len(found.shape()) == 2 for found in objects)


def _stored_cp(found: _Object, matrices: Sequence[_Object]) -> Stored:
    return Stored("CP", matrices[0].shape()[1], partial(_cp, found, matrices))


def _cp(found: _Object, matrices: Sequence[_Object], source: str) -> GivenModel:
    names = EEM_MODES if _is_from_stardom(matrices) else [f"mode {n}" for n in range(len(matrices))]
    modes = [Mode(name, matrix.row_names()) for name, matrix in zip(names, matrices, strict=True)]
    model = given_model(source, [matrix.matrix() for matrix in matrices], modes, **_record(found))
    kinds = _constraints(found, len(modes))
    return model if kinds is None else with_constraints(model, kinds)


def _is_from_stardom(matrices: Sequence[_Object]) -> bool:
    """staRdom leaves no mark but its column names, and the wavelengths of B and C."""
    names = matrices[0].attribute("dimnames")
    columns = None if names is None else names.convert(names.node.value[1])
    is_named = columns is not None and all(str(name).startswith("Comp.") for name in columns)
    axes = [Mode("", matrix.row_names()) for matrix in matrices[1:]]
    return is_named and len(axes) == 2 and all(axis.is_numeric for axis in axes)


def _parafac2(found: _Object, source: str) -> GivenModel:
    """Slice k is A[[k]] diag(C[k, ]) Bᵀ, where every A[[k]] has the same cross-product."""
    parts = found.parts()
    profiles = [matrix.matrix() for matrix in parts["A"].parts().values()]
    scores, loadings = parts["C"].matrix(), parts["B"].matrix()
    if len(profiles) != len(scores) or {p.shape[1] for p in profiles} != {scores.shape[1]}:
        raise InputError(f"{source} needs a matrix in A for each row of C, with as many columns.")
    for k, profile in enumerate(profiles):
        require_finite(source, Mode(f"slice {k}"), profile)
    square, projections = _projections(profiles, source)
    slice_names = parts["A"].attribute("names")
    labels = parts["C"].row_names() or (slice_names and dimname_labels(slice_names.vector()))
    modes = Mode("mode 0", labels), Mode("mode 1"), Mode("mode 2", parts["B"].row_names())
    model = given_model(source, [scores, square, loadings], modes, **_record(found))
    if (kinds := _constraints(found, 3)) is not None:
        rows, columns, slices = kinds
        # `cp.parafac2` imposes only non-negativity, and that not on the rows. A word that
        # `with_constraints` does not know is listed as unsupported.
        kept = [[w if w == NONNEGATIVE else f"{w} loadings" for w in m] for m in (slices, columns)]
        model = with_constraints(model, [kept[0], [f"{w} loadings" for w in rows], kept[1]])
    return GivenParafac2(**vars(model), projections=projections)


def _projections(
    profiles: Sequence[np.ndarray], source: str
) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """A square F, and for each slice the orthonormal Pₖ with Pₖ F equal to its profiles."""
    square = np.linalg.qr(max(profiles, key=len)).R
    projections = []
    for k, profile in enumerate(profiles):
        left, _, right = np.linalg.svd(profile @ square.T, full_matrices=False)
        projections.append(left @ right)
        gap = np.linalg.norm(projections[-1] @ square - profile)
        if len(profile) < profile.shape[1] or gap > _SAME_PROFILES * np.linalg.norm(square):
            raise InputError(
                f"{source} is not a PARAFAC2 model: the cross-product of A[[{k + 1}]] differs "
                "from that of another slice. Save it as multiway returned it, without rounding."
            )
    return square, tuple(projections)


def _record(found: _Object) -> dict[str, Any]:
    flag, count = (_number(found.parts().get(name)) for name in ("cflag", "iter"))
    return {
        "converged": None if flag is None else flag == 0,
        "iterations": count,
        "normalised": found.attribute("norm_factors") is not None,
    }


def _number(found: _Object | None) -> int | None:
    values = np.ma.masked_invalid([] if found is None else found.vector()).compressed()
    return int(values[0]) if len(values) == 1 else None


def _constraints(found: _Object, count: int) -> list[list[str]] | None:
    """The words for each mode, or `None` if the model does not record them."""
    parts = found.parts()
    codes = parts["const"].vector().tolist() if "const" in parts else []
    if len(codes) != count:
        return None
    kinds = [_words(dict(enumerate(_OLD_CODES)).get(code, code)) for code in codes]
    for name, word in (("fixed", FIXED), ("struc", "a pattern of zeros")):
        for n in np.flatnonzero(parts[name].vector()) if name in parts else ():
            kinds[n].append(word)
    return kinds


def _words(code: Any) -> list[str]:
    words = [word for word, codes in _CODES.items() if code in codes.split()]
    return words if words or code in ("uncons", "none") else [f"the constraint {code!r}"]
