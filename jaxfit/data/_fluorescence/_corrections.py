"""The blank, the inner-filter effect and Raman units: (x - blank) * factor / area."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxfit._errors import InputError, finite_number
from jaxfit._labelled._tensor import Mode, Tensor
from jaxfit.data._fluorescence import _absorbance, _blanks
from jaxfit.data._fluorescence._names import names_of
from jaxfit.data._fluorescence._wavelengths import roles
from jaxfit.data._options import listed, option

_MOST_ABSORBANCE = 1.5  # per cm, of excitation and emission together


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
    then at each excitation wavelength.
    """

    name: str
    digest: str
    blank: int | None
    absorbance: tuple[float, ...] | None


@dataclass(frozen=True, eq=False)
class Corrections:
    """Which corrections are made, and what they need of each sample that has been seen.

    Attributes:
        axes: The modes of the samples, of emission and of excitation.
        subtracts: Whether a blank is subtracted.
        finds_blanks: Whether the blanks come among the samples.
        path_length: That of the absorbance cell in cm, or `None` with no inner-filter correction.
        raman_units: Whether the data are divided by the blank's Raman area.
        blanks, samples: Of all the data, so that samples which were excluded can be scored.
        corrected: The indices of those samples that were corrected.
        sources: A blank and an absorbance for the next samples, each of which may be `None`.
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
        names, digests = names_of(stack.modes[0], stack.shape[0]), list(map(_digest, stack.values))
        seen = [self._seen(*pair) for pair in zip(names, digests, strict=True)]
        blanks = self._blanks(stack, among, grid, seen) if self.subtracts else [None] * len(names)
        distinct = tuple(dict.fromkeys(filter(None, blanks)))
        absorbances = self._absorbances(stack, seen, levels)
        samples = tuple(
            Sample(name, digest, blank and distinct.index(blank), absorbance)
            for name, digest, blank, absorbance in zip(
                names, digests, blanks, absorbances, strict=True
            )
        )
        made = replace(
            self, blanks=distinct, samples=samples, corrected=tuple(levels), sources=(None, None)
        )
        made._require([samples[n] for n in levels if seen[n] is None])
        return made

    def forward(self, x: Tensor) -> Tensor:
        """The samples of `corrected`, in a new array."""
        values = x.values.copy()
        for matrix, blank, factor in self._each(values):
            matrix[...] = (matrix - blank) * factor
        return Tensor(values, x.modes, (*x.notices, *self._notices(x)))

    def undo(self, values: np.ndarray) -> None:
        """Back to the instrument's readings, in place."""
        for matrix, blank, factor in self._each(values):
            matrix[...] = matrix / factor + blank

    def _each(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, Any, Any]]:
        for matrix, n in zip(values.transpose(self.axes), self.corrected, strict=True):
            sample = self.samples[n]
            factor = 10 ** (_total(sample, len(matrix)) / 2) if sample.absorbance else 1.0
            if self._lacks(sample):
                yield matrix, 0.0, np.nan
            elif sample.blank is None:
                yield matrix, 0.0, factor
            else:
                blank = self.blanks[sample.blank]
                yield matrix, blank.values, factor / blank.area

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
                b: Blank(
                    b.name, b.on(emission, excitation), b.raman_area() if self.raman_units else 1.0
                )
                for b in dict.fromkeys(each)
                if b
            }
            found = [blank and made[blank] for blank in each]
        return [
            self.blanks[old.blank] if source is None and old and old.blank is not None else new
            for old, new in zip(seen, found, strict=True)
        ]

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
                if spectrum is not None:
                    measured = _absorbance.at_wavelengths(spectrum, wavelengths, names[n])
                    found[n] = tuple((measured / self.path_length).tolist())
            except InputError:
                if n in levels:  # a sample may have been excluded for this very fault
                    raise
        return found

    def _lacks(self, sample: Sample) -> bool:
        has_no_blank = self.subtracts and sample.blank is None
        return has_no_blank or (self.path_length is not None and sample.absorbance is None)

    def _require(self, samples: Sequence[Sample]) -> None:
        if self.subtracts and (names := [s.name for s in samples if s.blank is None]):
            raise InputError(
                f"There is no blank for {listed(names)}. Put a file with 'blank' in its name in "
                f"each folder of samples, or give the blank's file as {option('blank')}."
            )
        if self.path_length and (names := [s.name for s in samples if s.absorbance is None]):
            raise InputError(
                f"There is no absorbance for {listed(names)}. Give a spectrum with each sample's "
                f"name as {option('absorbance')}, or leave those samples out."
            )

    def _notices(self, x: Tensor) -> Iterator[str]:
        yield f"Fluorescence was corrected {roles(x.modes, self.axes[1:])}."
        samples, emissions = [self.samples[n] for n in self.corrected], x.shape[self.axes[1]]
        if lacking := [sample.name for sample in samples if self._lacks(sample)]:
            yield f"With no blank or no absorbance, these count as missing: {listed(lacking)}."
        samples = [sample for sample in samples if not self._lacks(sample)]
        used = [
            (self.blanks[n], count)
            for n, count in Counter(s.blank for s in samples).items()
            if n is not None
        ]
        if used:
            parts = [f"the blank {blank.name} from {count} of the samples" for blank, count in used]
            yield f"Subtracted {'; '.join(parts[:8])}{'; and others' * (len(parts) > 8)}."
        if self.path_length and samples:
            totals = [float(_total(sample, emissions).max()) for sample in samples]
            yield (
                f"The inner-filter effect was corrected, with absorbance from {self.path_length:g} "
                f"cm cells. The largest factor is {10 ** (max(totals) / 2):.3g}."
            )
            pairs = zip(samples, totals, strict=True)
            if dark := [sample.name for sample, total in pairs if total > _MOST_ABSORBANCE]:
                yield (
                    f"In {listed(dark)}, the absorbances of excitation and emission add up to more "
                    f"than {_MOST_ABSORBANCE} per cm (at most {max(totals):.3g}), where that "
                    "correction is unreliable. Dilute them, or crop the shortest wavelengths."
                )
        if self.raman_units:
            areas = ", ".join(f"{blank.area:.6g}" for blank, _ in used[:8])
            yield f"The data are in Raman units: divided by their blank's Raman area ({areas})."


