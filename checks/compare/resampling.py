"""The intervals of `cp.resample`, against how often they cover the truth in simulated studies.

Each study draws new samples, whose noise differs in size and is correlated within a sample. The
truth is the model that was planted or, for a limit, the fit to the population's two patterns.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from checks.compare import Comparison
from jaxfit import cp

STUDIES, _REFITS = 40, 100
_NOISE = 0.02
# The intervals of one study tend to miss together. So the share that cover is about as uncertain
# as that of five independent intervals a study, and the tolerance is this many standard errors.
_INDEPENDENT, _STANDARD_ERRORS = 5, 2.5


class Case(NamedTuple):
    """Each sample mixes two `patterns`. `truth` has a matrix for each of their modes."""

    name: str
    method: str
    patterns: np.ndarray
    truth: list[np.ndarray]
    options: dict[str, Any] = {}
    missing: float = 0.0
    samples: int = 24
    heavy_tails: bool = False

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        shape = (self.samples, 2)
        scores = rng.standard_t(3, shape) if self.heavy_tails else rng.standard_normal(shape)
        x = np.tensordot(abs(scores) if self.options else scores, self.patterns, 1)
        noise = rng.standard_normal(x.shape) + rng.standard_normal((*x.shape[:2], 1))
        x += noise * rng.uniform(0.5, 1.5, (self.samples, 1, 1)) * self.options.get("noise", _NOISE)
        return np.where(rng.random(x.shape) < self.missing, np.nan, x)


def cases() -> list[Case]:
    rng = np.random.default_rng(0)
    signed = [np.linalg.qr(rng.standard_normal((n, 2))).Q for n in (6, 5)]
    positive = [f / np.linalg.norm(f, axis=0) for f in (np.abs(q) + 0.1 for q in signed)]
    plain, held = (np.einsum("jr,kr->rjk", *factors) for factors in (signed, positive))
    options = {"nonnegative": True, "noise": _NOISE * np.linspace(0.1, 1, 5)}
    # The pencil of these two has complex roots, so no mixture of them has a best fit at rank 2.
    cores = np.array([[[0.0, 1.0], [0.6, 0.0]], [[1.0, 0.0], [0.0, -0.15]]])
    turning = signed[0] @ cores @ signed[1].T
    limit = cp.fit(turning, 2).limit
    assert limit is not None
    return [
        Case("plain", "bootstrap", plain, signed),
        Case("20 heavy-tailed samples", "bootstrap", plain, signed, samples=20, heavy_tails=True),
        Case("non-negative, masked, weighted", "jackknife", held, positive, options, 0.1),
        Case("a limit's block", "jackknife", turning, list(vars(limit)["blocks"][0].bases[1:])),
    ]


def comparisons() -> Iterator[Comparison]:
    return map(coverage, cases())


def coverage(case: Case, studies: int = STUDIES) -> Comparison:
    rng = np.random.default_rng(1)
    share = np.mean([_covered(case, case.draw(rng)) for _ in range(studies)])
    name = f"Coverage of 95% intervals ({share:.1%}): {case.method}, {case.name}"
    tolerance = _STANDARD_ERRORS * np.sqrt(0.95 * 0.05 / (_INDEPENDENT * studies))
    return Comparison(name, float(abs(share - 0.95)), float(tolerance))


def _covered(case: Case, x: np.ndarray) -> np.ndarray:
    result = cp.fit(x, 2, starts=2, **case.options)
    resampling = cp.resample(x, result, method=case.method, count=_REFITS)
    found, spreads = result.factors, resampling.factors
    if result.limit is not None:
        found, spreads = vars(result.limit)["blocks"][0].bases, resampling.blocks[0].bases
    inside = []
    for truth, estimate, spread in zip(case.truth, found[1:], spreads[1:], strict=True):
        truth = truth[:, np.argmax(np.abs(truth.T @ estimate), axis=0)]
        truth = truth * np.sign(np.sum(truth * estimate, axis=0))
        inside.append((spread.low <= truth) & (truth <= spread.high))
    return np.vstack(inside)
