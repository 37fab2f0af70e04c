"""What a mode's name and labels say of its part in the study."""

import re
from collections.abc import Sequence

from jaxfit._labelled._tensor import Mode

SHORTEST, LONGEST = 150, 1700  # nm: the reach of fluorescence spectrometers
# How the notice of that step begins, by which advice knows that it has been taken.
ZEROS_SET = "Emission below the first Rayleigh band was set to zero"

_NAMES = {
    "emission": re.compile(r"emission|(?<![a-z])em(?:ax|wl|(?![a-z]))", re.IGNORECASE),
    "excitation": re.compile(r"excitation|(?<![a-z])exc?(?:ax|wl|(?![a-z]))", re.IGNORECASE),
}
_SAMPLES = re.compile(r"(sample|subject|patient|participant|specimen|replicate)s?([ _]?id)?", re.I)


def named(role: str, modes: Sequence[Mode]) -> int | None:
    """The only mode that was given this role, or else whose name says that it has it."""
    given = [n for n, mode in enumerate(modes) if mode.role == role]
    return only(given or [n for n, mode in enumerate(modes) if _NAMES[role].search(mode.name)])


def has_wavelengths(mode: Mode) -> bool:
    return mode.is_numeric and all(SHORTEST <= float(x) <= LONGEST for x in mode.labels or ())


def fluorescence_modes(modes: Sequence[Mode]) -> tuple[int, int] | None:
    """Emission and excitation, if the modes themselves say which they are."""
    em, ex = named("emission", modes), named("excitation", modes)
    if em is None or ex is None or em == ex:
        return None
    return (em, ex) if has_wavelengths(modes[em]) and has_wavelengths(modes[ex]) else None


def called_samples(modes: Sequence[Mode]) -> list[int]:
    """The modes with names such as 'sample' and 'patient ID'."""
    return [n for n, mode in enumerate(modes) if _SAMPLES.fullmatch(mode.name)]


def only(found: list[int]) -> int | None:
    return found[0] if len(found) == 1 else None
