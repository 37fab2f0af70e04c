"""The AdaGrad loss-scaling study of the Zerone contributors, in the standard library alone.

The published hash depends on the order of every draw and every rounding, so the arithmetic
here is spelled out and must not be rearranged.
"""

import hashlib
import json
import math
import random
from typing import Any, NamedTuple

PUBLISHED_SHA256 = "55f0f8d77b07f81b218ffe808342a6c6c89b80f434bd04cb4f2baffa73e0b787"
SEEDS = (17, 29, 43, 71, 101)
SCALES = (1e-6, 1e-3, 1.0, 1e3)
DIMENSION, ROWS, STEPS, CHECKPOINT_EVERY = 24, 120, 500, 25
LEARNING_RATE = 0.25
SAME, DIFFERENT = 1e-10, 1e-6

Record = dict[str, Any]
States = list[list[float]]


class Variant(NamedTuple):
    """An epsilon and its place. A co-scaled variant names the fixed twin that it should match."""

    placement: str
    eps: float
    twin: str | None = None

    def eps_at(self, c: float) -> float:
        if self.twin is None:
            return self.eps
        return c * self.eps if self.placement == "outside" else c * c * self.eps


VARIANTS = {
    "ideal": Variant("outside", 0.0),
    "outside_fixed": Variant("outside", 0.01),
    "inside_matched_fixed": Variant("inside", 1e-4),
    "inside_same_numeric_fixed": Variant("inside", 0.01),
    "outside_coscaled": Variant("outside", 0.01, "outside_fixed"),
    "inside_matched_coscaled": Variant("inside", 1e-4, "inside_matched_fixed"),
}
CASES = [(seed, name, c) for seed in SEEDS for name in VARIANTS for c in SCALES]


class Trajectory(NamedTuple):
    states: States
    accumulators: list[float]
    skipped: int