def asked_for(blank: Any, absorbance: Any, path_length: Any, raman_units: bool) -> bool:
    """Whether these arguments of `preprocess` ask for a correction, if they go together."""
    has_blank = blank is not None and blank is not False
    if raman_units and not has_blank:
        raise InputError(f"Raman units come from the blank's Raman peak. Add {option('blank')}.")
    if path_length is not None and absorbance is None:
        raise InputError(f"path_length is that of the absorbance cell. Add {option('absorbance')}.")
    return has_blank or absorbance is not None


def planned(
    modes: Sequence[Mode],
    wavelengths: tuple[int, int],
    blank: Any,
    absorbance: Any,
    path_length: Any,
    raman_units: bool,
) -> Corrections:
    """The corrections that `preprocess` was asked for, before they have seen a sample."""
    if len(modes) != 3:
        raise InputError(
            f"Fluorescence corrections need samples, emission and excitation, and the data have "
            f"{len(modes)} modes. Correct the matrices as samples, and then arrange them."
        )
    (sample,) = set(range(3)) - set(wavelengths)
    length = finite_number("path_length", 1.0 if path_length is None else path_length)
    return Corrections(
        axes=(sample, *wavelengths),
        subtracts=blank is not None and blank is not False,
        finds_blanks=blank is True,
        path_length=None if absorbance is None else length,
        raman_units=bool(raman_units),
        sources=(None if isinstance(blank, bool) else blank, absorbance),
    )


def _total(sample: Sample, emissions: int) -> np.ndarray:
    """A_em + A_ex for each entry."""
    return np.add.outer(*np.split(np.array(sample.absorbance), [emissions]))


def _digest(matrix: np.ndarray) -> str:
    readings = np.where(np.isnan(matrix), np.inf, matrix + 0.0)  # one NaN, and one zero
    return hashlib.sha256(readings.astype("<f8").tobytes()).hexdigest()[:16]
