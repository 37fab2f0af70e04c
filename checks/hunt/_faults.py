"""Fit one trial, and hold what jaxfit says against the truth and against NumPy."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple
from unittest import mock

import jax.numpy as jnp
import numpy as np
from scipy.sparse import coo_array

from checks.hunt._trials import Trial
from checks.reference import losses as reference
from jaxfit import cp
from jaxfit.cp._families.sparse import _data as sparse_data

# Few starts make for many solutions that are not the best, and each needs a true verdict too.
# Fits that are compared with each other have more.
STARTS, STARTS_IF_COMPARED = 2, 4
# An error under this is zero, for the losses that subtract large sums and so resolve the least.
_NIL = 2e-7
# Fits of the same solution agree to this share of the error. Huber's δ is itself an estimate.
_SAME, _SAME_UNDER_HUBER = 1e-6, 1e-3


class Outcome(NamedTuple):
    """The `verdicts` of a trial's own fit and of its variants, and the `faults` in them."""

    verdicts: list[str]
    faults: list[str]


def own_loss(x: Any, m: Any) -> Any:
    """The pseudo-Huber loss, written as a user would: its least value is not zero."""
    return jnp.sqrt(1 + (x - m) ** 2)


def run(trial: Trial, seed: int) -> Outcome:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        result = _fit(trial, coo_array(trial.x) if trial.is_sparse else trial.x, seed)
        others = {name: _variant(trial, name, seed) for name in trial.variants}
    faults = [f"warning: {w.message}" for w in caught if w.category is RuntimeWarning][:1]
    faults += [*against_truth(trial, result), *against_data(trial, result)]
    for name, other in others.items():
        faults += [f"{name}: {fault}" for fault in _differences(trial, result, other)]
    return Outcome([str(each.verdict) for each in (result, *others.values())], faults)


def against_truth(trial: Trial, result: cp.Result) -> Iterator[str]:
    """A local verdict on some other solution is not false, so only exact ones are held to it."""
    is_exact, proved = _reached(result) < _nil(trial), result.scope == "global"
    # A limit that is too weak for the loss to resolve is as good as absent.
    is_limit = trial.truth == "limit" and trial.strength > 100 * _nil(trial)
    if is_limit and result.verdict == "optimum" and (is_exact or proved):
        yield f"an optimum ({result.scope}, error {result.error:.3g}) where none exists"
    if trial.truth == "exact" and result.verdict == "no_optimum" and (is_exact or proved):
        yield "a limit at distance zero, where a finite model is exact"
    if trial.truth == "exists" and result.verdict == "no_optimum":
        yield "no optimum, where the options ensure one"


def against_data(trial: Trial, result: cp.Result) -> Iterator[str]:
    """What holds of any result, whatever the data."""
    measured = _error(trial, result, result.reconstruct())
    if not math.isclose(measured, result.error, rel_tol=1e-6, abs_tol=_unresolved(trial, result)):
        yield f"the error is given as {result.error:.9g}, and is {measured:.9g}"
    if any(result.factors[n].min() < 0 for n in result.options.nonnegative):
        yield "a negative loading"
    if result.verdict == "optimum" and (lower := _lower_nearby(trial, result)) is not None:
        yield f"an optimum at {measured:.9g}, with {lower:.9g} just beside it"
    if (limit := result.limit) is None:
        return
    if not 0 <= limit.distance <= measured + _nil(trial):
        yield f"the limit is {limit.distance:.9g}, and the model returned has {measured:.9g}"
    if limit.has_law and not (limit.constant > 0 and limit.exponent > 0):
        yield f"the law has C = {limit.constant:.3g} and p = {limit.exponent:.3g}"


def _fit(trial: Trial, x: Any, seed: int) -> cp.Result:
    loss = own_loss if trial.loss == "own" else trial.loss
    starts = STARTS_IF_COMPARED if trial.variants else STARTS
    # Sparse data this small would be fitted as an array.
    with mock.patch.object(sparse_data, "TINY", 0):
        return cp.fit(x, trial.rank, starts=starts, seed=seed, loss=loss, **trial.options)


def _variant(trial: Trial, name: str, seed: int) -> cp.Result:
    x, rng = trial.x, np.random.default_rng(seed)
    if name == "sparse":
        return _fit(trial, coo_array(x), seed)
    if name == "missing slice":
        mode = int(rng.integers(x.ndim))
        return _fit(trial, np.insert(x, rng.integers(x.shape[mode]), np.nan, axis=mode), seed)
    shuffled = x[np.ix_(*map(rng.permutation, x.shape))]
    return _fit(trial, shuffled.swapaxes(1, 2), seed)  # Constraints name only the first mode.


def _differences(trial: Trial, one: cp.Result, other: cp.Result) -> Iterator[str]:
    """Solutions differ rightly only where the starts of one fit are said not to agree."""
    if "undecided" in (one.verdict, other.verdict):
        return
    share = _SAME_UNDER_HUBER if trial.loss == "huber" else _SAME
    if math.isclose(_reached(one), _reached(other), rel_tol=share):
        if one.verdict != other.verdict and trial.loss != "huber":
            yield f"{other.verdict} in place of {one.verdict}"
    elif min(one.agreeing, other.agreeing) == STARTS_IF_COMPARED:
        yield f"{_reached(other):.9g} in place of {_reached(one):.9g}"


def _lower_nearby(trial: Trial, result: cp.Result) -> float | None:
    """The error of a better model that is a short random step away in one mode, if any."""
    options = result.options
    if options.ridge or options.bound or options.orthogonal is not None:
        return None  # The optimality conditions of these are held in `checks.compare`.
    here, rng = _error(trial, result, result.reconstruct()), np.random.default_rng(0)
    for n in set(range(len(result.factors))) - set(options.fixed):
        for length in (1e-3, -1e-3, 1e-5, -1e-5):
            factors = list(result.factors)
            factors[n] = factors[n] + length * rng.standard_normal(factors[n].shape)
            if n in options.nonnegative:
                factors[n] = np.maximum(factors[n], 0)
            there = _error(trial, result, replace(result, factors=tuple(factors)).reconstruct())
            if there**2 < here**2 * (1 - 1e-9) - _NIL**2:
                return there
    return None


def _error(trial: Trial, result: cp.Result, values: np.ndarray) -> float:
    seen = ~np.isnan(trial.x)
    x, m = trial.x[seen], values[seen]
    if trial.loss == "squares":
        return float(np.linalg.norm(x - m) / np.linalg.norm(x))
    if trial.loss == "own":
        deviances = np.hypot(1, x - m) - 1
    else:
        deviances = reference.deviance_at(trial.loss, x, m, result.options.delta)
    assert result.null_deviance is not None
    return math.sqrt(max(deviances.sum(), 0) / result.null_deviance)


def _reached(result: cp.Result) -> float:
    return result.limit.distance if result.limit else result.error


def _nil(trial: Trial) -> float:
    return 1e-12 if trial.loss in ("squares", "huber") and not trial.is_sparse else _NIL


def _unresolved(trial: Trial, result: cp.Result) -> float:
    """A sparse fit's squared error is a difference of sums as large as its terms' squares."""
    if not trial.is_sparse:
        return _NIL
    return max(_NIL, math.sqrt(np.finfo(float).eps) * float(np.sum(result.sizes)))
