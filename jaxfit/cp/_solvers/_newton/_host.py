"""Newton's method as `fit` runs it: on NumPy arrays, with only the data's contractions compiled."""

from dataclasses import replace
from functools import cache

import numpy as np

from jaxfit.cp._arrays import Flag, Scalar
from jaxfit.cp._problem._model import Model
from jaxfit.cp._solvers._driver import Solution, State, Status, Stop, iterate
from jaxfit.cp._solvers._newton._landscape import Landscape, Local
from jaxfit.cp._solvers._newton._newton import Newton
from jaxfit.cp._solvers._threads import one_blas_thread
from jaxfit.cp._tolerances import EXACT

# A factorisation may hold this many numbers in one matrix: 128 MB.
_MOST_HELD = 1 << 24
# Multiplications in a factorisation, past which conjugate gradients are quicker: if they have a
# compressed tensor to precondition with, and if they have not.
_MOST_WORK_IF_COMPRESSED, _MOST_WORK = 1e9, 1e10
# A run is abandoned when this many more steps, as good as its best of the last few, would still
# leave it above the cutoff. Towards a limit the gains fall by a fifth or so a step.
_STEPS_AHEAD, _LAST_FEW = 25, 3
_TIE = 1e-6
FIRST_DAMPING = 1e-5  # Low, since ALS has been there first.


def minimise(
    landscape: Landscape,
    start: Model,
    steps: int,
    stop: Stop | None = None,
    damping: float = FIRST_DAMPING,
) -> Solution:
    """Ends as `Status.ABANDONED` at the problem's deadline, or with no hope of its cutoff."""
    problem, gains, hopeless = landscape.problem, [], False

    def ends(landscape: Landscape, before: State, after: State) -> Flag:
        nonlocal hopeless
        gains.append(before.value - after.value)
        reach = after.value - _STEPS_AHEAD * max(gains[-_LAST_FEW:])
        behind = len(gains) >= _LAST_FEW and reach > problem.cutoff * (1 + _TIE) + EXACT
        hopeless = behind or problem.is_late
        return np.bool_(hopeless or (stop is not None and stop(landscape, before, after)))

    with one_blas_thread():
        solver, hopeless = _HostNewton(damping=damping), problem.is_late
        solution = iterate(_Remembering(landscape), start, solver, ends, 0 if hopeless else steps)
    # Such a value is all rounding, and may be negative. As zero, it ties with other exact fits.
    if problem.resolution > EXACT and abs(solution.value) <= problem.resolution**2:
        solution = replace(solution, value=np.float64(0))
    given_up = hopeless and solution.status in (Status.STOPPED, Status.OUT_OF_STEPS)
    return replace(solution, status=np.int32(Status.ABANDONED)) if given_up else solution


class _HostNewton(Newton):
    """Factorises for a step where that is the quicker way, and for a proof wherever it fits."""

    def _factorises(self, local: Local, proving: Flag) -> bool:
        kept = local.kept_parameters
        long = local.gradient.size - kept
        if not local.hessian.explicit or kept * max(kept, long) > _MOST_HELD:
            return False
        most = _MOST_WORK if local.compressed is None else _MOST_WORK_IF_COMPRESSED
        return bool(proving) or kept**2 * (long / 2 + kept / 6) <= most


class _Remembering:
    """A landscape that keeps its last expansion, for the step that follows a refused one."""

    def __init__(self, landscape: Landscape) -> None:
        self.value, self.retract, self.correct = (
            landscape.value,
            landscape.retract,
            landscape.correct,
        )
        self.problem, self._landscape, self._last = landscape.problem, landscape, None

    def local(self, model: Model, value: Scalar) -> Local:
        if self._last is None or self._last[0] is not model:
            self._last = None  # Frees it before the next is made.
            local = self._landscape.local(model, value)
            if local.compressed is not None:
                local = replace(local, compressed=cache(local.compressed))
            self._last = model, local
        return self._last[1]
