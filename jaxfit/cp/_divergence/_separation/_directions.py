"""Separation in one row of one factor, where the model is linear, as in logistic regression."""

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import null_space

from jaxfit.cp._tolerances import SEPARATION_MARGIN, UNMOVED

Design = Float[np.ndarray, "entries rank"]


def separating_direction(
    design: Design, escapes: Float[np.ndarray, " entries"], nonnegative: bool
) -> tuple[Float[np.ndarray, " rank"], Bool[np.ndarray, " entries"]] | None:
    """A direction that moves entries only the way that they escape, and as many as can be moved.

    `escapes` is ±1 where an entry's loss falls for ever as m goes to ±∞, and otherwise 0.
    """
    from scipy.optimize import linprog  # Slow to import, and seldom needed.

    lengths = np.linalg.norm(design, axis=0)
    lengths = np.where(lengths > 0, lengths, 1)
    free = unseen_directions(design[escapes == 0] / lengths)
    if not (free.size and escapes.any()):
        return None
    moves = (escapes[:, None] * design / lengths) @ free
    moves /= np.maximum(np.linalg.norm(design / lengths, axis=1, keepdims=True), UNMOVED)
    limits = np.vstack([moves[escapes != 0], free[: len(free) * nonnegative]])
    total, moved = np.zeros(free.shape[1]), np.zeros(len(design), bool)
    # A linear program ends in a corner, where some entries stand still. A sum of corners does not.
    for _ in range(len(total) + 1):
        pull = moves[~moved].sum(axis=0)
        corner = linprog(-pull, -limits, np.zeros(len(limits)), bounds=(-1, 1)).x
        if corner is None or not (moves[~moved] @ corner > SEPARATION_MARGIN).any():
            break
        total += corner
        moved = moves @ total > SEPARATION_MARGIN
    direction = free @ total / lengths
    return (np.maximum(direction, 0) if nonnegative else direction, moved) if moved.any() else None


def unseen_directions(design: Design) -> Float[np.ndarray, "rank directions"]:
    """An orthonormal basis of the changes to a row that leave all these entries as they are."""
    if not len(design):
        return np.eye(design.shape[1])
    return null_space(np.linalg.qr(design, "r"), UNMOVED)
