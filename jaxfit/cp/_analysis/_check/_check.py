"""`check`: continue a model from elsewhere, and then try to beat it."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._given import GivenModel
from jaxfit._labelled._tensor import Mode
from jaxfit._precision import require_float64
from jaxfit.cp._analysis._check._doubts import doubts
from jaxfit.cp._analysis._check._findings import Check
from jaxfit.cp._analysis._check._given import LinedUp, as_given, left_out, line_ups
from jaxfit.cp._analysis._check._own import Trial, as_model, with_signs_for
from jaxfit.cp._analysis._check._thresholds import is_far_worse, reached
from jaxfit.cp._analysis._compare import Similarity, similarity
from jaxfit.cp._arguments import Request, open_modes
from jaxfit.cp._arrays import own_devices
from jaxfit.cp._families._study import Study
from jaxfit.cp._families._table import family_of
from jaxfit.cp._pipeline import checked, fit_study, study_for, with_loss_settled
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._scale import balanced_model
from jaxfit.cp._present._terms import as_terms
from jaxfit.cp._problem._model import Model
from jaxfit.cp._search._starts import batched

_KEYWORDS = [each.name for each in fields(Request) if each.name not in ("rank", "init", "weights")]
_CLEARLY_LOWER = 0.9  # Of the error, for the modes to be taken in another order on that alone.
_SAME = 1e-6  # Two errors within this share are those of one solution.


def check(x: Any, model: Any, **options: Any) -> Check:
    """Say whether a model from elsewhere had converged, can be beaten, and can be read.

    Args:
        x: The data that it was fitted to, preprocessed as they were then, in any form that `fit`
            or `parafac2` takes. Modes are lined up by name, and levels by label. Those that the
            model lacks are left out.
        model: From `data.read_model`, or anything that `as_terms` takes, or a PARAFAC2 model.
        options: The keywords of `fit`, with modes as the data have them. They should be those of
            the model's own fit, and replace any constraint that its file records. `starts` is the
            number of fresh starts.

    >>> import numpy as np
    >>> factors = [np.array([[1.0], [2.0]])] * 3
    >>> x = np.einsum("ir,jr,kr->ijk", *factors)
    >>> check(x, factors).converged
    True
    """
    return follow(x, model, **options).with_fresh_starts()


@dataclass(frozen=True)
class Start:
    """The given `model` as it is continued, and its `error`.

    If its scores were refitted, they are in mode `rescored`, and it had the `stored_error`.
    """

    model: Model
    error: float
    rescored: int | None = None
    stored_error: float | None = None


@dataclass(frozen=True)
class Followed:
    """The `check` as far as the given model leads, and what it takes to go on from there."""

    check: Check
    study: Study
    asked: Request
    trial: Trial
    start: Start

    @own_devices()
    def with_fresh_starts(self, **keywords: Any) -> Check:
        """`keywords` replace those that were asked for."""
        fresh = fit_study(self.study, replace(self.asked, **keywords))
        continued = self.check.continued
        own, rival = self._objective(continued), self._objective(fresh)
        is_tie = math.isclose(own, rival, rel_tol=_SAME, abs_tol=1e-9)
        is_beaten = rival < own and not is_tie
        # A tie goes to the continued fit, since loadings that are not unique differ for nothing.
        best = replace(
            continued,
            agreeing=1 + fresh.agreeing * is_tie,
            options=replace(continued.options, starts=1 + fresh.options.starts),
        )
        if is_beaten or (is_tie and continued.verdict == "undecided" != fresh.verdict):
            best = fresh
        return replace(self.check, **_against(self.study, self.start, best), beaten=is_beaten)

    def _objective(self, result: Result) -> float:
        """Its square root, which is the error if there is no ridge."""
        data = self.study.load(result.options) if result.options.smooth else self.trial.data
        penalty = data.problem(result.options).penalty(data.to_solver(balanced_model(result)))
        return math.sqrt(reached(result) ** 2 + penalty)


@own_devices()
def follow(x: Any, model: Any, **options: Any) -> Followed:
    """The first half of `check`, which tries no other start."""
    require_float64("cp.check")
    given = as_given(model)
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(model, Result):
        options.setdefault("noise", model.options.noise)
    whole = _study(x, given, options)
    lined, asked, trial = _best_order(whole, given, options)
    study, given = lined.study, lined.given
    start = _start(study, given, trial)

    # Of the given model's own class, by which its family knows it.
    init = replace(given, weights=np.ones(given.rank), factors=tuple(start.model.factors))
    continued = fit_study(study, replace(asked, init=init, starts=1))
    data_differ = is_far_worse(start.error, reached(continued))
    if data_differ and start.rescored is None:
        data_differ = not trial.is_from_these_data(start.model, _free_modes(study, trial))

    lacks_scaling = given.normalised and not whole.is_scaled(trial.options.samples or 0)
    against = _against(study, start, continued)
    found = Check(
        error=start.error,
        continued=continued,
        **against,
        moves=against["congruences"],
        successors=against["partners"],
        beaten=None,
        data_differ=data_differ,
        stored_error=start.stored_error,
        doubts=tuple(doubts(lined, continued, lacks_scaling)),
        notes=(*given.notices, *unmodelled_notes(lined), *lined.notes),
        given=given,
        x=study.x,
    )
    return Followed(found, study, asked, trial, start)


def lined_up_with(x: Any, model: Any) -> LinedUp:
    """For a caller that leaves out the `unmodelled` levels itself, before it preprocesses."""
    given = as_given(model)
    return next(line_ups(_study(x, given, {}), given))


def unmodelled_notes(lined: LinedUp) -> list[str]:
    lacking = left_out(lined.study.modes, lined.unmodelled)
    return [f"The model lacks {lacking}, so the data were checked without."] if lacking else []


def _study(x: Any, given: GivenModel, options: dict[str, Any]) -> Study:
    for name in sorted(set(options) - set(_KEYWORDS)):
        raise InputError(f"check does not take {name}. It takes {', '.join(_KEYWORDS)}.")
    asked = Request(given.rank, **options)
    study = study_for(family_of(given).model, x, asked)
    if asked.chooses_ridge or open_modes(asked.smooth, study.modes):
        raise InputError(
            "A model is checked under the ridge and the splines that it was fitted with, which "
            "auto cannot know. Give their numbers, or leave them out."
        )
    return study


def _best_order(
    study: Study, given: GivenModel, options: dict[str, Any]
) -> tuple[LinedUp, Request, Trial]:
    """Where modes have the same length and no labels, only the data can tell them apart."""
    first, *others = line_ups(study, given)
    best = _set_up(first, options)
    if others:
        errors = [best[2].error(as_model(lined.given)) for lined in (first, *others)]
        if min(errors) < _CLEARLY_LOWER * min(errors[0], 1) - 1e-9:
            return _set_up(others[np.argmin(errors[1:])], options)
    return best


def _set_up(lined: LinedUp, options: dict[str, Any]) -> tuple[LinedUp, Request, Trial]:
    """The recorded constraints under the user's keywords, and the data as they ask for them."""
    study, given = lined.study, lined.given
    recorded = {"samples": None if study.rotating else lined.samples or None, **given.constraints}
    if options.get("loss", recorded.get("loss")) != recorded.get("loss"):
        recorded.pop("delta", None)
    recorded["fixed"] = {n: given.factors[n] for n in recorded.get("fixed", ())}
    asked = Request(given.rank, **recorded | options | {"noise": study.noise})
    settings, _, _ = checked(study, asked)
    data = study.prepared(settings)  # With no splines, on which the given model need not lie.
    if data.norm == 0:
        raise InputError("The data are all zeros, so no model can be checked on them.")

    given = with_signs_for(given, settings.nonnegative)
    if "fixed" not in options:
        asked = replace(asked, fixed={n: given.factors[n] for n in settings.fixed})
    # A fit has no loadings where there are no data, so the model's are no part of a congruence.
    whole = (*settings.fixed, *(settings.smooth or ()))
    seen = (
        factor if n in whole else factor * (counts > 0)[:, None]
        for n, (factor, counts) in enumerate(zip(given.factors, data.counts, strict=True))
    )
    given = replace(given, factors=tuple(seen))
    pilot = Trial(data, settings).inward(as_model(given))
    data, settings = with_loss_settled(study, data, settings, batched([pilot]))
    # Both fits get the same settings of the loss, so that their errors compare.
    asked = replace(asked, delta=settings.delta)
    return replace(lined, given=given), asked, Trial(data, settings)


