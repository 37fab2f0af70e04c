"""Saved results: a .npz archive of plain arrays and one JSON header. Nothing is pickled.

`_format` lists what is written. Every release must open the versions of all earlier ones.
"""

import io
import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxfit import __version__
from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Tensor
from jaxfit.data import _format
from jaxfit.data._damage import reading
from jaxfit.data._preprocessed import Preprocessed
from jaxfit.data._views import PreprocessedViews, without_data
from jaxfit.data._writing import PathLike, write_file

if TYPE_CHECKING:
    from jaxfit.cp import Calibration, Resampling, Result, ScoreLimits

RESULT_FILE = "result.npz"  # its name in a folder of results
_FORMAT, _VERSION = "jaxfit-result", 3


class _Pair(NamedTuple):
    result: "Result"
    preprocessing: Preprocessed


class Saved(_Pair):
    """A result, and the preprocessing of its data. The data are not kept: `tensor` is all NaN.

    It unpacks as those two. `calibration`, `resampling` and `limits` are any that were saved too.
    """

    calibration: "Calibration | None" = None
    resampling: "Resampling | None" = None
    limits: "ScoreLimits | None" = None


def save(
    path: PathLike,
    result: "Result",
    preprocessing: Preprocessed | None = None,
    *,
    calibration: "Calibration | None" = None,
    resampling: "Resampling | None" = None,
    limits: "ScoreLimits | None" = None,
    overwrite: bool = False,
) -> Path:
    """Write `result` to one file, which appears whole or not at all.

    Give the `preprocessing` of the fitted data too, to be able to undo it and score new samples.
    """
    from jaxfit.cp._exports import check_result

    check_result(result)
    content = saved_bytes(result, preprocessing, calibration, resampling, limits)
    return write_file(path, content, overwrite)


def load(path: PathLike) -> Saved:
    """Read what `save` wrote, or the result in a folder that `--out` wrote.

    Raises:
        InputError: The file is absent, damaged, not a saved result, or from a newer jaxfit.
    """
    path = Path(path).expanduser()
    path = path / RESULT_FILE if path.is_dir() else path
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a saved result, or a folder from --out.")
    with reading(path, "a saved result"), path.open("rb") as file:
        arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
        header = _checked_header(arrays, path)
        header = _format.from_version_1(header) if header["version"] == 1 else header
        result = _format.models()[header["model"]].read(header, arrays)
        _check_shapes(result)
        steps = _format.PREPROCESSING.read(header["preprocessing"], arrays)
        steps = replace(steps, tensor=_no_steps(result).tensor)
        _check_steps(steps)
        if result._views.are_several:
            steps = without_data(
                result, {v["name"]: _view_steps(v, arrays) for v in header["views"]}
            )
        saved = Saved(result, steps)
        saved.calibration = _format.calibration().read(header.get("calibration"), arrays)
        saved.resampling = _format.resampling().read(header.get("resampling"), arrays)
        saved.limits = _format.limits().read(header.get("limits"), arrays)
        if saved.resampling is not None:
            saved.resampling._check_model(result)
        return saved


def saved_bytes(
    result: "Result",
    preprocessing: Preprocessed | None,
    calibration: "Calibration | None" = None,
    resampling: "Resampling | None" = None,
    limits: "ScoreLimits | None" = None,
) -> bytes:
    """The content of the file that `save` writes."""
    steps = _no_steps(result) if preprocessing is None else preprocessing
    if isinstance(steps, PreprocessedViews) != result._views.are_several:
        raise InputError(
            "A coupled result, and no other, takes what data.couple gave as its steps."
        )
    if steps.tensor.shape != result.shape:
        raise InputError(
            f"The preprocessing is of data with shape {steps.tensor.shape}, and the result has "
            f"shape {result.shape}. Give the preprocessing of the data that were fitted."
        )
    for part in (calibration, resampling, limits):
        if part is not None:
            part._check_model(result)
    name, model = next((n, m) for n, m in _format.models().items() if isinstance(result, m.of))
    arrays: dict[str, Any] = {}
    header = {
        "format": _FORMAT,
        "version": _VERSION,
        "written_by": f"jaxfit {__version__}",
        "model": name,
        **model.write(result, arrays),
        "readable": result.readable,  # For other programs. It follows from the cautions.
        "preprocessing": _format.PREPROCESSING.write(steps, arrays),
        **_views_entry(steps, arrays),
        "calibration": _format.calibration().write(calibration, arrays),
        "resampling": _format.resampling().write(resampling, arrays),
        "limits": _format.limits().write(limits, arrays),
    }
    file = io.BytesIO()
    np.savez_compressed(file, header=np.array(json.dumps(header).encode()), **arrays)
    return file.getvalue()


def _views_entry(steps: Preprocessed, arrays: dict[str, Any]) -> dict[str, Any]:
    """Each coupled view's steps, with the levels that it had before it was lined up."""
    if not isinstance(steps, PreprocessedViews):
        return {}
    views = [
        {
            "name": name,
            "shape": own.tensor.shape,
            "modes": _format.MODES.write(own.tensor.modes, arrays),
            "preprocessing": _format.PREPROCESSING.write(own, arrays, f"_view_{v}"),
        }
        for v, (name, own) in enumerate(steps.views.items())
    ]
    return {"views": views}


def _view_steps(entry: dict[str, Any], arrays: Any) -> Preprocessed:
    modes = _format.MODES.read(entry["modes"], arrays)
    steps = _format.PREPROCESSING.read(entry["preprocessing"], arrays)
    steps = replace(steps, tensor=Tensor(np.broadcast_to(np.nan, entry["shape"]), modes))
    _check_steps(steps)
    return steps


def _checked_header(arrays: Any, path: Path) -> dict[str, Any]:
    header = json.loads(arrays["header"].item()) if "header" in arrays else {}
    if header.get("format") != _FORMAT:
        raise InputError(f"{path} is not a saved result. Give a file from --out or data.save.")
    if header["version"] > _VERSION:
        raise InputError(
            f"{path} is in version {header['version']} of the format, and jaxfit {__version__} "
            f"reads up to version {_VERSION}. Upgrade jaxfit."
        )
    return header


def _check_shapes(result: "Result") -> None:
    matrices = (*result.factors, *getattr(result, "projections", ()))
    terms = {result.weights.shape, result.sizes.shape, *(f.shape[1:] for f in matrices)}
    levels = zip(result.modes, result.shape, strict=True)
    is_labelled = all(len(v) == n for m, n in levels for v in (m.labels, *m.metadata.values()) if v)
    if terms != {(result.options.rank,)} or not is_labelled:
        raise ValueError("the shapes of its parts disagree")
    if not all(np.isfinite(array).all() for array in (result.weights, *matrices)):
        raise ValueError("its model holds numbers that are not finite")


def _check_steps(steps: Preprocessed) -> None:
    shape, last = steps.tensor.shape, steps.prevalent or steps.selection
    means = steps.transform and steps.transform.means
    arrays = (*steps.offsets, *steps.scales, *steps._regions(), means)
    if (
        np.broadcast_shapes(shape, *(a.shape for a in arrays if a is not None)) != shape
        or (len(steps.center), len(steps.scale)) != (len(steps.offsets), len(steps.scales))
        or (last is not None and tuple(map(len, last.kept)) != shape)
    ):
        raise ValueError("its preprocessing does not fit its model")


def _no_steps(result: "Result") -> Preprocessed:
    if result._views.are_several:
        return without_data(result, None)
    return Preprocessed(Tensor(np.broadcast_to(np.nan, result.shape), result.modes))
