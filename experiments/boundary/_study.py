"""Run every part of the study, and write what it found."""

import json
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from experiments.boundary import (
    _essay,
    _random_starts,
    _side_claims,
    _three_slices,
    counterexamples,
    protocol,
)
from experiments.boundary._claims import Results, claims
from experiments.boundary._figures import FIGURES
from experiments.boundary._report import report

_PARTS = {
    "essay": _essay.run,
    "population": _random_starts.run,
    "three_slices": _three_slices.run,
    "side_claims": _side_claims.run,
    "counterexamples": counterexamples.run,
}


def run(out: Path, scale: protocol.Scale) -> None:
    """Fill the empty folder `out`, with the protocol first."""
    settings = {name.lower(): value for name, value in vars(protocol).items() if name.isupper()}
    settings = {k: v for k, v in settings.items() if not is_dataclass(v)} | {"scale": asdict(scale)}
    _save(out / "protocol.json", settings)
    parts = tqdm(_PARTS.items(), unit="part", disable=None, leave=False)
    _write(out, {"protocol": settings} | {name: part(scale) for name, part in parts})


def _write(out: Path, results: Results) -> None:
    judged = claims(results)
    _save(out / "results.json", {"claims": [asdict(claim) for claim in judged]} | results)
    (out / "report.md").write_text(report(results, judged), encoding="utf-8")
    for name, draw in FIGURES.items():
        draw(results).savefig(out / f"{name}.png")


def _save(path: Path, value: Any) -> None:
    def listed(array: np.ndarray) -> Any:
        return np.where(np.isnan(array), np.array(None), array).tolist()

    path.write_text(json.dumps(value, default=listed, allow_nan=False) + "\n", encoding="utf-8")
