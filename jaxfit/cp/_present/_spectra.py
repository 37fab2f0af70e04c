"""Terms of a fluorescence model that no fluorophore could give."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from jaxfit._labelled._roles import fluorescence_modes

if TYPE_CHECKING:
    from jaxfit.cp._present._result import Result


def emitting_below(result: "Result") -> dict[int, tuple[float, float]]:
    """Each term whose emission peaks at or below its excitation, with those two peaks in nm."""
    modes = result._inner().modes
    pair = fluorescence_modes(modes)
    if pair is None or result.options.loss_kind.linked:
        return {}
    em, ex = (np.array(modes[n].labels)[np.abs(result.factors[n]).argmax(axis=0)] for n in pair)
    below = np.flatnonzero((em <= ex) & (result.sizes > 0))
    return {r: (float(em[r]), float(ex[r])) for r in below.tolist()}


def spectral_notices(result: "Result") -> Iterator[str]:
    for r, (em, ex) in emitting_below(result).items():
        yield (
            f"Term {r} emits {'at' if em == ex else 'below'} its excitation: it peaks at {em:g} nm "
            f"when excited at {ex:g} nm. No fluorophore does, so it is scatter or an artefact."
        )
