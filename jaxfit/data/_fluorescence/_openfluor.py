"""The text file that openfluor.org takes, laid out as staRdom and albatross write it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from jaxfit import __version__
from jaxfit._errors import InputError
from jaxfit.data._fluorescence._wavelengths import names_wavelengths, wavelength_modes
from jaxfit.data._preprocessed import Preprocessed

if TYPE_CHECKING:
    from jaxfit.cp import Result

OPENFLUOR_FILE = "openfluor.txt"  # its name in a folder of results
_FIELDS = (
    *("name", "creator", "email", "doi", "reference", "unit", "toolbox", "date", "fluorometer"),
    *("nSample", "constraints", "validation", "methods", "preprocess", "sources", "ecozones"),
    "description",
)


def openfluor_text(result: "Result", steps: Preprocessed | None) -> bytes:
    """Each live term's excitation and emission spectra, scaled to a peak of 1.

    Raises:
        InputError: The loadings are not the spectra of a fluorescence model.
    """
    em, ex = (steps and steps.wavelengths) or wavelength_modes(result.modes, None, None)
    _check(result, steps, (em, ex))
    samples = np.prod([size for n, size in enumerate(result.shape) if n not in (em, ex)])
    in_raman_units = steps and steps.corrections and steps.corrections.raman_units
    verdict = f"Verdict: {result.verdict}. Relative error {result.error:.4g}."
    known = {
        "unit": "RU" if in_raman_units else "",
        "toolbox": f"jaxfit {__version__}",
        "nSample": str(samples),
        "constraints": ", ".join(_constraints(result)) or "none",
        "preprocess": ", ".join(_steps(steps)) if steps else "",
        "description": " ".join(" ".join([verdict, *openfluor_warnings(result)]).split()),
    }
    lines = [
        *("#", "# Fluorescence Model", "#"),
        *(f"{field}\t{known.get(field, '')}" for field in _FIELDS),
        *("#", "# Excitation/Emission (Ex, Em), wavelength (nm), component[n] (intensity)", "#"),
        *_spectra("Ex", ex, result, steps),
        *_spectra("Em", em, result, steps),
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def openfluor_warnings(result: "Result") -> list[str]:
    """What is known against the file's spectra. The file says so in its description."""
    from jaxfit.cp._exports import caution_notes, spectral_notices

    warnings = [*caution_notes(result), *spectral_notices(result)]
    return [*warnings, "Terms count from 0."] if warnings else []


def openfluor_file(result: "Result", steps: Preprocessed | None) -> dict[str, bytes]:
    """The file for a folder of results, or nothing if the data are not known to be fluorescence."""
    if result._views.are_several:
        return {}
    if (steps and steps.wavelengths) or names_wavelengths(result.modes):
        with suppress(InputError):
            return {OPENFLUOR_FILE: openfluor_text(result, steps)}
    return {}


def _check(result: "Result", steps: Preprocessed | None, wavelengths: tuple[int, int]) -> None:
    if result.verdict == "no_optimum" or not result.weights.any():
        remedy = "--ridge auto, or " * (result.ridge_path is None)
        remedy = remedy + "--nonnegative, or " * (not result.options.nonnegative)
        raise InputError(
            "This model has no optimum, or no terms, so it has no spectra to publish. "
            f"Try {remedy}a lower rank."
        )
    has_link = result.options.loss_kind.linked
    if has_link or (steps and (steps.transform or set(steps.center) & set(wavelengths))):
        raise InputError(
            "Loadings are not spectra after a transform, a loss with a link, or centring across "
            "wavelengths. Fit the data without that to export them for OpenFluor."
        )


def _spectra(tag: str, n: int, result: "Result", steps: Preprocessed | None) -> Iterator[str]:
    terms = steps.unscaled(result) if steps else result
    loadings = terms.factors[n][:, result.weights != 0]
    loadings = loadings / loadings[np.abs(loadings).argmax(axis=0), range(loadings.shape[1])] + 0.0
    # A wavelength at which everything is missing has no loading, and a zero would pass for one.
    measured = set(range(len(loadings))) - set(
        result.missing_levels[n] if result.missing_levels else ()
    )
    for level in sorted(measured, key=(result.modes[n].labels or ()).__getitem__):
        numbers = (f"{value:.10f}" for value in loadings[level])
        yield "\t".join([tag, result.modes[n].label(level), *numbers])


def _constraints(result: "Result") -> Iterator[str]:
    options = result.options
    given = {
        "nonnegativity": options.nonnegative,
        "orthogonality": options.orthogonal is not None,
        "fixed loadings": options.fixed,
        "ridge": options.ridge,
        "bounded terms": options.bound,
    }
    return (name for name, is_used in given.items() if is_used)


def _steps(steps: Preprocessed) -> Iterator[str]:
    corrections = steps.corrections
    done = {
        "blank subtraction": corrections and corrections.subtracts,
        "inner filter correction": corrections and corrections.path_length,
        "Raman normalisation": corrections and corrections.raman_units,
        "scatter removal": steps.mask is not None,
        "zeros below the Rayleigh scatter": steps.zeros is not None,
        "scatter interpolation": steps.interpolated is not None,
        "centring": steps.center,
        "scaling": steps.scale,
    }
    return (name for name, is_done in done.items() if is_done)
