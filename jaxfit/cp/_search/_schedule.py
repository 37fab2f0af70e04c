"""The search's schedule: how long each stage runs, and which starts go on, with the reasons.

These numbers can cost time, or miss a better solution. They never change what counts as evidence:
those that do are in `_tolerances`. Gains are shares of the objective.
"""

from typing import NamedTuple

from jaxfit.cp._solvers._newton._host import FIRST_DAMPING

# Telling starts apart. A congruence here is the least over the terms of two models.

# Starts this congruent have joined, and share one finish.
SAME_START = 0.99
# One verdict serves solutions this congruent.
SAME_SOLUTION = 0.997
# A start that was not finished counts as agreeing with a solution this congruent.
NEAR_SOLUTION = 0.95
# Joins are looked for with this many of the best starts. In a subspace, as many are then swept on
# the whole data.
MOST_LEADERS = 4

# Screening by ALS

# The sweeps in each round. On easy data the starts have all joined after the first.
ROUNDS = (15, 25, 25, 30, 30)
# Under least squares a batch takes 25 sweeps in the time of one Newton step, and in a swamp it gets
# further by them. So those starts that still move go on.
CHEAP_ROUNDS = (*ROUNDS, *[60] * 7)
# Entries times rank, past which each round drops half of the starts, down to LEAST_KEPT. So no such
# round may judge them too soon.
COSTLY = 1 << 19
COSTLY_ROUNDS = (25, 25, 25)
LEAST_KEPT = 8
# A start that gains less than this in a round has settled.
SETTLED = 1e-6
# A start might yet gain this many times what its last round did.
ROUNDS_AHEAD = 30
# Where a Newton step costs hundreds of sweeps, so many of the best starts are swept on alone, for
# up to so many rounds, until they gain less than STOPPED. In a subspace the best has as many rounds
# in which to settle.
MOST_SWEPT_ON, MOST_ROUNDS_ON, STOPPED = 2, 15, 1e-11
# Sweeps on the whole data, in which a start from a subspace takes up what lies outside it.
WIDENING_SWEEPS = 3

# Finishing by Newton's method

# The search goes on until this many starts agree, for up to MOST_BATCHES batches of starts. Past
# ONE_BATCH entries times rank, it has one.
ENOUGH_AGREEING = 3
MOST_BATCHES, ONE_BATCH = 4, 1 << 20
# Newton's first damping, from a start that ALS has taken until it settled. It is then near enough
# for undamped steps, and at the usual damping it would take one more.
SETTLED_DAMPING = 1e-7
# Unless enough agree, this many starts are finished however weak they look.
LEAST_FINISHED = 2
# A COSTLY run that is behind takes so many more steps before its cancelling terms are followed. The
# chart's steps cost several times as much, and a compilation.
STEPS_BEFORE_CHART = 4
# Up to so many entries times rank, so many starts of a batch may be finished.
MOST_FINISHED = ((1 << 19, 12), (1 << 23, 4), (float("inf"), 2))

# Crossing a swamp in a subspace that follows the model

# Steps on the whole tensor first. Where there is no swamp they suffice, and nothing more compiles.
STEPS_BEFORE_SUBSPACE = 5
SUBSPACE_ROUNDS, SUBSPACE_STEPS = 40, 8
# Below the first gain in a round, terms are followed to their limit. Below the second, the whole
# tensor takes over.
SUBSPACE_SLOW, SUBSPACE_SETTLED = 3e-5, 1e-8
SUBSPACE_ROUNDS_AHEAD = 10

# Refits to draws of the samples


class RefitPace(NamedTuple):
    """How the starts of a refit are swept.

    Attributes:
        sweeps: In each of up to so many `rounds`.
        least_gain: A start that gains less in a round is swept no further.
        rounds_ahead: As ROUNDS_AHEAD. One start is the fit itself, so its rivals need a better
            reason to go on than in a search.
        damping: That of Newton's first step.
    """

    sweeps: int
    rounds: int
    least_gain: float
    rounds_ahead: int
    damping: float


# On the whole data, Newton's method needs only its proof from a start that has stopped.
REFIT_PACE = RefitPace(20, 5, STOPPED, 10, FIRST_DAMPING)
# From a subspace it takes three steps, however well the subspace's own minimum was found, and
# however many sweeps on the whole data follow the first.
REFIT_PACE_IN_SUBSPACE = RefitPace(40, 8, 1e-4, 5, SETTLED_DAMPING)
REFIT_WIDENING_SWEEPS = 1

# Fits to parts of the data

# Only the best start matters, so in a subspace the others are not followed to their end.
PART_ROUNDS = (40, 40, 40, 60)
# They need no proof, so a COSTLY one ends with a Newton step of under this share of each term.
PART_STEP = 3e-4