def _start(study: Study, given: GivenModel, trial: Trial) -> Start:
    model, n = as_model(given), trial.options.samples or 0
    error = study.given_error(trial.data, given)
    stored = Start(model, trial.error(model) if error is None else error)
    if n in trial.options.fixed:
        return stored
    refitted = trial.refitted(model, n)
    if given.normalised or (
        trial.is_on_another_scale(model, refitted, n)
        and not trial.is_from_these_data(model, _free_modes(study, trial))
    ):
        return Start(refitted, trial.error(refitted), n, stored.error)
    return stored


def _free_modes(study: Study, trial: Trial) -> list[int]:
    held = (*trial.options.fixed, *study.rotating)
    return [n for n in range(len(study.modes)) if n not in held]


def _against(study: Study, start: Start, result: Result) -> dict[str, Any]:
    """The fields of a `Check` that has this `result` as its best."""
    found, rank = _compared(study, start, result), start.model.rank
    matches = {match.terms[1]: match for match in found.matches}
    return {
        "best": result,
        "congruences": tuple(matches[r].congruence if r in matches else 0.0 for r in range(rank)),
        "partners": tuple(matches[r].terms[0] if r in matches else None for r in range(rank)),
        "aligned": found.aligned,
    }


def _compared(study: Study, start: Start, result: Result) -> Similarity:
    """Refitted scores are not the model's own, so they have no part in a congruence."""
    terms = study.terms(result)
    first, *others = terms.factors
    like = Model([first * terms.weights / (terms.weights.max() or 1), *others])
    given = as_terms(list(study.near(start.model, like).factors))
    skipped = {*study.rotating, *([] if start.rescored is None else [start.rescored])}
    modes = [Mode(mode.name) for mode in study.modes]  # The two are lined up already.
    return similarity(terms, given, skipped, modes, modes)
