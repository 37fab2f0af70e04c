"""CSV of a resampling: each estimate with its interval, and each refit's outcome."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxfit.cp import Resampling, Result
from jaxfit.cp._exports import Spread, limit_parts, term_names, vector_names
from jaxfit.data._export import _csv, _level_rows, _metadata_names


def intervals_csv(result: Result, resampling: Resampling) -> bytes:
    """A long table, as plotting programs want it: a row for each weight and each loading."""
    about, rows = _metadata_names(result.modes), []
    for r, name in enumerate(term_names(result.rank)):
        rows.append([name, "weights", "", *_figures(result.weights, resampling.weights)[r]])
        rows += _vector_rows(name, result, result.factors, resampling.factors, r)
    # Only a limit's blocks have intervals, and they come first.
    for b, (block, spread) in enumerate(zip(result.blocks, resampling.blocks, strict=False)):
        for k, name in enumerate(vector_names(block)):
            rows += _vector_rows(f"block {b}: {name}", result, block.bases, spread.bases, k)
    for part in parts.parts if (parts := limit_parts(result)) else ():
        if part.block >= len(resampling.blocks):
            break
        figures = _figures(result.blocks[part.block].core, resampling.blocks[part.block].core)
        rows.append([f"block {part.block}: {part.name}", "weights", "", *figures[part.vectors]])
    header = ["part", "mode", "label", "estimate", "error", "low", "high", *about]
    return _csv([header, *(row + [""] * (len(header) - len(row)) for row in rows)])


def refits_csv(resampling: Resampling) -> bytes:
    names = (f"congruence of {name}" for name in term_names(len(resampling.fitted_weights)))
    refits = enumerate(zip(resampling.verdicts, resampling.congruences.tolist(), strict=True))
    rows = ([n, verdict.value, *congruences] for n, (verdict, congruences) in refits)
    return _csv([["refit", "verdict", *names], *rows])


def _figures(estimate: np.ndarray, spread: Spread) -> np.ndarray:
    return np.stack([estimate, spread.errors, spread.low, spread.high], axis=-1)


def _vector_rows(
    name: str, result: Result, matrices: Sequence[np.ndarray], spreads: Sequence[Spread], k: int
) -> Iterator[list[Any]]:
    """For column k of each mode's matrix. A short mode of a block may not have one."""
    columns = [
        _figures(matrix, spread)[:, k] if k < matrix.shape[1] else np.full((len(matrix), 4), np.nan)
        for matrix, spread in zip(matrices, spreads, strict=True)
    ]
    # The block of one coupled view has zeros in the other views' modes.
    columns = [own if np.any(m) else own[:0] for own, m in zip(columns, matrices, strict=True)]
    return ([name, *row] for row in _level_rows(result.modes, columns))
