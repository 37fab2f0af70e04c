"""Fluorescence corrections: (x - blank) * spectral * inner filter * dilution / Raman area."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Mode, Tensor
from jaxfit.data._fluorescence import _absorbance, _blanks
from jaxfit.data._fluorescence._blanks import BlankScan
from jaxfit.data._fluorescence._dilution import dilution_of_each
from jaxfit.data._fluorescence._names import names_of
from jaxfit.data._fluorescence._notices import notices
from jaxfit.data._fluorescence._spectral import Curve, factors_at, require_cover
from jaxfit.data._options import listed, option
from jaxfit.data._tabular._processing import PROCESSING, SUBTRACTED

_ROLES = ("emission", "excitation")


@dataclass(frozen=True, eq=False)
class Blank:
    """What is subtracted, as emission by excitation, and the `area` that is divided by."""

    name: str
    values: np.ndarray
    area: float


@dataclass(frozen=True, eq=False)
class Sample:
    """What one sample needs. Its `digest` tells it from a later measurement of the same name.

    `blank` is an index into the blanks. `absorbance` is per cm, at each emission wavelength and
    then at each excitation wavelength. If it `came_subtracted`, its blank gives only the area.
    """

    name: str
    digest: str
    blank: int | None
    absorbance: tuple[float, ...] | None
    dilution: float | None = 1.0
    came_subtracted: bool = False

    def total_absorbance(self, emissions: int) -> np.ndarray:
        """A_em + A_ex for each entry."""
        return np.add.outer(*np.split(np.array(self.absorbance), [emissions]))


@dataclass(frozen=True, eq=False)
class Corrections:
    """Which corrections are made, and what they need of each sample that has been seen.

    Attributes:
        axes: The modes of the samples, of emission and of excitation.
        subtracts: Whether the samples have blanks.
        finds_blanks: Whether the blanks come among the samples.
        path_length: That of the absorbance cell in cm, or `None` with no inner-filter correction.
        raman_units: Whether the data are divided by the blank's Raman area.
        blanks, samples: Of all the data, so that samples which were excluded can be scored.
        corrected: The indices of those samples that were corrected.
        sources: A blank and an absorbance for the next samples, each of which may be `None`.
        curves: The spectral correction of emission and of excitation.
        baseline: The range over which each absorbance has its mean subtracted, or `None`.
        subtract_blank: As in `preprocess`.
        dilutes: Whether each sample needs a dilution factor.
        dilution: The source of those for the next samples, or `None`.
    """

    axes: tuple[int, int, int]
    subtracts: bool
    finds_blanks: bool
    path_length: float | None
    raman_units: bool
    blanks: tuple[Blank, ...] = ()
    samples: tuple[Sample, ...] = ()
    corrected: tuple[int, ...] = ()
    sources: tuple[Any, Any] = (None, None)
    curves: tuple[Curve, Curve] = ((), ())
    baseline: tuple[float, float] | None = None
    subtract_blank: bool | None = None
    dilutes: bool = False
    dilution: Any = None

    def apart(self, tensor: Tensor) -> tuple[Tensor, Tensor | None]:
        """The samples, and the blanks that came among them."""
        is_stack = self.subtracts and len(tensor.modes) == len(self.axes)
        return _blanks.apart(tensor, self.axes[0]) if is_stack else (tensor, None)

    def of(
        self, x: Tensor, among: Tensor | None, grid: Sequence[Mode], levels: Sequence[int]
    ) -> "Corrections":
        """The corrections of the samples of `x` at `levels`. `among` are the blanks beside them.

        `x` is cropped, and `grid` has the modes from before that.
        """
        stack = x._transposed(self.axes)
        for role, curve, mode in zip(_ROLES, self.curves, stack.modes[1:], strict=True):
            require_cover(role, curve, mode)
        names, digests = names_of(stack.modes[0], stack.shape[0]), list(map(_digest, stack.values))
        seen = [self._seen(*pair) for pair in zip(names, digests, strict=True)]
        blanks = self._blanks(stack, among, grid, seen) if self.subtracts else [None] * len(names)
        distinct = tuple(dict.fromkeys(filter(None, blanks)))
        places = [blank and distinct.index(blank) for blank in blanks]
        absorbances = self._absorbances(stack, seen, levels)
        dilutions = self._dilutions(stack.modes[0], seen)
        subtracted = self._came_subtracted(stack.modes[0], seen)
        samples = tuple(map(Sample, names, digests, places, absorbances, dilutions, subtracted))
        made = replace(self, blanks=distinct, samples=samples, corrected=tuple(levels))
        made = replace(made, sources=(None, None), dilution=None)
        made._require([samples[n] for n in levels if seen[n] is None])
        return made

    def forward(self, x: Tensor) -> Tensor:
        """The samples of `corrected`, in a new array."""
        values = x.values.copy()
        for matrix, blank, factor in self._each(values, x.modes):
            matrix[...] = (matrix - blank) * factor
        return Tensor(values, x.modes, (*x.notices, *notices(self, x)))

    def undo(self, values: np.ndarray, modes: Sequence[Mode]) -> None:
        """Back to the instrument's readings, in place."""
        for matrix, blank, factor in self._each(values, modes):
            matrix[...] = matrix / factor + blank

    def lacks(self, sample: Sample) -> bool:
        """Whether something that its corrections need is unknown."""
        has_no_absorbance = self.path_length is not None and sample.absorbance is None
        return self._has_no_blank(sample) or has_no_absorbance or sample.dilution is None

    def _has_no_blank(self, sample: Sample) -> bool:
        needs_one = self.raman_units or not sample.came_subtracted
        return self.subtracts and needs_one and sample.blank is None

    def _each(
        self, values: np.ndarray, modes: Sequence[Mode]
    ) -> Iterator[tuple[np.ndarray, Any, Any]]:
        """Each sample's matrix, what is subtracted from it, and what it is then multiplied by."""
        spectral = np.outer(*map(factors_at, self.curves, (modes[n] for n in self.axes[1:])))
        for matrix, n in zip(values.transpose(self.axes), self.corrected, strict=True):
            sample = self.samples[n]
            if self.lacks(sample):
                yield matrix, 0.0, np.nan
                continue
            inner = 10 ** (sample.total_absorbance(len(matrix)) / 2) if sample.absorbance else 1.0
            factor = spectral * inner * (sample.dilution or 1.0)
            if sample.blank is None:
                yield matrix, 0.0, factor
            else:
                blank = self.blanks[sample.blank]
                yield matrix, 0.0 if sample.came_subtracted else blank.values, factor / blank.area

    def _seen(self, name: str, digest: str) -> Sample | None:
        same = [sample for sample in self.samples if sample.digest == digest]
        return same[0] if len(same) == 1 else next((s for s in same if s.name == name), None)

    def _blanks(
        self, stack: Tensor, among: Tensor | None, grid: Sequence[Mode], seen: list[Sample | None]
    ) -> list[Blank | None]:
        """From the source, or as before, or from among the samples, or the only one known."""
        source, (samples, emission, excitation) = self.sources[0], stack.modes
        given = among if self.finds_blanks else None
        given = given if source is None else _blanks.given_blanks(source, grid, self.axes[0])
        if given is None:
            found = [self.blanks[0] if len(self.blanks) == 1 else None] * len(seen)
        else:
            each = _blanks.blank_of_each(samples, len(seen), given, grid, self.axes)
            made = {
                scan: Blank(scan.name, scan.on(emission, excitation), self._area(scan))
                for scan in dict.fromkeys(each)
                if scan
            }
            found = [blank and made[blank] for blank in each]
        return [
            self.blanks[old.blank] if source is None and old and old.blank is not None else new
            for old, new in zip(seen, found, strict=True)
        ]

    def _area(self, scan: BlankScan) -> float:
        return scan.raman_area(self.curves) if self.raman_units else 1.0

    def _came_subtracted(self, samples: Mode, seen: list[Sample | None]) -> list[bool]:
        """As the user says, or else as each sample's header does, or did when it was seen."""
        if self.subtract_blank is not None:
            return [not self.subtract_blank] * len(seen)
        headers = samples.metadata.get(PROCESSING, [""] * len(seen))
        return [
            bool(SUBTRACTED.search(str(header)) or (old and old.came_subtracted))
            for header, old in zip(headers, seen, strict=True)
        ]

    def _dilutions(self, samples: Mode, seen: list[Sample | None]) -> list[float | None]:
        if not self.dilutes:
            return [1.0] * len(seen)
        known = [old and old.dilution for old in seen]
        if self.dilution is None:
            return known
        given = dilution_of_each(self.dilution, samples, len(seen))
        return [new or old for new, old in zip(given, known, strict=True)]

    def _absorbances(
        self, stack: Tensor, seen: list[Sample | None], levels: Sequence[int]
    ) -> list[tuple[float, ...] | None]:
        found = [old and old.absorbance for old in seen]
        if self.sources[1] is None or self.path_length is None:
            return found
        names = names_of(stack.modes[0], len(seen))
        wavelengths = np.concatenate([mode.labels or () for mode in stack.modes[1:]])
        for n, spectrum in enumerate(_absorbance.spectrum_of_each(self.sources[1], names)):
            try:
                if spectrum is not None and self.baseline:
                    spectrum = _absorbance.without_baseline(spectrum, self.baseline, names[n])
                if spectrum is not None:
                    measured = _absorbance.at_wavelengths(spectrum, wavelengths, names[n])
                    found[n] = tuple((measured / self.path_length).tolist())
            except InputError:
                if n in levels:  # a sample may have been excluded for this very fault
                    raise
        return found

    def _require(self, samples: Sequence[Sample]) -> None:
        if names := [s.name for s in samples if self._has_no_blank(s)]:
            raise InputError(
                f"There is no blank for {listed(names)}. Put a file with 'blank' in its name in "
                f"each folder of samples, or give the blank's file as {option('blank')}."
            )
        if self.path_length and (names := [s.name for s in samples if s.absorbance is None]):
            raise InputError(
                f"There is no absorbance for {listed(names)}. Give a spectrum with each sample's "
                f"name as {option('absorbance')}, or leave those samples out."
            )
        if names := [s.name for s in samples if s.dilution is None]:
            raise InputError(
                f"There is no dilution factor for {listed(names)}. Give each sample's as "
                f"{option('dilution')}, with 1 for those that were not diluted."
            )


def _digest(matrix: np.ndarray) -> str:
    readings = np.where(np.isnan(matrix), np.inf, matrix + 0.0)  # one NaN, and one zero
    return hashlib.sha256(readings.astype("<f8").tobytes()).hexdigest()[:16]
