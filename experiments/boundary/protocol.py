"""Every seed, count and threshold of the study. They were fixed before it first ran."""

from dataclasses import dataclass

SEED = 0
SIZE = 3.0  # The bound that is priced. A fit's size is that of its largest term.
STRENGTHS = (4.0, 2.0, 1.0, 0.5, 0.25)  # Penalties, as multiples of μ₃.
CROSSING = 1.01  # C is read where the error first falls to this multiple of d.
SETTLED = 1e-15  # ALS has settled when a sweep changes the objective by less, relatively.
NEWTON_STEPS = 1000
RANDOM_STARTS = 20
SAME_ERROR = 0.05  # Prediction one: settled runs agree this closely with the path's fit.
ON_THE_LAW = 0.02  # Prediction two: the bounded error is this close to d + C/9.
CONSTANTS = (0.015, 0.05)  # Prediction two: C lies in this range.
FAILED_STOP = 2.0  # A stop has failed if its excess over d is above this multiple of C/9.
EQUAL_NORMS = 1.001  # The most that one column of a term may exceed another, as a ratio.
EXACT = 1e-10  # The largest error of an exact decomposition.
CONFIDENCE = 0.95

# For 3 × 3 × 2, penalties as multiples of d. Random starts go down the first ladder, and the best
# of them climbs back up the second.
DESCENT = (1e-4, 1e-6, 1e-8)
ASCENT = tuple(10 ** (k / 4) for k in range(-32, -3))
SLICE_STARTS = 8

# Added after the first run, in which few fits fell below size two. No verdict uses them.
TIGHTER = (8.0, 16.0)

RULES = {
    "range": "yes if all our values lie in the essay's range, mostly if their median does",
    "share": "yes if the essay's share lies in our confidence interval",
    "prediction": "one that speaks of every run or every tensor fails on one exception",
    "interpolation": "linear in log excess and log size, between the fits on either side",
}


@dataclass(frozen=True)
class Scale:
    """How much is run: the counts of tensors in each part, and the cap on ALS."""

    essay: int = 12
    population: int = 2000
    three_slices: int = 300
    draws: int = 100_000
    sweeps: int = 40_000


FULL = Scale()
QUICK = Scale(essay=3, population=100, three_slices=20, draws=2000, sweeps=10_000)
