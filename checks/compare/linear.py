"""The solvers' linear algebra against LAPACK on the whole matrix."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from scipy.linalg import null_space

from checks.compare import Comparison
from checks.compare._cases import difference, draw
from jaxfit.cp._problem._blocks import apply
from jaxfit.cp._solvers import _updates
from jaxfit.cp._solvers._newton._conjugate import solve_by_cg
from jaxfit.cp._solvers._newton._factorise import factorise
from jaxfit.cp._solvers._newton._factors import Factors

# Long enough for the first mode to be eliminated.
_LONG = (48, 4, 3)
_FACES: dict[str, dict[str, Any]] = {
    "free": {},
    "non-negative and bounded": {"nonnegative": [0, 2], "bound": 2.0},
    "orthogonal in the long mode": {"orthogonal": 0},
    "orthogonal in a short mode, and fixed": {"orthogonal": 1, "fixed": [2]},
}


def comparisons() -> Iterator[Comparison]:
    rng = np.random.default_rng(0)
    roots = rng.standard_normal((3, 7, 12))
    matrices, rhs = roots @ roots.mT, rng.standard_normal(7)
    inverses = jax.jit(_updates.small_inverse)(matrices.T).T
    yield Comparison(
        "Gauss-Jordan inverse = LAPACK", difference(inverses, np.linalg.inv(matrices)), 1e-12
    )
    solution = solve_by_cg(lambda v: matrices[0] @ v, rhs, lambda v: v, 1e-13)[0]
    measured = difference(solution, np.linalg.solve(matrices[0], rhs))
    yield Comparison("conjugate gradients = LAPACK", measured, 1e-11)
    for name in _FACES:
        yield from elimination(name)


def elimination(name: str) -> Iterator[Comparison]:
    """Newton's step, and its proof, with the long mode eliminated."""
    case = draw(_LONG, masked=True, ridge=0.0)
    landscape = Factors(case.problem(**_FACES[name]))
    model = landscape.retract(case.model)
    local = landscape.local(model, landscape.value(model))
    face, shape = local.region.first_face(local.gradient), local.gradient.shape
    steps = np.eye(local.gradient.size).reshape(-1, *shape)
    tangents = null_space(
        [(step - local.region.project(face, step)).ravel() for step in steps], 1e-9
    )

    def along_face(damping: float) -> np.ndarray:
        added = local.added(face, damping)
        images = [local.hessian.product(s) + local.stiffness(s) + apply(added, s) for s in steps]
        return tangents.T @ np.reshape(images, (len(steps), -1)) @ tangents

    def is_proved(damping: float) -> bool:
        return bool(factorise(local, face, local.added(face, damping)).definite)

    # The least damping that makes the matrix positive definite.
    bare, metric = along_face(0), along_face(1) - along_face(0)
    edge = -np.linalg.eigvals(np.linalg.solve(metric, bare)).real.min()
    rhs = tangents.T @ local.gradient.ravel()
    exact = tangents @ np.linalg.solve(along_face(abs(edge) + 5), rhs)
    ours = factorise(local, face, local.added(face, abs(edge) + 5)).solve(local.gradient[None])
    yield Comparison(f"eliminated step = LAPACK ({name})", difference(ours, exact), 1e-11)
    false_proof = float(is_proved(edge - 1e-6))
    yield Comparison(f"no proof just short of positive ({name})", false_proof, 0)
