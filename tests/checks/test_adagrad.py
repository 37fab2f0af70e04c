"""The AdaGrad cross-checks hold, and each fails when a fault is planted."""

import math

import pytest

from checks.compare import adagrad as compare
from checks.reference import adagrad as reference
from experiments.loss_scaling import batched
from jaxfit import optim


@pytest.fixture
def plant(monkeypatch):
    """Replace an attribute, with nothing compiled before or after that could hide it."""
    batched.paths.clear_cache()
    monkeypatch.setattr(reference, "SEEDS", reference.SEEDS[:1])
    monkeypatch.setattr(reference, "CASES", reference.CASES[:24])
    yield monkeypatch.setattr
    batched.paths.clear_cache()


def test_every_comparison_holds():
    rows = list(compare.comparisons())
    assert len(rows) == 12
    assert [row for row in rows if not row.passed] == []


def test_one_last_bit_changes_the_hash(plant):
    plant(reference, "PUBLISHED_SHA256", reference.digest(reference.study()))
    assert compare.published_hash().passed
    plant(reference, "LEARNING_RATE", math.nextafter(0.25, 1))
    assert not compare.published_hash().passed


def test_an_epsilon_in_the_wrong_place_is_caught(plant):
    adagrad = optim.adagrad
    plant(optim, "adagrad", lambda rate, eps, placement: adagrad(rate, eps, "outside"))
    assert not any(row.passed for row in [*compare.trajectories(), compare.against_optax()])


def test_a_wrong_objective_is_caught(plant):
    objective = optim.least_squares
    plant(optim, "least_squares", lambda w, batch: (1 + 1e-9) * objective(w, batch))
    assert not any(row.passed for row in compare.gradients())


def test_the_scaling_argument_fails_both_ways(plant):
    variants = {name: reference.VARIANTS[name] for name in ("outside_fixed", "outside_coscaled")}
    plant(reference, "VARIANTS", variants)
    plant(reference.Variant, "eps_at", lambda self, c: self.eps * (1 if self.twin else c))
    assert [row.passed for row in compare.scaling_argument()] == [False, False]


def test_a_trajectory_of_nan_fails_its_checks():
    rows = reference.compare({case: [[0.0], [math.nan]] for case in reference.CASES})
    assert sum(not row["check_pass"] for row in rows) == 70
