"""The numbers that the report, the claim and the figure take from `results.json`."""

from typing import Any

import numpy as np

from checks.reference import adagrad as reference
from checks.reference.adagrad import Record

GAP = "max_abs_coordinate_difference"
CHECKS = {
    "ideal_invariance": f"at most {reference.SAME:g}",
    "coscaled_equivalence": f"at most {reference.SAME:g}",
    "fixed_stabilizer_break": f"above {reference.DIFFERENT:g}",
}


def final_losses(results: Record) -> dict[str, np.ndarray]:
    """The final objective over the initial one: for each variant, seeds by scales."""
    return _by_variant([run["checkpoints"][-1]["normalized_objective"] for run in results["runs"]])


def gaps(results: Record) -> dict[str, np.ndarray]:
    """The largest difference from the baseline: for each variant, seeds by scales."""
    return _by_variant([row[GAP] for row in results["trajectory_comparisons"]])


def _by_variant(values: list[float]) -> dict[str, np.ndarray]:
    grid = np.reshape(values, (len(reference.SEEDS), len(reference.VARIANTS), -1))
    return dict(zip(reference.VARIANTS, grid.swapaxes(0, 1), strict=True))


def claim(results: Record) -> dict[str, Any]:
    """The counts and extremes that the study's statement rests on."""
    rows = results["trajectory_comparisons"]
    checks = {name: _outcome([row for row in rows if row["check"] == name]) for name in CHECKS}
    digest = reference.digest(results)
    return {
        "holds": results["pass"],
        "runs": len(results["runs"]),
        "checks": checks,
        "checks_passed": sum(check["passed"] for check in checks.values()),
        "descriptive_comparisons": sum(row["check"] not in CHECKS for row in rows),
        "zero_denominator_updates": sum(run["zero_denominator_updates"] for run in results["runs"]),
        "results_sha256": digest,
        "matches_published_hash": digest == reference.PUBLISHED_SHA256,
    }


def _outcome(rows: list[Record]) -> dict[str, Any]:
    return {
        "cases": len(rows),
        "passed": sum(row["check_pass"] for row in rows),
        "smallest_difference": min(row[GAP] for row in rows),
        "largest_difference": max(row[GAP] for row in rows),
    }
