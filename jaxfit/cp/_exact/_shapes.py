"""Complete data whose shape settles whether a best fit exists: matrices, and square pencils."""

import numpy as np
from jaxtyping import Float
from scipy.linalg import eig

from jaxfit.cp._problem._model import Model, spans
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._newton._expand import expand
from jaxfit.cp._tolerances import CLEAR_OF_EXACT, EXACT, SAME_ERROR


def is_matrix(problem: Problem, like: Model) -> bool:
    """Whether the data have rank one in all modes but two. Then their SVD gives a best fit."""
    shape, rank = like.shape, like.rank
    if rank < 2 or not _is_plain(problem):
        return False
    rng = np.random.default_rng(0)
    probes = [rng.standard_normal((levels, rank)) for levels in shape]
    # Random mixtures of a mode's fibres are all parallel only if the fibres are.
    spectra = (np.linalg.svdvals(_contracted(problem, probes, n)) for n in range(len(shape)))
    return sum(np.linalg.norm(s[1:]) > EXACT * s[0] for s in spectra) <= 2


def has_complex_pencil(problem: Problem, like: Model, distance: float) -> bool:
    """Whether these are n × n × 2 data with no best fit of rank n, given a limit at `distance`.

    A best fit would be no further off than that. If the data are further from having a smaller
    first or second mode, its first two factors are invertible, and then its gradient vanishes only
    where it is exact. An exact fit would give the pencil real eigenvalues.
    """
    shape, rank = like.shape, like.rank
    present = [np.flatnonzero(problem.present[rows]) for rows in spans(shape)]
    modes = sorted(range(len(present)), key=lambda n: -len(present[n]))
    lengths = [len(present[n]) for n in modes]
    if not _is_plain(problem) or lengths != [rank, rank, 2, *[1] * (len(modes) - 3)]:
        return False
    slices = []
    for level in present[modes[2]]:
        probes = [np.zeros((levels, rank)) for levels in shape]
        for n in modes[3:]:
            probes[n][present[n]] = 1
        probes[modes[1]][present[modes[1]]] = np.eye(rank)
        probes[modes[2]][level] = 1
        slices.append(_contracted(problem, probes, modes[0])[present[modes[0]]])
    thinnest = min(np.linalg.svdvals(join(slices))[-1] for join in (np.hstack, np.vstack))
    return thinnest > distance * (1 + SAME_ERROR) + EXACT and _is_complex(np.stack(slices))


def _is_plain(problem: Problem) -> bool:
    constraints = problem.constraints
    free = all(k.movable and k.floor < 0 and not k.curved for k in constraints.kinds)
    unpenalised = problem.ridge == 0 and constraints.bound is None
    return bool(free and unpenalised and problem.is_squares and problem.observations.is_complete)


def _contracted(
    problem: Problem, probes: list[np.ndarray], mode: int
) -> Float[np.ndarray, "levels rank"]:
    """The data times the other modes' columns, read from the gradient of a model that is zero."""
    model = Model(0 * probe if n == mode else probe for n, probe in enumerate(probes))
    return np.asarray(expand(problem, model).gradient.factors[mode]) / -2


def _is_complex(slices: Float[np.ndarray, "2 n n"]) -> bool:
    """Whether an eigenvalue is further from the real line than rounding could have moved it."""
    (alpha, beta), left, right = eig(*slices, left=True, homogeneous_eigvals=True)  # type: ignore
    left, right = (vectors / np.linalg.norm(vectors, axis=0) for vectors in (left, right))
    # A change of e in the slices moves an eigenvalue by e / stiffness, in the chordal metric.
    stiffness = np.linalg.norm(np.einsum("ir,kij,jr->kr", left.conj(), slices, right), axis=0)
    off_line = stiffness * np.abs((alpha * beta.conj()).imag)
    return bool(np.any(off_line > CLEAR_OF_EXACT * EXACT * (abs(alpha) ** 2 + abs(beta) ** 2)))
