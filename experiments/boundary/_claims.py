"""The essay's claims, each beside what the study measured."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from experiments.boundary import _law, _predictions
from experiments.boundary._judge import Finding, at_share, in_range, on_every, span
from experiments.boundary.protocol import CONSTANTS, EQUAL_NORMS, EXACT, FAILED_STOP, SIZE

Results = dict[str, Any]

# Each of `_law.readings`, with the essay's range for it and the format of ours.
_READINGS = [
    ("Error at size 3 over d + C/9, as predicted", "error_over_law", 0.9, 1.1, ".4f"),
    ("The same, as measured", "error_over_law", 0.9987, 1.0108, ".4f"),
    ("Excess at size 3 over C/9", "excess_over_law", 0.94, 1.13, ".3f"),
    ("Excess over C/s², past size 2.5", "excess_over_law_past_2.5", 0.85, 1.15, ".2f"),
    ("Excess over C/s², below size 2", "excess_over_law_below_2", 1.0, 1.34, ".2f"),
    ("Size at μ₃", "size_at_balance", 2.4, 3.0, ".2f"),
    ("Size over that predicted", "size_over_predicted", 0.74, 1.06, ".2f"),
    ("Exponent of size in μ", "size_exponent", -0.35, -0.3, ".3f"),
]


@dataclass(frozen=True)
class Claim:
    """Findings on the essay's few tensors by `als` and by `newton`, and on `many` tensors."""

    claim: str
    essay: str
    als: Finding | None = None
    newton: Finding | None = None
    many: Finding | None = None


def claims(results: Results) -> list[Claim]:
    sections = (_constant, _penalised, _settling, _stops, _side, _prediction_one, _prediction_two)
    return [claim for section in sections for claim in section(results)]


def _each_run(results: Results, measure: Callable[[Results, str], Any]) -> list[Any]:
    runs = [("essay", "als"), ("essay", "newton"), ("population", "newton")]
    return [measure(results[part], solver) for part, solver in runs]


def _constant(results: Results) -> list[Claim]:
    few, many = (
        in_range(results[p]["constant"], *CONSTANTS, ".4f") for p in ("essay", "population")
    )
    return [Claim("C", span(CONSTANTS, "g"), few, many=many)]


def _penalised(results: Results) -> list[Claim]:
    def read(part: Results, solver: str) -> dict[str, np.ndarray]:
        fits = part[solver]
        return _law.readings(part["distance"], part["constant"], fits["error"], fits["size"])

    runs = _each_run(results, read)
    return [
        Claim(name, span([low, high], "g"), *(in_range(r[key], low, high, style) for r in runs))
        for name, key, low, high, style in _READINGS
    ]


def _settling(results: Results) -> list[Claim]:
    als = results["essay"]["als"]
    norms = in_range(als["imbalance"][als["ended"]], 1, EQUAL_NORMS, ".5f")
    runs = _each_run(results, lambda part, solver: part[solver])
    ended = [run["ended"][:, _law.BALANCED] for run in runs]
    steps = [run["steps"][:, _law.BALANCED][e] for run, e in zip(runs, ended, strict=True)]
    settled = [at_share(ended[0], 3 / 12), *(Finding(on_every(e).ours) for e in ended[1:])]
    cost = [in_range(steps[0], 21096, 31288, ",.0f"), *(Finding(span(s, "d")) for s in steps[1:])]
    return [
        Claim("Ratio of a term's column norms, once settled", "1", norms),
        Claim("Fits at μ₃ that settle", "3 of 12", *settled),
        Claim("Steps that those take", "21,096 to 31,288", *cost),
    ]


def _stops(results: Results) -> list[Claim]:
    def fails(part: Results) -> Finding:
        excess = part["size_stop"]["error"] - part["distance"]
        return at_share(excess > FAILED_STOP * part["constant"] / SIZE**2, 4 / 12)

    essay = results["essay"]
    by_size, by_error = essay["size_stop"], essay["error_stop"]
    return [
        Claim("Sweeps to the size stop", "1 to 144", in_range(by_size["steps"], 1, 144, ".0f")),
        Claim("The size stop fails", "4 of 12", fails(essay), many=fails(results["population"])),
        Claim("Sweeps to the error stop", "up to 157", in_range(by_error["steps"], 1, 157, ".0f")),
        Claim("Size at the error stop", "3.0 to 4.3", in_range(by_error["size"], 3, 4.3, ".2f")),
    ]


def _side(results: Results) -> list[Claim]:
    side = results["side_claims"]
    share = at_share(np.arange(side["draws"]) < side["rank_three"], 1 - math.pi / 4)
    error = in_range(side["complex_error"], 0, EXACT, ".0e")
    return [
        Claim("Draws of rank three", "1 − π/4 = 21.5%", many=share),
        Claim("Largest error of rank two over ℂ", "0", many=error),
    ]


def _prediction_one(results: Results) -> list[Claim]:
    agree = _each_run(results, lambda part, solver: on_every(_predictions.agreeing(part, solver)))
    slow = on_every(_predictions.mostly_unsettled(results["essay"]["random_als"]))
    return [
        Claim("Prediction one: settled random starts agree within 5%", "every tensor", *agree),
        Claim("Prediction one: half or more do not settle", "every tensor", slow),
    ]


def _prediction_two(results: Results) -> list[Claim]:
    tests = _predictions.on_three_slices(results["three_slices"])
    return [
        Claim(f"Prediction two: {name}", "every tensor", many=on_every(tests[name]))
        for name in (_predictions.IN_RANGE, _predictions.PRICED)
    ]
