"""Slices that share one compilation: up to 8 of them, with up to 8 columns, at ranks up to 4."""

import numpy as np
import pytest

ROWS = (4, 9, 6, 12, 5, 7, 8)


def with_own_rows(inner, rng, noise=0.0, rows=ROWS):
    return [
        np.linalg.qr(rng.standard_normal((n, len(m)))).Q @ m
        + noise * rng.standard_normal((n, m.shape[1]))
        for m, n in zip(inner, rows, strict=True)
    ]


@pytest.fixture(scope="session")
def near_boundary():
    """An inner 2 x 2 x 2 core whose hyperdeterminant is 4 × `side`: of rank 2 only if positive."""

    def slices(side, noise=0.0):
        rng = np.random.default_rng(0)
        pairs = zip(rng.uniform(0.7, 1.3, 7), np.linspace(-1, 1, 7), strict=True)
        columns = np.linalg.qr(rng.standard_normal((5, 2))).Q
        inner = [np.array([[q, p], [p, side * q]]) @ columns.T for p, q in pairs]
        return with_own_rows(inner, rng, noise)

    return slices


@pytest.fixture(scope="session")
def planted():
    """Slices of two terms, with their scores and loadings. `signs` multiplies the scores."""

    def slices(noise=0.0, signs=1, seed=0, columns=6):
        rng = np.random.default_rng(seed)
        scores, loadings = rng.uniform(0.3, 2, (7, 2)) * signs, rng.random((columns, 2)) ** 2
        inner = np.einsum("kr,ir,jr->kij", scores, [[1, 0.5], [0, 0.8]], loadings)
        return with_own_rows(inner, rng, noise), scores, loadings

    return slices
