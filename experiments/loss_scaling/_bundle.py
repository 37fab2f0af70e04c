"""Run the study and write its evidence bundle."""

import hashlib
import json
import platform
import shutil
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from checks.reference import adagrad as reference
from experiments.loss_scaling import _beyond, _figures, _report, _summary, batched, reproduce

STATEMENT = (
    "On these data sets, AdaGrad without an epsilon, or with one scaled by its own units, takes "
    "the same steps at each scale of the loss. With a fixed epsilon at c = 1e-6 it does not."
)
LIMITS = "Five noiseless least-squares problems and one learning rate. It ranks no optimisers."


def write(out: Path, seeds: int) -> tuple[str, bool]:
    """Fill the empty folder `out`. Returns the manifest's hash, and whether everything held."""
    started = _now()
    _save(out / "protocol.json", _protocol(seeds) | {"written": started})
    results = _run_reference(out)
    claim, in_jax, sweep = _summary.claim(results), _run_jax(), _beyond.sweep(seeds)
    _save(out / "claim.json", {"statement": STATEMENT, "limits": LIMITS} | claim)
    _save(out / "beyond.json", sweep)
    _draw(out, results, sweep)
    (out / "report.md").write_text(_report.report(results, in_jax, sweep), encoding="utf-8")
    _save(out / "PROVENANCE.json", _provenance(started) | {"jax_beside_reference": in_jax})
    _save(out / "MANIFEST.json", {"files": {p.name: _sha256(p) for p in sorted(out.iterdir())}})
    jax_agrees = in_jax["largest_difference"] <= 1e-12 and not in_jax["failed_checks"]
    held = claim["holds"] and claim["matches_published_hash"] and jax_agrees
    return _sha256(out / "MANIFEST.json"), held


def _protocol(seeds: int) -> dict[str, Any]:
    return {
        "seeds": reference.SEEDS,
        "scales": reference.SCALES,
        "variants": {name: variant._asdict() for name, variant in reference.VARIANTS.items()},
        "rows": reference.ROWS,
        "dimension": reference.DIMENSION,
        "steps": reference.STEPS,
        "learning_rate": reference.LEARNING_RATE,
        "start": "zero weights and accumulators",
        "zero_denominator": "skip the update, and count it",
        "checks": _summary.CHECKS,
        "published_sha256": reference.PUBLISHED_SHA256,
        "not_prespecified": {"seeds": seeds, "scales": _beyond.SCALES.tolist()},
    }


def _run_reference(out: Path) -> reference.Record:
    shutil.copyfile(reference.__file__, out / "reference.py")
    shutil.copyfile(reproduce.__file__, out / "reproduce.py")
    for seed in reference.SEEDS:
        (out / f"dataset-{seed}.json").write_bytes(reference.canonical(reference.dataset(seed)))
    results = reference.study()
    (out / "results.json").write_bytes(reference.canonical(results))
    return results


def _run_jax() -> dict[str, Any]:
    difference, failed = batched.beside_reference()
    return {"largest_difference": difference, "failed_checks": failed}


def _draw(out: Path, results: reference.Record, sweep: dict[str, Any]) -> None:
    figures = {"loss-scaling": _figures.study(results), "beyond": _figures.beyond(sweep)}
    for name, figure in figures.items():
        for suffix in ("png", "svg"):
            figure.savefig(out / f"{name}.{suffix}")


def _provenance(started: str) -> dict[str, Any]:
    return {
        "credit": _report.CREDIT,
        "started": started,
        "finished": _now(),
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "platform": f"{platform.system()} {platform.machine()}",
        "packages": {name: version(name) for name in ("jaxfit", "jax", "optax", "matplotlib")},
    }


def _save(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _now() -> str:
    return datetime.now(UTC).isoformat()
