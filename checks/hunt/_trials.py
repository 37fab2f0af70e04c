"""The data and options of each trial, drawn from its number alone.

All the shapes are padded to one size, so each loss is compiled once.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit

from checks.reference.limit import limit_term

SHAPE = (6, 5, 4)
STRENGTHS = tuple(10.0**-power for power in range(7))
LOSSES = ("squares", "huber", "poisson", "poisson_log", "bernoulli", "own")


@dataclass(frozen=True)
class Trial:
    """A call of `cp.fit`, with what is known of its answer.

    `truth` is "limit" where models come as near to `x` as you like and none reaches it, "exact"
    where one model does and no limit, "exists" where the options ensure a best fit, or "unknown".
    `variants` names the changes to the data that must leave the answer as it is.
    `strength` is the size of a planted limit beside the ordinary term.
    """

    name: str
    x: np.ndarray
    rank: int
    truth: str
    loss: str
    options: dict[str, Any] = field(default_factory=dict)
    variants: tuple[str, ...] = ()
    strength: float = 1.0
    is_sparse: bool = False


def trial(number: int) -> Trial:
    """Weak planted terms take fifty times as long to fit as the rest, so they are the fewest."""
    kinds = [cancelling, growing] * 2 + [finite] + [awkward] * 9 + [noisy] * 6
    cycle, place = divmod(number, len(kinds))
    return kinds[place](np.random.default_rng(number), LOSSES[cycle % len(LOSSES)])


def cancelling(rng: np.random.Generator, loss: str) -> Trial:
    """One ordinary term, and the limit of two or three that cancel, at some strength."""
    if loss == "poisson":  # Its terms are non-negative, and cannot cancel.
        return growing(rng, loss)
    count, strength = _one_of(rng, [2, 2, 3]), _one_of(rng, STRENGTHS)
    group = [np.vstack([_positive(rng, n), rng.normal(0, 0.5, (count - 1, n))]) for n in SHAPE]
    values = _term(rng) + strength * limit_term(group)
    constraint = _one_of(rng, ["free", "free", "gaps", "nonnegative", "fixed", "held"])
    is_sparse = loss == "squares" and constraint in ("free", "nonnegative") and rng.random() < 0.5
    x, rank = _observed(values, loss), count + 1
    truth, options = "limit", {}
    if constraint == "gaps":
        x[rng.random(SHAPE) < 0.1] = np.nan
    elif constraint == "nonnegative":
        options = {"nonnegative": _one_of(rng, [[0], [0, 1]])}
    elif constraint == "fixed":  # The columns differ only at a level that is missing.
        x = np.stack([x, np.full(SHAPE, np.nan)], axis=-1)
        options = {"fixed": {3: np.vstack([np.ones(rank), rng.standard_normal(rank)])}}
    elif constraint == "held":
        truth, options = "exists", _held(rng, loss)
    name = f"{count} cancel at {strength:g}, {constraint}{', sparse' * is_sparse}"
    return Trial(name, x, rank, truth, loss, options, strength=strength, is_sparse=is_sparse)


def growing(rng: np.random.Generator, loss: str) -> Trial:
    """One ordinary term, and one that is zero in a corner and would be infinite in the opposite."""
    strength, spike = _one_of(rng, STRENGTHS), _term(rng)
    spike[:, 3:, :2] = 0
    x = _observed(_term(rng) + strength * spike, loss)
    x[:, :3, 2:] = np.nan
    options = _one_of(rng, [{}, {"nonnegative": True}, {"nonnegative": [0]}, {"bound": 5.0}])
    truth = "exists" if "bound" in options else "limit"
    return Trial(f"growth at {strength:g}", x, 2, truth, loss, options, strength=strength)


def finite(rng: np.random.Generator, loss: str) -> Trial:
    """One ordinary term, and two weaker ones that cancel in part."""
    strength, gap = _one_of(rng, STRENGTHS[:5]), _one_of(rng, [0.3, 0.1, 0.03])
    shared = [_positive(rng, n) for n in SHAPE]
    shifted = [column + gap * rng.normal(0, 0.5, len(column)) for column in shared]
    sign = 1 if loss == "poisson" else -1
    pair = np.einsum("i,j,k", *map(np.abs, shifted)) + sign * np.einsum("i,j,k", *shared)
    x = _observed(_term(rng) + strength / gap * pair, loss)
    options = _one_of(rng, [{}, {}, {"nonnegative": [0, 1]}])
    return Trial(f"pair {gap:g} apart at {strength:g}", x, 3, "exact", loss, options)


def awkward(rng: np.random.Generator, loss: str) -> Trial:
    """Few data, with many zeros or many gaps, under any constraint."""
    values = _term(rng) ** 2 + _term(rng) ** 2
    flaw = _one_of(rng, ["zeros", "gaps", "noise"])
    x = _sampled(rng, values, loss, noise=0.5 if flaw == "noise" else 0.05)
    if flaw != "noise":
        x[rng.random(SHAPE) < 0.35] = 0 if flaw == "zeros" else np.nan
    constraints = [{}, {"nonnegative": True}, {"nonnegative": [0, 1]}, _held(rng, loss)]
    return Trial(flaw, x, _one_of(rng, [1, 2, 2, 3]), "unknown", loss, _one_of(rng, constraints))


def noisy(rng: np.random.Generator, loss: str) -> Trial:
    """Two clear terms or a clear limit, with a little noise, so that every start finds them."""
    group = [np.vstack([_positive(rng, n), rng.normal(0, 0.5, n)]) for n in SHAPE]
    is_limit = loss != "poisson" and rng.random() < 0.5
    values = limit_term(group) if is_limit else _term(rng) ** 3 + _term(rng) ** 3
    x = _observed(values + 0.01 * rng.random(SHAPE), loss)
    variants = ("missing slice", "permuted", *["sparse"] * (loss in ("squares", "poisson")))
    options = _one_of(rng, [{}, {}, {"nonnegative": [0]}, _held(rng, loss)])
    return Trial("noisy limit" if is_limit else "noisy", x, 2, "unknown", loss, options, variants)


def _held(rng: np.random.Generator, loss: str) -> dict[str, Any]:
    """Options under which complete data have a best fit."""
    choices: list[dict[str, Any]] = [{"ridge": 1e-3}, {"bound": 2.0}]
    if loss in ("squares", "huber"):
        choices += [{"orthogonal": 0}, {"nonnegative": True}]
    return _one_of(rng, choices)


def _observed(values: np.ndarray, loss: str) -> np.ndarray:
    """The data that a model with these values, or a multiple of them, fits exactly."""
    moderate = 2 * values / np.abs(values).max()
    if loss == "bernoulli":
        return expit(moderate)
    return np.exp(moderate) if loss == "poisson_log" else 10 * moderate


def _sampled(rng: np.random.Generator, values: np.ndarray, loss: str, noise: float) -> np.ndarray:
    values = values / values.mean()
    if loss == "bernoulli":
        return 1.0 * (rng.logistic(size=SHAPE) < values - 1)
    if loss.startswith("poisson"):
        return 1.0 * rng.poisson(3 * values)
    return values + noise * rng.standard_normal(SHAPE)


def _positive(rng: np.random.Generator, levels: int) -> np.ndarray:
    return rng.uniform(0.1, 1, levels)


def _term(rng: np.random.Generator) -> np.ndarray:
    return np.einsum("i,j,k", *(_positive(rng, n) for n in SHAPE))


def _one_of(rng: np.random.Generator, choices: Any) -> Any:
    return choices[rng.integers(len(choices))]
