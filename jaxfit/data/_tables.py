"""CSV of what is read from a fit: amounts, concentrations, a calibration and a limit's blocks."""

from typing import Any

import numpy as np

from jaxfit.cp import Amounts, Calibration, CoupledResult, Result, Scores
from jaxfit.cp._exports import Concentrations, LimitParts, vector_names
from jaxfit.data._export import _csv, _level_rows, _metadata_names, scores_csv


def table_csv(table: Any) -> bytes | None:
    """`None` for anything but scores, amounts, concentrations and a calibration."""
    if isinstance(table, Amounts | Concentrations):
        return samples_csv(table)
    if isinstance(table, Calibration):
        return calibration_csv(table)
    return scores_csv(table) if isinstance(table, Scores) else None


def samples_csv(samples: Amounts | Concentrations) -> bytes:
    rows = zip(samples.labels, samples.rows, *samples.metadata.values(), strict=True)
    header = [samples.mode, *samples.columns, *samples.metadata]
    return _csv([header, *([label, *row, *about] for label, row, *about in rows)])


def calibration_csv(calibration: Calibration) -> bytes:
    """A row for each standard of each analyte, with that analyte's line beside it."""
    header = ["analyte", calibration.mode, "known", "held out"]
    header += ["term", "slope", "intercept", "r squared", "rmsecv"]
    rows = [
        [line.analyte, *standard, line.term, line.slope, line.intercept, line.r_squared, line.error]
        for line in calibration.lines
        for standard in zip(line.standards, line.known, line.held_out, strict=True)
    ]
    return _csv([header, *rows])


def shares_csv(result: CoupledResult) -> bytes:
    """A row for each term in each view. With unit loadings, the weight is in the view's units."""
    rows = [
        [name, r, float(view.weights[r]), float(view.shares[r]), view.found[r], view.error]
        for name, view in result.views.items()
        for r in range(result.rank)
    ]
    return _csv([["view", "term", "weight", "share", "found", "error of view"], *rows])


def limit_csv(result: Result) -> bytes:
    """Each block's vectors in the layout of the loadings. One that a mode lacks is left empty."""
    blocks, rows = result.blocks, []
    width = max(max(block.core.shape) for block in blocks)
    names = next(names for names in map(vector_names, blocks) if len(names) == width)
    for b, block in enumerate(blocks):
        bases = [
            np.pad(basis, ((0, 0), (0, width - basis.shape[1])), constant_values=np.nan)
            for basis in map(np.asarray, block.bases)
        ]
        bases = [basis if n in block.modes else basis[:0] for n, basis in enumerate(bases)]
        rows += [[b, *row] for row in _level_rows(result.modes, bases)]
    return _csv([["block", "mode", "label", *names, *_metadata_names(result.modes)], *rows])


def limit_parts_csv(result: Result, parts: LimitParts) -> bytes:
    """Each block's core: a row a part, with the vector that it takes in each mode."""
    header = ["block", "terms", "part", *(f"vector in {mode.name}" for mode in result.modes)]
    header += ["weight", "size", "share of sum", "share of data"]
    rows = [
        [p.block, " ".join(map(str, p.terms)), p.name, *p.vectors]
        + [p.weight, p.size, p.share, p.size**2]
        for p in parts.parts
    ]
    return _csv([header, *rows])
