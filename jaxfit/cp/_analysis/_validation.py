"""Fits to parts of the data: halves of the samples, and all but some hidden entries."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from jaxtyping import Float

from jaxfit.cp._analysis._compare import Similarity, similarity
from jaxfit.cp._divergence._finding import error_of
from jaxfit.cp._divergence._verdict import polish_until_cancelled
from jaxfit.cp._families._study import Draw, HeldOut, Part, PartFit, Study
from jaxfit.cp._present._terms import Terms
from jaxfit.cp._problem._model import Model
from jaxfit.cp._search import _schedule as schedule
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._screen import screen
from jaxfit.cp._search._starts import compile_kernels, fits_at_once, pick, work
from jaxfit.cp._solvers._threads import as_they_end


@dataclass(frozen=True)
class Parts:
    """Random parts of a `study`. Every rank gets the same, so that ranks can be compared.

    `halves` has the two draws of each split of the mode `samples`.
    """

    study: Study
    samples: int
    held_out: HeldOut
    halves: tuple[tuple[Draw, Draw], ...]

    def misses(self, options: Options, progress: Progress) -> Float[np.ndarray, " hidden"]:
        """The deviances of what was hidden from a fit, as shares of their null deviance."""
        fits = [fit_part(study, options, progress) for study in self.held_out.studies]
        return self.held_out.misses(fits, options)

    def fitted_halves(self, options: Options, progress: Progress) -> list[tuple[Terms, Terms]]:
        """For each split, a model of each half. Its scores are zero in the other half."""

        def half(draw: Draw, seed: int) -> Terms:
            part = self.study.drawn(self.samples, draw)
            fit = fit_part(part.study, replace(options, seed=seed), Progress())
            return self._on_all_samples(fit.model, part, len(draw))

        # Each half has its own starts, or loadings that the data leave open would agree.
        draws = enumerate(draw for pair in self.halves for draw in pair)
        jobs = [partial(half, draw, options.seed + n) for n, draw in draws]
        threads = fits_at_once(self.study.load(options).problem(options), options.rank)
        counted = zip(progress.track(jobs, "halves"), as_they_end(jobs, threads), strict=True)
        fits = [fit for _, fit in counted]
        return list(zip(fits[::2], fits[1::2], strict=True))

    @property
    def own_modes(self) -> set[int]:
        """Those whose loadings two parts cannot be compared on."""
        return {self.samples, *self.study.rotating}

    def compared(self, one: Terms, other: Terms) -> Similarity:
        """Over the modes that two parts have in common."""
        modes = self.study.modes
        return similarity(one, other, self.own_modes, modes, modes, self.study.views)

    def _on_all_samples(self, model: Model, part: Part, count: int) -> Terms:
        factors, filled = list(model.factors), part.levels >= 0
        scores = np.zeros((count, model.rank))
        scores[part.levels[filled]] = np.asarray(factors[self.samples])[filled]
        factors[self.samples] = scores
        views = self.study.views
        return Terms(views.sizes(Model(factors)), tuple(views.unit_factors(Model(factors))))


def draw_parts(study: Study, samples: int, rng: np.random.Generator, splits: int) -> Parts:
    held_out = study.held_out(samples, rng)
    observed = study.observed_levels()[samples]
    levels, halves = np.arange(len(observed)), []
    for half in distinct_halves(levels[observed].tolist(), splits, rng):
        is_first = np.isin(levels, half)
        halves.append((np.where(is_first, levels, -1), np.where(is_first, -1, levels)))
    return Parts(study, samples, held_out, tuple(halves))


def fit_part(study: Study, options: Options, progress: Progress) -> PartFit:
    """From random starts, since the full fit has seen the rest of the data. With no verdict."""
    data = study.load(options)
    if data.norm == 0:
        return PartFit(Model(np.zeros((levels, options.rank)) for levels in data.shape), data, 0.0)
    options = replace(options, starts=min(options.starts, study.part_starts))
    problem = data.problem(options)
    starts = study.starts(data, options)
    screening = data.screening_problem(options)
    is_costly = work(problem, pick(starts, 0)) > schedule.COSTLY
    if is_costly:
        compile_kernels(problem, starts)
    starts, values, _ = screen(screening, starts, progress, schedule.PART_ROUNDS)
    ending = (schedule.PART_STEP, schedule.SETTLED_DAMPING) if is_costly else ()
    best = polish_until_cancelled(problem, pick(starts, int(np.argmin(values))), *ending).model
    error = error_of(float(problem.unpenalised().value(best)))
    return PartFit(data.to_user(best), data, error)


def distinct_halves(levels: list[int], splits: int, rng: np.random.Generator) -> list[list[int]]:
    """One half from each of so many different splits, or from all that there are."""
    size = (len(levels) + 1) // 2
    possible = math.comb(len(levels), size) // (2 if 2 * size == len(levels) else 1)
    found: dict[frozenset[frozenset[int]], list[int]] = {}
    while len(found) < min(splits, possible):
        order = rng.permutation(levels).tolist()
        found[frozenset(map(frozenset, (order[:size], order[size:])))] = order[:size]
    return list(found.values())