def canonical(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def digest(value: Any) -> str:
    return hashlib.sha256(canonical(value)).hexdigest()


def dataset(seed: int) -> Record:
    """A noiseless sparse regression problem, and the order in which its rows are visited."""
    draw = random.Random(seed)
    levels = [-1, -0.75, -0.5, -0.25, 0.25, 0.5, 0.75, 1]
    minimiser = [draw.choice(levels) for _ in range(DIMENSION)]
    rows: list[Record] = [{"indices": [i], "values": [1]} for i in range(DIMENSION)]
    while len(rows) < ROWS:
        indices = sorted(draw.sample(range(DIMENSION), 3))
        rows.append({"indices": indices, "values": [draw.choice([-2, -1, 1, 2]) for _ in indices]})
    return {
        "seed": seed,
        "dimension": DIMENSION,
        "known_minimizer": minimiser,
        "rows": [row | {"y": _predict(row, minimiser)} for row in rows],
        "sample_order": _sample_order(seed),
    }


def _sample_order(seed: int) -> list[int]:
    draw, order = random.Random(1_000_000 + seed), []
    while len(order) < STEPS:
        epoch = list(range(ROWS))
        draw.shuffle(epoch)
        order += epoch
    return order[:STEPS]


def _predict(row: Record, w: list[float]) -> float:
    return math.fsum(x * w[i] for i, x in zip(row["indices"], row["values"], strict=True))


def objective(rows: list[Record], w: list[float]) -> float:
    """Half the mean squared residual."""
    residuals = [_predict(row, w) - row["y"] for row in rows]
    return math.fsum(r * r for r in residuals) / (2 * len(rows))


def gradient_sum(rows: list[Record], w: list[float]) -> list[float]:
    """The gradient of `objective` derived by hand, before its division by the number of rows."""
    total = [0.0] * len(w)
    for row in rows:
        residual = _predict(row, w) - row["y"]
        for i, x in zip(row["indices"], row["values"], strict=True):
            total[i] += residual * x
    return total


def train(data: Record, variant: Variant, c: float) -> Trajectory:
    """AdaGrad on c times the loss, one row a step."""
    eps, inside = variant.eps_at(c), variant.placement == "inside"
    w, squares, skipped = [0.0] * DIMENSION, [0.0] * DIMENSION, 0
    states = [w.copy()]
    for index in data["sample_order"]:
        row = data["rows"][index]
        residual = _predict(row, w) - row["y"]
        for i, x in zip(row["indices"], row["values"], strict=True):
            g = (c * residual) * x
            squares[i] += g * g
            denominator = math.sqrt(squares[i] + eps) if inside else math.sqrt(squares[i]) + eps
            if denominator == 0:
                skipped += 1
            else:
                w[i] -= (LEARNING_RATE * g) / denominator
        states.append(w.copy())
    return Trajectory(states, squares, skipped)


def _checkpoint(rows: list[Record], states: States, step: int) -> Record:
    value, gradient = objective(rows, states[step]), gradient_sum(rows, states[step])
    return {
        "step": step,
        "unscaled_objective": value,
        "normalized_objective": value / objective(rows, states[0]),
        "unscaled_full_gradient_norm": math.sqrt(math.fsum(g * g for g in gradient)) / len(rows),
        "weights": states[step],
    }


def _run(data: Record, name: str, c: float, trajectory: Trajectory) -> Record:
    states = trajectory.states
    steps = range(0, STEPS + 1, CHECKPOINT_EVERY)
    return {
        "status": "PASS" if all(math.isfinite(x) for w in states for x in w) else "FAIL",
        "seed": data["seed"],
        "scale": c,
        "variant": name,
        "dataset_sha256": digest(data),
        "trajectory_sha256": digest(states),
        "trajectory_shape": [len(states), len(states[0])],
        "zero_denominator_updates": trajectory.skipped,
        "final_accumulator_min": min(trajectory.accumulators),
        "final_accumulator_max": max(trajectory.accumulators),
        "checkpoints": [_checkpoint(data["rows"], states, step) for step in steps],
    }


def _largest_gap(states: States, baseline: States) -> tuple[float, int, int]:
    """The largest difference, and the step and coordinate where it first occurs."""
    largest = (0.0, 0, 0)
    for step, (w, v) in enumerate(zip(states, baseline, strict=True)):
        for i, (a, b) in enumerate(zip(w, v, strict=True)):
            if math.isnan(a - b):
                return math.nan, step, i
            if abs(a - b) > largest[0]:
                largest = (abs(a - b), step, i)
    return largest


def _judge(name: str, c: float, gap: float) -> tuple[str, bool]:
    if VARIANTS[name].twin:
        return "coscaled_equivalence", gap <= SAME
    if name == "ideal" and c != 1:
        return "ideal_invariance", gap <= SAME
    if name != "ideal" and c == min(SCALES):
        return "fixed_stabilizer_break", gap > DIFFERENT
    return "descriptive_difference", True


def compare(states: dict[tuple[int, str, float], States]) -> list[Record]:
    """Hold the trajectory of each of the `CASES` against its baseline at c = 1."""
    comparisons = []
    for seed, name, c in CASES:
        baseline = VARIANTS[name].twin or name
        gap, step, coordinate = _largest_gap(states[seed, name, c], states[seed, baseline, 1.0])
        check, passed = _judge(name, c, gap)
        comparisons.append(
            {
                "seed": seed,
                "scale": c,
                "variant": name,
                "baseline_variant": baseline,
                "baseline_scale": 1.0,
                "max_abs_coordinate_difference": gap,
                "step": step,
                "coordinate": coordinate,
                "check": check,
                "check_pass": passed,
            }
        )
    return comparisons


def study() -> Record:
    """Every run and comparison: the content of `results.json`."""
    data = {seed: dataset(seed) for seed in SEEDS}
    trained = {(seed, name, c): train(data[seed], VARIANTS[name], c) for seed, name, c in CASES}
    runs = [_run(data[seed], name, c, trained[seed, name, c]) for seed, name, c in CASES]
    comparisons = compare({case: trajectory.states for case, trajectory in trained.items()})
    finite = all(run["status"] == "PASS" for run in runs)
    passed = finite and all(comparison["check_pass"] for comparison in comparisons)
    return {"pass": passed, "runs": runs, "trajectory_comparisons": comparisons}
