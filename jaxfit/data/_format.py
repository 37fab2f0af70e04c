"""What a saved result holds: the definition of the format that docs/saved-format.md describes.

A field is saved only if it is listed here. To add one, list it, and give it a default in its
class that is true of the files which lack it.
"""

from dataclasses import dataclass
from typing import Any

from jaxfit._labelled._tensor import Mode
from jaxfit.data._fluorescence._corrections import Blank, Corrections, Sample
from jaxfit.data._preprocessed import Preprocessed
from jaxfit.data._select import Selection
from jaxfit.data._storage import Array, Each, Plain, Record, plain
from jaxfit.data._transform import Transform

MODES = Each(Record(Mode, plain("name", "labels", "metadata", "role")))
_SELECTION = Record(Selection, {"modes": MODES, **plain("shape", "kept")})
_SAMPLE = plain("name", "digest", "blank", "absorbance", "dilution", "came_subtracted")
_CORRECTIONS = Record(
    Corrections,
    {
        **plain("axes", "subtracts", "finds_blanks", "path_length", "raman_units", "corrected"),
        **plain("curves", "baseline", "subtract_blank", "dilutes"),
        "blanks": Each(Record(Blank, {**plain("name", "area"), "values": Array("blank")})),
        "samples": Each(Record(Sample, _SAMPLE)),
    },
    unsaved={"sources": (None, None), "dilution": None},
)

PREPROCESSING = Record(
    Preprocessed,
    {
        **plain("center", "scale", "wavelengths", "ragged"),
        "offsets": Each(Array("offset")),
        "scales": Each(Array("scale")),
        **{name: Array(name) for name in ("mask", "zeros", "interpolated")},
        "selection": _SELECTION,
        "transform": Record(
            Transform, {**plain("name", "mode", "pseudocount"), "means": Array("log_means")}
        ),
        "prevalent": _SELECTION,
        "corrections": _CORRECTIONS,
    },
    unsaved={"tensor": None},
)


@dataclass(frozen=True)
class _Named(Plain):
    """Text, or a function, of which a file keeps only the `placeholder`."""

    placeholder: str = ""

    def write(self, value: Any, arrays: dict[str, Any], suffix: str = "") -> Any:
        return value if isinstance(value, str) else self.placeholder


def models() -> dict[str, Record]:
    """Each kind of result, by the name that the header's `model` gives it."""
    # Imported here, since reading data needs no JAX.
    from jaxfit.cp import CoupledResult, Limit, Parafac2Result, Result, Verdict
    from jaxfit.cp._exports import (
        UNSAVED_LOSS,
        Block,
        Grounds,
        Growth,
        Options,
        RidgePath,
        RidgeStep,
        ViewRecord,
    )

    limit = {
        **plain("distance", "constant", "exponent", "terms", "kind", "holds_from"),
        "regions": Each(Record(Growth, plain("term", "levels", "labels"))),
        "blocks": Each(
            Record(Block, {**plain("terms"), "bases": Each(Array("basis")), "core": Array("core")})
        ),
    }
    options = {
        **plain("rank", "starts", "seed", "ridge", "bound", "nonnegative", "orthogonal", "fixed"),
        "loss": _Named(placeholder=UNSAVED_LOSS),
        "noise": Array("noise"),
        **plain("delta"),
        **plain("time_limit", "samples"),
        "smooth": Plain(lambda counts: {int(n): count for n, count in counts.items()}),
    }
    grounds = plain("congruence", "group", "peak_ratio", "sample", "leverage", "unsupported")
    step = plain("ridge", "error", "held_out", "standard_error", "largest_size", "terms")
    path = {**plain("hidden"), "steps": Each(Record(RidgeStep, step | plain("congruence")))}
    result = {
        **plain("reason", "agreeing", "notices", "missing_levels", "scope"),
        "verdict": Plain(Verdict),
        "error": Plain(float),
        "weights": Array("weights"),
        "sizes": Array("sizes"),
        "outliers": Array("outliers"),
        **plain("null_deviance", "cautions"),
        "ridge_path": Record(RidgePath, path),
        "grounds": Each(Record(Grounds, grounds)),
        "factors": Each(Array("factor")),
        "limit_factors": Each(Array("limit_factor")),
        "limit": Record(Limit, limit),
        "options": Record(Options, options),
        "modes": MODES,
    }
    parafac2 = Record(Parafac2Result, result | {"projections": Each(Array("projection"))})
    view = plain("name", "axes", "reads", "scale", "error", "shares", "found")
    coupled = Record(CoupledResult, result | {"records": Each(Record(ViewRecord, view))})
    # A subclass comes before its base.
    return {"coupled": coupled, "parafac2": parafac2, "cp": Record(Result, result)}


def calibration() -> Record:
    from jaxfit.cp import Calibration
    from jaxfit.cp._exports import Line

    line = plain("analyte", "term", "slope", "intercept", "r_squared", "error")
    lines = Each(Record(Line, line | plain("standards", "known", "held_out")))
    return Record(Calibration, {**plain("mode", "weights", "notes"), "lines": lines})


def limits() -> Record:
    from jaxfit.cp import ScoreLimits

    return Record(ScoreLimits, plain("mode", "residual", "distance", "level", "samples", "weights"))


def resampling() -> Record:
    from jaxfit.cp import Resampling, Verdict
    from jaxfit.cp._exports import BlockSpread, Spread

    def spread(stem: str) -> Record:
        return Record(Spread, {end: Array(f"{stem}_{end}") for end in ("errors", "low", "high")})

    block = {**plain("terms", "refits"), "bases": Each(spread("basis")), "core": spread("core")}
    fields = {
        **plain("method", "seed", "mode", "modes", "fitted_weights", "notes"),
        "verdicts": Each(Plain(Verdict)),
        "congruences": Array("congruences"),
        "weights": spread("weight"),
        "factors": Each(spread("factor")),
        "blocks": Each(Record(BlockSpread, block)),
    }
    return Record(Resampling, fields)


def from_version_1(header: dict[str, Any]) -> dict[str, Any]:
    """The header as version 2 has it. Version 1 had the same arrays, and did not list them."""
    steps = header["preprocessing"]

    def names(stem: str, items: list[Any]) -> list[str]:
        return [f"{stem}_{n}" for n in range(len(items))]

    steps = steps | {
        "offsets": names("offset", steps["center"]),
        "scales": names("scale", steps["scale"]),
        "mask": "mask" if steps["mask"] else None,
    }
    arrays = {"weights": "weights", "sizes": "sizes", "factors": names("factor", header["modes"])}
    return header | arrays | {"model": "cp", "preprocessing": steps}
