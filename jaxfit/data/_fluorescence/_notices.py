"""What the fluorescence corrections did, in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from jaxfit._labelled._tensor import Mode, Tensor
from jaxfit.data._fluorescence._names import names_of
from jaxfit.data._fluorescence._wavelengths import roles
from jaxfit.data._options import listed, option
from jaxfit.data._tabular._processing import NORMALISED, PROCESSING

if TYPE_CHECKING:
    from jaxfit.data._fluorescence._corrections import Corrections, Sample

_MOST_ABSORBANCE = 1.5  # per cm, of excitation and emission together
_MOST_NAMED = 8


def notices(steps: "Corrections", x: Tensor) -> Iterator[str]:
    """In the order of the steps, for the samples of `x`."""
    yield f"Fluorescence was corrected {roles(x.modes, steps.axes[1:])}."
    samples = [steps.samples[n] for n in steps.corrected]
    if lacking := [sample.name for sample in samples if steps.lacks(sample)]:
        yield f"With no blank, absorbance or dilution, these count as missing: {listed(lacking)}."
    samples = [sample for sample in samples if not steps.lacks(sample)]
    if not samples:
        return
    if steps.subtracts:
        yield from _of_blanks(steps, samples)
    curves = zip(("emission", "excitation"), steps.curves, strict=True)
    if axes := [role for role, curve in curves if curve]:
        yield f"The readings were multiplied by the spectral correction of {' and '.join(axes)}."
    if steps.path_length:
        yield from _of_absorbance(steps, samples, x.shape[steps.axes[1]])
    if steps.raman_units:
        yield from _of_raman_units(steps, samples, x.modes[steps.axes[0]])
    if steps.dilutes:
        yield from _of_dilution(samples)


def _of_blanks(steps: "Corrections", samples: Sequence["Sample"]) -> Iterator[str]:
    raw = [sample for sample in samples if not sample.came_subtracted]
    uses = Counter(sample.blank for sample in raw if sample.blank is not None)
    parts = [f"the blank {steps.blanks[n].name} from {k} of the samples" for n, k in uses.items()]
    if parts:
        rest = "; and others" if len(parts) > _MOST_NAMED else ""
        yield f"Subtracted {'; '.join(parts[:_MOST_NAMED])}{rest}."
    done = [sample.name for sample in samples if sample.came_subtracted]
    if steps.subtract_blank is False:
        yield "No blank was subtracted: it gave only the Raman area."
    elif done:
        yield (
            f"No blank was subtracted from {listed(done)}, since the header 'Sample - Blank' says "
            f"that the instrument did that. {option('subtract_blank')} subtracts it all the same."
        )
    processed = [sample.name for sample in raw if sample.name.endswith("PEM")]
    if processed and steps.subtract_blank is None:
        yield (
            f"{listed(processed)} are named as an Aqualog's processed scans. If it subtracted "
            "their blanks, that has now been done twice: use the SEM files, or "
            "--no-subtract-blank (subtract_blank=False in Python)."
        )


def _of_absorbance(steps: "Corrections", samples: Sequence["Sample"], rows: int) -> Iterator[str]:
    totals = [float(sample.total_absorbance(rows).max()) for sample in samples]
    less = ", less its mean from {:g} to {:g} nm".format(*steps.baseline) if steps.baseline else ""
    yield (
        f"The inner-filter effect was corrected, with absorbance from {steps.path_length:g} "
        f"cm cells{less}. The largest factor is {10 ** (max(totals) / 2):.3g}."
    )
    pairs = zip(samples, totals, strict=True)
    if dark := [sample.name for sample, total in pairs if total > _MOST_ABSORBANCE]:
        yield (
            f"In {listed(dark)}, the absorbances of excitation and emission add up to more "
            f"than {_MOST_ABSORBANCE} per cm (at most {max(totals):.3g}), where that "
            "correction is unreliable. Dilute them, or crop the shortest wavelengths."
        )


def _of_raman_units(steps: "Corrections", samples: Sequence["Sample"], mode: Mode) -> Iterator[str]:
    used = dict.fromkeys(sample.blank for sample in samples if sample.blank is not None)
    areas = ", ".join(f"{steps.blanks[n].area:.6g}" for n in list(used)[:_MOST_NAMED])
    yield f"The data are in Raman units: divided by their blank's Raman area ({areas})."
    headers = mode.metadata.get(PROCESSING, ())
    pairs = zip(names_of(mode, len(headers)), headers, strict=True)
    if twice := [name for name, header in pairs if NORMALISED.search(str(header))]:
        yield (
            f"The headers of {listed(twice)} say that the instrument normalised them already. "
            "Unless it divided their blanks by the same number, they are not in Raman units now: "
            f"leave out {option('raman_units')}."
        )


def _of_dilution(samples: Sequence["Sample"]) -> Iterator[str]:
    factors = sorted({sample.dilution for sample in samples if sample.dilution})
    span = f"{factors[0]:g}" if len(factors) == 1 else f"from {factors[0]:g} to {factors[-1]:g}"
    yield f"Each sample was multiplied by its dilution factor, {span}."
    if weakened := [sample.name for sample in samples if (sample.dilution or 1) < 1]:
        yield (
            f"A factor below 1 says that {listed(weakened)} had been concentrated. For one part "
            "of sample in ten, give 10."
        )
