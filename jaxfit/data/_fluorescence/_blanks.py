"""Blanks: finding each sample's, and the area of the Raman peak in it."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._align import label_keys, with_axes_of
from jaxfit._labelled._tensor import Mode, Tensor, is_a
from jaxfit.data._fluorescence._names import blank_levels, companion, has_aqualog_tag, names_of
from jaxfit.data._fluorescence._spectral import Curve, factors_at
from jaxfit.data._options import Options, listed, option
from jaxfit.data._read import read, read_samples

_RAMAN_EXCITATION, _RAMAN_BAND = 350.0, (371.0, 428.0)  # nm


@dataclass(frozen=True, eq=False)
class BlankScan:
    """A blank's `values`, by its `emission` and `excitation` modes. It may be a mean of several."""

    name: str
    values: np.ndarray
    emission: Mode
    excitation: Mode

    def on(self, emission: Mode, excitation: Mode) -> np.ndarray:
        """Its values at these wavelengths, all of which it must have."""
        pairs = ((self.emission, emission), (self.excitation, excitation))
        return self.values[np.ix_(*(self._levels(*pair) for pair in pairs))]

    def raman_area(self, curves: tuple[Curve, Curve]) -> float:
        """The integral of the band, with straight lines between the measured points.

        The blank gets the spectral correction of `curves` first, as the samples do.
        """
        em, ex = (np.array(mode.labels, float) for mode in (self.emission, self.excitation))
        (low, high), rows, columns = _RAMAN_BAND, np.argsort(em), np.argsort(ex)
        band = f"emission {low:g} to {high:g} nm at excitation {_RAMAN_EXCITATION:g} nm"
        if not (em.min() <= low and high <= em.max() and ex.min() <= _RAMAN_EXCITATION <= ex.max()):
            raise InputError(
                f"Raman units need {band}, and the blank {self.name} does not reach that. Give "
                f"one that does, or leave out {option('raman_units')}."
            )
        points = np.unique(np.clip(em, low, high))

        def integral(values: np.ndarray) -> float:
            scan = [np.interp(_RAMAN_EXCITATION, ex[columns], row[columns]) for row in values[rows]]
            return float(np.trapezoid(np.interp(points, em[rows], scan), points))

        factors = np.outer(*map(factors_at, curves, (self.emission, self.excitation)))
        if np.isnan(integral(factors)):
            raise InputError(
                f"Raman units need {band}, and the spectral correction does not cover the "
                f"readings around that. Give one that does, or leave out {option('raman_units')}."
            )
        area = integral(self.values * factors)
        if not area > 0:
            raise InputError(
                f"The blank {self.name} has no Raman peak over {band}: the area is {area:g}. Give "
                "the blank as measured, with no gaps there and no blank subtracted."
            )
        return area

    def _levels(self, own: Mode, wanted: Mode) -> list[int]:
        have, want = label_keys(own, wanted)
        place = {key: level for level, key in enumerate(have)}
        if lacking := [wanted.label(n) for n, key in enumerate(want) if key not in place]:
            raise InputError(
                f"The blank {self.name} was not measured at {listed(lacking)} of {wanted.name}. "
                f"Give one on the samples' grid, or leave those out with {option('crop')}."
            )
        return [place[key] for key in want]


def apart(tensor: Tensor, sample: int) -> tuple[Tensor, Tensor | None]:
    """The samples, and those levels that are named as blanks, if any."""
    named = blank_levels(names_of(tensor.modes[sample], tensor.shape[sample]))
    rest = [level for level in range(tensor.shape[sample]) if level not in named]
    if not rest:
        raise InputError("Every sample is named as a blank. Give samples too.")
    if not named:
        return tensor, None
    samples, blanks = tensor._take(sample, rest), tensor._take(sample, named)
    notice = f"These are blanks, and not samples: {listed(blanks.modes[sample].labels or ())}."
    return replace(samples, notices=(*samples.notices, notice)), blanks


