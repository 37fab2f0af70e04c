"""Solving Newton's equations by Cholesky factorisations, whose success is a proof.

The time that they take does not depend on the Hessian's conditioning, which is poor by nature.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Bool, Float

from jaxfit.cp._arrays import (
    Array,
    Flag,
    add_at,
    add_gram,
    cho_factor,
    cho_solve,
    cholesky,
    namespace,
    on_host,
)
from jaxfit.cp._problem._blocks import add_diagonal
from jaxfit.cp._solvers._newton._border import Kept, Moving, Square
from jaxfit.cp._solvers._newton._landscape import Local
from jaxfit.cp._solvers._newton._region import Face

Steps: TypeAlias = Float[Array, "batch rows rank"]


class Factorisation(NamedTuple):
    """`solve` gives steps along the face, and means something only if the matrix is `definite`."""

    solve: Callable[[Steps], Steps]
    definite: Flag


def factorise(local: Local, face: Face, added: Float[Array, "rows rank rank"]) -> Factorisation:
    """Of the Hessian plus the blocks `added`, on the directions that the face leaves free."""
    arrow, free, normals = local.arrow, local.region.free(face), local.region.normals(face)
    blocks, rows, rank = arrow.blocks + added, np.arange(len(arrow.kept)), free.shape[1]
    matrix = arrow.rest.reshape(rank, len(rows), rank, len(rows)).copy()
    matrix = add_at(matrix, np.s_[:, rows, :, rows], blocks[arrow.kept]).reshape(arrow.rest.shape)
    moving = _moving(arrow.split(free)[1])
    if not isinstance(moving, slice):
        matrix = matrix.take(moving, 0).take(moving, 1)
    if arrow.long.stop:
        return _eliminate(local, blocks, matrix, moving, free, normals)
    symmetries = arrow.split(local.symmetries)[1][:, moving]
    solve, definite = _on_face(local, add_gram(matrix, symmetries, 1), moving, free, normals)

    def solve_all(rhs: Steps) -> Steps:
        nothing, kept = arrow.split(rhs)
        return arrow.join(nothing, solve(kept))

    return Factorisation(solve_all, definite)


def restricted(blocks: Array, free: Bool[Array, "rows rank"]) -> Array:
    """Each row's block on its free entries, and the identity on the others."""
    return add_diagonal(blocks * (free[:, :, None] & free[:, None, :]), 1.0 * ~free)


def inverse_root(blocks: Float[Array, "*batch n n"]) -> tuple[Float[Array, "*batch n n"], Flag]:
    """W with WᵀW the inverse of each block, and whether all of them are positive definite."""
    xp, lower = namespace(blocks), cholesky(blocks)
    definite = xp.all(xp.isfinite(lower))
    identity = np.broadcast_to(np.eye(blocks.shape[-1]), blocks.shape)
    return xp.linalg.inv(xp.where(definite, lower, identity)), definite


def _moving(free: Bool[Array, " kept"]) -> Moving:
    """On the host, what does not move is left out, and the matrix is that much smaller."""
    return np.flatnonzero(free) if on_host(free) and not free.all() else slice(None)


def _eliminate(
    local: Local, blocks: Array, matrix: Square, moving: Moving, free: Array, normals: Steps
) -> Factorisation:
    """Take the Schur complement of the long mode.

    A symmetry, or an equation that involves that mode, would fill in its blocks. So each gets a
    multiplier, which is eliminated next: u uᵀ is [[0, u], [uᵀ, −1]], and an equation has 0 for −1.
    """
    arrow, xp = local.arrow, namespace(matrix)
    root, rows_definite = inverse_root(restricted(blocks[arrow.long], free[arrow.long]))
    root = root * free[arrow.long][:, None, :]

    def whiten(long: Array, by: Array = root) -> Array:
        return (by @ long.T.reshape(*root.shape[:2], len(long))).reshape(long.shape[::-1]).T

    def onto_kept(whitened: Array) -> Kept:
        return arrow.border.to_kept(whiten(whitened, root.mT))

    involved = xp.any(normals[:, arrow.long] != 0, axis=(1, 2), keepdims=True)
    ties_long, ties_kept = arrow.split(xp.concatenate([local.symmetries, normals * involved]))
    slack = xp.concatenate([xp.ones(len(local.symmetries)), 1.0 * ~involved.ravel()])
    ties = whiten(ties_long)
    tie_root, ties_definite = inverse_root(xp.diag(slack) + ties @ ties.T)
    pull = tie_root @ (ties_kept - onto_kept(ties))
    reduced = add_gram(arrow.border.eliminated_from(matrix, root, moving), pull[:, moving], 1)
    solve, definite = _on_face(local, reduced, moving, free, normals * ~involved)

    def solve_all(rhs: Steps) -> Steps:
        long, kept = arrow.split(rhs)
        long = whiten(long)
        strain = long @ ties.T @ tie_root.T
        kept = solve(kept - onto_kept(long) - strain @ pull)
        multipliers = (kept @ pull.T + strain) @ tie_root
        long = long - whiten(arrow.border.to_long(kept)) - multipliers @ ties
        return arrow.join(whiten(long, root.mT), kept)

    return Factorisation(solve_all, rows_definite & ties_definite & definite)


def _on_face(
    local: Local, matrix: Square, moving: Moving, free: Array, normals: Steps
) -> tuple[Callable[[Kept], Kept], Flag]:
    """Factorise the matrix along the face, made invertible by a plain stiffness across it."""
    xp = namespace(matrix)
    free, scale, normals = (local.arrow.split(a)[1] for a in (free, local.scale, normals))
    if on_host(free):
        scale, normals = scale[moving], normals[normals.any(axis=1)][:, moving]
    else:
        diagonal = np.diag_indices(len(matrix))
        matrix = add_at(matrix * (free[:, None] & free[None]), diagonal, 1.0 * ~free)
    if len(normals):
        images = normals @ (xp.tril(matrix) + xp.tril(matrix, -1).T)
        across = images @ normals.T + xp.diag(normals**2 @ scale)
        half = normals.T @ (across @ normals / 2 - images)
        matrix = matrix + half + half.T
    lower, definite = cho_factor(matrix)

    def solve(rhs: Kept) -> Kept:
        forces = (rhs * free[None])[:, moving]
        steps = cho_solve(lower, (forces - forces @ normals.T @ normals).T).T
        return add_at(np.zeros_like(rhs), np.s_[:, moving], steps) if on_host(free) else steps

    return solve, definite
