"""A start from the rank below, plus a fit to its residual.

Random starts spend a spare term on copying a strong one, and so miss a term that is far weaker
than the rest. The residual of the strong terms shows it at once.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from jaxfit.cp._divergence._finding import Finding
from jaxfit.cp._problem._losses._deviance import Deviance
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import facing_up, unit_columns
from jaxfit.cp._search._narrow import finish
from jaxfit.cp._search._starts import batched, pick
from jaxfit.cp._solvers._batch import batch_width, sweep_batch, sweep_one
from jaxfit.cp._solvers._driver import Status
from jaxfit.cp._solvers._newton._expand import expand

# A term is spare if it alone explains less than this share of what is left unexplained.
_SPARE, _PLAINLY_SPARE = 0.05, 1e-3
_NEARLY_EXACT = 1e-4
_POWER_STEPS = 6
_SWEEPS = 25
_FIRST_SIZE = 0.1  # Of the error. The first sweep finds the right size.


def has_spare_term(problem: Problem, finding: Finding, plainly: bool) -> bool:
    most = (_PLAINLY_SPARE if plainly else _SPARE) * finding.value
    return bool(_own_shares(problem, finding.model).min() < most)


def is_crawling(problem: Problem, finding: Finding) -> bool:
    """Whether Newton's method is stuck as it is when three terms share the work of two."""
    slow = finding.status == Status.OUT_OF_STEPS and not problem.observations.is_large
    return finding.is_open and (slow or finding.value < _NEARLY_EXACT)


def regrown(problem: Problem, model: Model) -> Model:
    """`model` without its least useful term, refitted, and with a new term in its place."""
    if (
        problem.is_squares
        and problem.constraints.nonnegative
        and problem.value(model) < _NEARLY_EXACT
    ):
        # A weak positive term leaves a residual of both signs, once the strong ones have grown.
        signed = replace(problem, constraints=problem.constraints.signed())
        grown, modes = finish(signed, regrown(signed, model)).model, problem.constraints.nonnegative
        return problem.project(
            Model(facing_up(f) if n in modes else f for n, f in enumerate(grown.factors))
        )
    fixed, terms = problem.constraints.fixed, np.arange(model.rank)
    suspects = np.argsort(_own_shares(problem, model))[: batch_width(problem, model.rank)]
    without = batched(
        [
            Model(f if n in fixed else f * (terms != r) for n, f in enumerate(model.factors))
            for r in suspects
        ]
    )
    without, values = sweep_batch(problem, without, _SWEEPS)
    best = int(np.argmin(np.nan_to_num(values, nan=np.inf)))
    if not np.isfinite(values[best]):
        return model
    spare, below = int(suspects[best]), finish(problem, pick(without, best))
    kept = terms != spare
    size = (_FIRST_SIZE * abs(below.error)) ** (1 / (len(model.shape) - len(fixed)))
    columns = _residual_term(problem, below.model, spare)
    grown = Model(
        f if n in fixed else np.where(kept, f, size * column[:, None])
        for n, (f, column) in enumerate(zip(below.model.factors, columns, strict=True))
    )
    return sweep_one(problem, problem.project(grown), sweeps=1)


def _own_shares(problem: Problem, model: Model) -> Float[np.ndarray, " rank"]:
    """How much of each term is lost when it is dropped and the best one mode makes up for it.

    A spare term often shares all but one of its columns with another, and splits the last.
    """
    shares, unit = [], 1.0
    if isinstance(loss := problem.loss, Deviance) and problem.is_multiplicative:
        # Counts are told apart by their square roots. Where most are zero, a term that accounts for
        # many of them still has next to none of their sum of squares.
        model = Model(map(np.sqrt, problem.observations.at_levels(model).factors))
        unit = loss.unit / loss.null
    for n in problem.views.common:
        others = problem.views.congruence(model, model, but=[n])
        np.fill_diagonal(others, 1 + 1e-14)
        shares.append(problem.sizes(model) ** 2 / np.abs(np.diag(np.linalg.inv(others))))
    return unit * np.min(shares, axis=0)


def _residual_term(problem: Problem, model: Model, r: int) -> list[Float[np.ndarray, " levels"]]:
    """Unit columns along which the objective falls fastest, for the dead term r, by power steps.

    While one column of the term is zero, that column's gradient is the residual contracted with
    the term's other columns.
    """
    rng, kinds = np.random.default_rng(model.rank + r), problem.constraints.kinds
    columns = [
        rng.random(len(factor)) + 0.5 * rng.standard_normal(len(factor))
        if kind.movable
        else factor[:, r]
        for factor, kind in zip(model.factors, kinds, strict=True)
    ]
    own = np.arange(model.rank) == r
    for n in [n for n, kind in enumerate(kinds) if kind.movable] * _POWER_STEPS:
        probe = Model(
            np.where(own, column[:, None] * (m != n), factor)
            for m, (factor, column) in enumerate(zip(model.factors, columns, strict=True))
        )
        downhill = -expand(problem, probe).gradient.factors[n][:, r]
        allowed = np.maximum(downhill, kinds[n].floor)
        columns[n] = unit_columns([(allowed if allowed.any() else -downhill)[:, None]])[0][:, 0]
    return columns