def read_blanks(source: Any, options: Options) -> Tensor:
    """The blanks in a file, a folder or a pattern: those named so, or else all that it holds."""
    tensor = read_samples(Path(source).expanduser(), options)
    named = blank_levels(names_of(tensor.modes[0], tensor.shape[0]))
    return tensor._take(0, named) if named else tensor


def given_blanks(source: Any, grid: Sequence[Mode], sample: int) -> Tensor:
    """`source` with its axes as the data have theirs."""
    if isinstance(source, str | os.PathLike):
        source = read_blanks(source, Options())
    elif is_a(source, "pandas", "DataFrame"):
        axes = [source.index, source.columns]
        source = read(source.to_numpy()[None], labels=dict(enumerate(axes, 1)))
        source = replace(source, modes=(Mode("sample"), *source.modes[1:]))
    if isinstance(source, Tensor) and source.modes[0].name == "sample":  # as from files
        source = replace(
            source, modes=(replace(source.modes[0], name=grid[sample].name), *source.modes[1:])
        )
    blanks = with_axes_of(source, grid, sample)
    if len(blanks.modes) != len(grid):
        raise InputError(f"blank has shape {blanks.shape}. Give a matrix, or a stack of them.")
    return blanks


def blank_of_each(
    samples: Mode, count: int, blanks: Tensor, grid: Sequence[Mode], axes: tuple[int, int, int]
) -> list[BlankScan | None]:
    """Each sample's own blank, or its folder's, or else the one that serves them all."""
    stack = blanks._transposed(axes)
    names = names_of(stack.modes[0], stack.shape[0])
    groups = _groups(samples, count, stack.modes[0], len(names))
    em, ex = (_labelled(stack, n, grid[axes[n]]) for n in (1, 2))
    made = {
        g: BlankScan(_name([names[n] for n in g], stack), stack.values[list(g)].mean(0), em, ex)
        for g in set(groups)
        if g
    }
    return [made.get(group) for group in groups]


def _groups(samples: Mode, count: int, blanks: Mode, available: int) -> list[tuple[int, ...]]:
    """For each sample, the blanks whose mean it gets."""
    names, sample_names = names_of(blanks, available), names_of(samples, count)
    if blanks.labels is None or samples.labels is None:
        if available == count:  # with no names to go by, a blank a sample goes by order
            return [(n,) for n in range(count)]
    elif available > 1:
        own = [companion(name, names) for name in sample_names]
        if any(level is not None for level in own):
            return [() if level is None else (level,) for level in own]
    homes, folders = blanks.metadata.get("folder"), samples.metadata.get("folder")
    if homes and folders:
        groups = [tuple(n for n, home in enumerate(homes) if home == at) for at in folders]
    elif len(set(homes or ())) > 1:
        groups = [()] * count  # blanks of several days, and no telling which day a sample is of
    else:
        groups = [tuple(range(available))] * count
    for group, uses in Counter(groups).items():
        is_one_each = len(group) == uses or all(has_aqualog_tag(names[n]) for n in group)
        if len(group) < 2 or not is_one_each:
            continue
        served = [name for name, g in zip(sample_names, groups, strict=True) if g == group]
        raise InputError(
            f"The blanks {listed(names[n] for n in group)} seem to be one for each sample, but no "
            f"name matches {listed(served)}. Name each after its sample, as in "
            f"{served[0]}_blank. If their mean is meant, give that as {option('blank')}."
        )
    return groups


def _name(names: list[str], stack: Tensor) -> str:
    if stack.modes[0].labels is None:
        return "as given" if len(names) == 1 else f"that is the mean of the {len(names)} given"
    return repr(names[0]) if len(names) == 1 else f"that is the mean of {listed(names)}"


def _labelled(stack: Tensor, n: int, of_data: Mode) -> Mode:
    """A blank with no wavelengths of its own has those of the data."""
    if stack.modes[n].labels is None and stack.shape[n] != len(of_data.labels or ()):
        raise InputError(
            f"The blank has {stack.shape[n]} levels of {of_data.name}, and the samples have "
            f"{len(of_data.labels or ())}. Give it on their grid, with its axes in their order."
        )
    return stack.modes[n] if stack.modes[n].labels else of_data
