"""The last word on a run in which no leaf needs a cure. An all-clear needs a loss that fell."""

import math
from collections.abc import Mapping

import numpy as np

from jaxfit.optim._advice import Advice
from jaxfit.optim._rehearsal import Rehearsal

_STALLED = 1e-3  # A rehearsal that lowers the loss by less than this part of it shows no training.


def judge(
    rehearsal: Rehearsal, losses: Mapping[float, float], is_clear: bool, has_cause: bool
) -> Advice:
    """`losses` are those reached by training on c times the loss, for c = 0, 1 and maybe more.

    The other notes have found nothing if `is_clear`, and a reason for a stall if `has_cause`.
    """
    start, unaided, end = rehearsal.mean_loss(rehearsal.start), losses[0], losses[1]
    run = f"In {len(rehearsal.arguments)} steps the loss goes from {start:.4g} to {end:.4g}"
    least = _STALLED * abs(start)
    # Weight decay can lower a loss with no help from the gradients.
    falls = {c: float(np.fmin(start, unaided)) - loss for c, loss in losses.items()}
    if falls[1] > least:
        all_clear = " Epsilon rules no leaf: there is nothing to set." if is_clear else ""
        return Advice(f"{run}.{all_clear}", {})

    if unaided < start - least:
        run += f", and with no gradients to {unaided:.4g}"
    greatest = np.nanmax(list(falls.values()))
    if greatest > 10 * least:
        # The greatest fall may come at the edge of divergence.
        c = min(c for c, fall in falls.items() if fall > greatest / 10)
        remedy = f"multiply it by 2**{math.log2(c):g} ({c:.2g}), and it goes to {losses[c]:.4g}"
        return Advice(f"{run}. The loss is too small for these settings: {remedy}.", {}, float(c))
    if has_cause:
        return Advice(f"{run}.", {})
    return Advice(
        f"{run}. The gradients make no headway, for a cause that the audit cannot name. Check the "
        "learning rate and any warm-up, and whether the start is already near a minimum.",
        {},
    )
