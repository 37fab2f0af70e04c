"""Which entries to hide from a fit: whole visits where visits are missing, or else single ones.

An entry is too easy to predict when the rest of its visit is seen, so a test on single entries
would flatter a model whose real gaps are whole visits.
"""

from itertools import combinations

import numpy as np
from jaxtyping import Bool, Int

from jaxfit.cp._families._deviances import HELD_OUT


def visit_modes(observed: Bool[np.ndarray, "*levels"], n: int) -> tuple[int, ...]:
    """The fewest modes, with the samples' n, whose empty cells hold most of the gaps. Or all."""
    modes = tuple(range(observed.ndim))
    # A slice that is wholly missing, or a mask that all samples share, is no gap in a sample.
    gaps = ~observed & observed.any(axis=n, keepdims=True) & _any_in(observed, (n,))
    for count in range(2, observed.ndim):
        for kept in (kept for kept in combinations(modes, count) if n in kept):
            if 2 * np.count_nonzero(gaps & ~_any_in(observed, kept)) > np.count_nonzero(gaps):
                return kept
    return modes


def hidden_cells(
    observed: Bool[np.ndarray, "*levels"], kept: tuple[int, ...], rng: np.random.Generator
) -> tuple[Bool[np.ndarray, "*levels"], Int[np.ndarray, " hidden"]]:
    """The entries of a random share of the cells of the `kept` modes, and each one's cell."""
    filled = _any_in(observed, kept)
    cells = np.flatnonzero(filled)
    chosen = rng.choice(cells, max(1, round(HELD_OUT * len(cells))), replace=False)
    is_chosen = np.zeros(filled.shape, bool)
    is_chosen.flat[chosen] = True
    hidden = is_chosen & observed
    numbers = np.cumsum(is_chosen).reshape(filled.shape) - 1
    return hidden, np.broadcast_to(numbers, hidden.shape)[hidden]


def _any_in(observed: np.ndarray, kept: tuple[int, ...]) -> np.ndarray:
    others = tuple(m for m in range(observed.ndim) if m not in kept)
    return np.asarray(observed.any(axis=others, keepdims=True))
