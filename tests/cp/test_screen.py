"""Which starts the screen gives up, on courses of the objective that are written in advance."""

import numpy as np
import pytest

from jaxfit import cp
from jaxfit._labelled._tensor import as_tensor
from jaxfit.cp._families.dense._data import prepare
from jaxfit.cp._search import _schedule, _screen
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._progress import Progress

SHAPE, STARTS = (6, 5, 4), 32


def best_start(monkeypatch, late_bloomer, costly):
    """The start that the screen puts first, where start 0 has this objective after n sweeps."""
    rng = np.random.default_rng(0)
    problem = prepare(as_tensor(rng.random(SHAPE))).problem(Options(3, STARTS))
    starts = cp.Model(rng.standard_normal((STARTS, n, 3)) for n in SHAPE)
    marks, swept = starts.factors[0][:, 0, 0].tolist(), np.zeros(STARTS)

    def course(n):
        return late_bloomer(swept[n]) if n == 0 else 0.2 + n / 1000 + 0.1 / swept[n]

    def sweep_batch(_, batch, sweeps):
        numbers = [marks.index(mark) for mark in batch.factors[0][:, 0, 0]]
        swept[numbers] += sweeps
        return batch, np.array([course(n) for n in numbers])

    monkeypatch.setattr(_screen, "sweep_batch", sweep_batch)
    monkeypatch.setattr(_screen, "batch_width", lambda *_: 1)  # No spare lane can save a start.
    monkeypatch.setattr(_schedule, "COSTLY", 0 if costly else np.inf)
    return np.argmin(_screen.screen(problem, starts, Progress(False, "")).values)


def through(*points):
    return lambda sweeps: np.interp(sweeps, *zip(*points, strict=True))


def test_a_costly_screen_does_not_judge_a_start_before_it_has_left_its_first_swamp(monkeypatch):
    """So the best solution of the sugar data at rank 6 was once lost."""
    last_then_middling = through((15, 0.3), (25, 0.215), (50, 0.208), (75, 0.1))
    assert best_start(monkeypatch, last_then_middling, costly=True) == 0


def test_a_costly_screen_does_give_up_the_worse_half(monkeypatch):
    assert best_start(monkeypatch, through((25, 0.3), (50, 0.1)), costly=True) == 1


@pytest.mark.parametrize(("after_40", "first"), [(0.29, 0), (0.2999, 1)])
def test_a_start_that_is_last_is_kept_while_it_gains_fast_enough(monkeypatch, after_40, first):
    course = through((15, 0.3), (40, after_40), (65, 0.1))
    assert best_start(monkeypatch, course, costly=False) == first
