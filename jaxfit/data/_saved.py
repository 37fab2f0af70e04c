"""Saved results: a .npz archive of plain arrays and one JSON header. Nothing is pickled.

Every later release must open version 1, so a change to what is written needs a new version.
"""

import io
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxfit import __version__
from jaxfit._errors import InputError
from jaxfit._tensor import Mode, Tensor
from jaxfit.data._damage import reading
from jaxfit.data._preprocess import Preprocessed
from jaxfit.data._writing import PathLike, write_file

if TYPE_CHECKING:
    from jaxfit.cp import Result

RESULT_FILE = "result.npz"  # its name in a folder of results
_FORMAT, _VERSION = "jaxfit-result", 1


class Saved(NamedTuple):
    """A result, and the preprocessing of its data. The data are not kept: `tensor` is all NaN."""

    result: "Result"
    preprocessing: Preprocessed


def save(
    path: PathLike,
    result: "Result",
    preprocessing: Preprocessed | None = None,
    *,
    overwrite: bool = False,
) -> Path:
    """Write `result` to one file, which appears whole or not at all.

    Give the `preprocessing` of the fitted data too, to be able to undo it and score new samples.
    """
    from jaxfit.cp._analysis._fitted import check_result

    check_result(result)
    return write_file(path, saved_bytes(result, preprocessing), overwrite)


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
        result = _result(header, arrays)
        return Saved(result, _preprocessing(header["preprocessing"], arrays, result))


def saved_bytes(result: "Result", preprocessing: Preprocessed | None) -> bytes:
    """The content of the file that `save` writes."""
    steps = _no_steps(result) if preprocessing is None else preprocessing
    if steps.tensor.shape != result.shape:
        raise InputError(
            f"The preprocessing is of data with shape {steps.tensor.shape}, and the result has "
            f"shape {result.shape}. Give the preprocessing of the data that were fitted."
        )
    arrays: dict[str, Any] = {"weights": result.weights, "sizes": result.sizes}
    groups = {"factor": result.factors, "offset": steps.offsets, "scale": steps.scales}
    arrays |= {f"{kind}_{n}": a for kind, group in groups.items() for n, a in enumerate(group)}
    arrays |= {} if steps.mask is None else {"mask": steps.mask}
    header = json.dumps(_header(result, steps), default=lambda number: number.item())
    file = io.BytesIO()
    np.savez_compressed(file, header=np.array(header.encode()), **arrays)
    return file.getvalue()


def _header(result: "Result", steps: Preprocessed) -> dict[str, Any]:
    return {
        "format": _FORMAT,
        "version": _VERSION,
        "written_by": f"jaxfit {__version__}",
        "verdict": result.verdict,
        "reason": result.reason,
        "error": result.error,
        "agreeing": result.agreeing,
        "limit": result.limit and asdict(result.limit),
        "options": asdict(result.options),
        "modes": [asdict(mode) for mode in result.modes],
        "notices": result.notices,
        "preprocessing": {
            "center": steps.center,
            "scale": steps.scale,
            "mask": steps.mask is not None,
        },
    }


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


def _result(header: dict[str, Any], arrays: Any) -> "Result":
    from jaxfit.cp._result import Limit, Options, Result, Verdict  # Reading data needs no JAX.

    modes = tuple(Mode(**_tuples(mode)) for mode in header["modes"])
    result = Result(
        verdict=Verdict(header["verdict"]),
        weights=arrays["weights"],
        factors=tuple(arrays[f"factor_{n}"] for n in range(len(modes))),
        error=float(header["error"]),
        sizes=arrays["sizes"],
        limit=header["limit"] and Limit(**_tuples(header["limit"])),
        reason=header["reason"],
        agreeing=header["agreeing"],
        options=Options(**_tuples(header["options"])),
        modes=modes,
        notices=tuple(header["notices"]),
    )
    _check_shapes(result)
    return result


def _check_shapes(result: "Result") -> None:
    terms = {result.weights.shape, result.sizes.shape, *(f.shape[1:] for f in result.factors)}
    levels = zip(result.modes, result.shape, strict=True)
    if terms != {(result.options.rank,)} or any(m.labels and len(m.labels) != n for m, n in levels):
        raise ValueError("the shapes of its parts disagree")
    if not all(np.isfinite(array).all() for array in (result.weights, *result.factors)):
        raise ValueError("its model holds numbers that are not finite")


def _preprocessing(steps: dict[str, Any], arrays: Any, result: "Result") -> Preprocessed:
    center, scale = tuple(steps["center"]), tuple(steps["scale"])
    offsets = tuple(arrays[f"offset_{n}"] for n in range(len(center)))
    scales = tuple(arrays[f"scale_{n}"] for n in range(len(scale)))
    mask = arrays["mask"] if steps["mask"] else None
    shapes = [array.shape for array in (*offsets, *scales, mask) if array is not None]
    if np.broadcast_shapes(result.shape, *shapes) != result.shape:
        raise ValueError("its preprocessing does not fit its model")
    return Preprocessed(_no_steps(result).tensor, center, offsets, scale, scales, mask)


def _no_steps(result: "Result") -> Preprocessed:
    return Preprocessed(Tensor(np.broadcast_to(np.nan, result.shape), result.modes))


def _tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
