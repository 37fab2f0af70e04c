"""Turning the solvers' model into the user's: ordered, signed, and in the data's units."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from jaxfit.cp._divergence._finding import Finding, Growth, Limit, Verdict, blocks_of, restated
from jaxfit.cp._divergence._scope import global_proof
from jaxfit.cp._present._explain import PROOFS, notices, reason, thin_slices
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._losses._deviance import null_deviance
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._terms import peak_signs, unit_columns
from jaxfit.cp._problem._views import Views
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._search import Search

Fixed = Mapping[int, np.ndarray]


def assemble(
    data: Data, options: Options, fixed: Fixed, found: Search, shown: Finding, error: float
) -> Result:
    """The verdict is that of `found.best`; the model is that of `shown`, with this `error`."""
    at_levels = data.finding_at_levels(shown)
    sizes = data.views.sizes(at_levels.model)
    order = np.arange(options.rank) if fixed else np.argsort(-sizes, kind="stable")
    solved = Model(factor[:, order] for factor in shown.model.factors)
    model, limit = data.at_levels(solved), at_levels.limit
    if limit is not None:
        limit = restated(limit, {int(r): place for place, r in enumerate(order)}, data.norm)
        limit = _labelled(limit, data)
    weights, factors = _presented(model, data.views, options, fixed)
    proof = global_proof(data.problem(options), found.best)
    return Result(
        verdict=found.best.verdict,
        weights=weights * data.norm,
        factors=factors,
        error=error,
        sizes=sizes[order],
        limit=limit,
        reason=reason(found.best, model, limit, data) + (f" {PROOFS[proof]}" if proof else ""),
        agreeing=found.agreeing,
        options=options,
        modes=data.modes,
        notices=(*notices(found.best, solved, error, data, options), *shown.notices),
        missing_levels=_missing_levels(data),
        scope="global" if proof else "local",
        null_deviance=null_deviance(data.loss),
        limit_factors=None if shown.replaces is None else data.to_user(shown.replaces).factors,
    )


def zero_result(data: Data, options: Options, fixed: Fixed) -> Result:
    model = Model(np.zeros((n, options.rank)) for n in data.shape)
    weights, factors = _presented(model, data.views, options, fixed)
    notice = "The data are all zeros, so the model is zero."
    return Result(
        verdict=Verdict.OPTIMUM,
        weights=weights,
        factors=factors,
        error=0.0,
        sizes=weights.copy(),
        limit=None,
        reason="The zero model fits the data exactly.",
        agreeing=options.starts,
        options=options,
        modes=data.modes,
        notices=(*data.notices, *thin_slices(data, replace(options, rank=1)), notice),
        missing_levels=_missing_levels(data),
        scope="global",
    )


def _labelled(limit: Limit, data: Data) -> Limit:
    def labels(region: Growth) -> dict[str, tuple[str | float, ...]]:
        return {
            mode.name: tuple(level if mode.labels is None else mode.labels[level] for level in own)
            for mode, own in zip(data.modes, region.levels, strict=True)
        }

    regions = tuple(replace(region, labels=labels(region)) for region in limit.regions)
    return replace(limit, blocks=blocks_of(limit), regions=regions)


def _missing_levels(data: Data) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(np.flatnonzero(counts == 0).tolist()) for counts in data.counts)


def _presented(
    model: Model, views: Views, options: Options, fixed: Fixed
) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """Unit columns, with the largest entry positive in all but the first mode that may flip."""
    weights, factors = np.array(views.sizes(model)), views.unit_factors(model)
    dead = weights == 0
    for n, factor in enumerate(factors):
        factor[:, dead] = 1 / np.sqrt(len(factor))
        if n == options.orthogonal and dead.any():
            completed = np.linalg.qr(np.hstack([factor[:, ~dead], factor[:, dead]])).Q
            factor[:, dead] = completed[:, np.sum(~dead) :]
    signed = [n for n in range(len(factors)) if n not in (*options.nonnegative, *fixed)]
    if views.are_several:
        _orient_parts(factors, views, signed)
    else:
        for n in signed[1:]:
            _flip(factors, [n, signed[0]], peak_signs(factors[n]))
    for n, given in fixed.items():
        factors[n] = given
        weights /= np.linalg.norm(given, axis=0)
    return weights, tuple(factors)


def _orient_parts(factors: list[np.ndarray], views: Views, signed: list[int]) -> None:
    """Each view's carrier takes its signs, and the first mode those of the term's largest part."""
    carriers = views.carriers(signed)
    largest = np.argmax(views.part_sizes(Model(factors)), axis=0)
    for n in sorted(set(signed) - set(carriers), reverse=True):
        reading = [c for c, read in zip(carriers, views.reads, strict=True) if n in read]
        if set(reading) <= set(signed):
            own = peak_signs(factors[n])
            if n == 0:
                of_carriers = [
                    peak_signs(unit) for unit in unit_columns(factors[c] for c in reading)
                ]
                own = np.array(of_carriers)[largest, np.arange(len(largest))]
            _flip(factors, [n, *reading], own)


def _flip(factors: list[np.ndarray], modes: list[int], signs: np.ndarray) -> None:
    for n in modes:
        factors[n] *= signs
