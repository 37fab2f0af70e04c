"""What PARAFAC2's Pₖ gain by moving, as a map on changes of the inner tensor.

It stands in for `_hessian`'s arrays where the columns are many, or the slices have gaps.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Blocks, Stacked, nonzero
from jaxfit.cp._families.parafac2._polar import reciprocal
from jaxfit.cp._problem._hessian import Hessian
from jaxfit.cp._problem._model import Model, unstack

Inner: TypeAlias = Float[np.ndarray, "slices inner columns"]
Entries: TypeAlias = Float[np.ndarray, "slices rows columns"]
# Half of what the gradient in the inner tensor changes by less than it would with the Pₖ held.
Gain: TypeAlias = Callable[[Inner], Inner]

_JITTER = 1e-14  # So that a blank slice, which gains nothing, can be solved with the rest.


class LessGain(Hessian):
    """The `held` Hessian, less the gain. The blocks are fit only to precondition with."""

    explicit = False

    def __init__(self, held: Hessian, model: Model, gain: Gain) -> None:
        self.held, self.model, self.gain, self.shape = held, model, gain, held.shape

    @property
    def blocks(self) -> list[Blocks]:
        return self.held.blocks

    def product(self, step: Stacked) -> Stacked:
        (scores, f, loadings), moves = self.model.factors, unstack(step, self.shape).factors
        left, moved = f * scores[:, None], f * moves[0][:, None] + moves[1] * scores[:, None]
        image = 2 * self.gain(moved @ loadings.T + left @ moves[2].T)
        on_loadings = image @ loadings
        of_columns = np.tensordot(image, left, ((0, 1), (0, 1)))
        gained = [np.sum(on_loadings * f, 1), np.sum(on_loadings * scores[:, None], 0), of_columns]
        return self.held.product(step) - np.concatenate(gained)


def twists(
    values: np.ndarray, v: np.ndarray, along: np.ndarray
) -> Float[np.ndarray, "slices planes inner columns"]:
    """Turning in each plane of two singular vectors gains the square of ⟨twist, dM⟩."""
    i, j = np.triu_indices(values.shape[1], 1)
    axes, weights = v.mT[..., None], np.sqrt(reciprocal(values[:, i] + values[:, j]))
    turns = axes[:, j] * along[:, i, None] - axes[:, i] * along[:, j, None]
    return turns * weights[:, :, None, None]


def complete_gain(outside: Entries, values: np.ndarray, v: np.ndarray, along: np.ndarray) -> Gain:
    of_rows = v * reciprocal(values)[:, None] @ v.mT
    turns = twists(values, v, along).reshape(len(v), -1, v.shape[1] * along.shape[2])

    def gain(change: Inner) -> Inner:
        turned = turns.mT @ (turns @ change.reshape(len(change), -1, 1))
        return of_rows @ (outside @ change.mT).mT @ outside + turned.reshape(change.shape)

    return gain


def gain_with_gaps(x: Entries, observed: Entries, p: np.ndarray, m: Inner) -> Gain:
    """By differentiating (Gᵢ + Λ) pᵢ = hᵢ and PᵀP = I, the conditions that `_gaps` solves."""
    (count, rows, inner), residual = p.shape, observed * (x - p @ m)
    pairs = (m[:, :, None] * m[:, None]).reshape(count, inner**2, -1)
    grams = (observed @ pairs.mT).reshape(count, rows, inner, inner)
    idle = np.eye(inner) - p.mT @ p  # Where M has no rank, since a term is absent.
    multiplier = p.mT @ residual @ m.mT
    inverses = _inverse(grams + (multiplier + idle)[:, None])
    spread = (p[..., None] * p[:, :, None]).reshape(count, rows, -1)
    half = (inverses.reshape(count, rows, -1).mT @ spread).reshape(count, *[inner] * 4)
    dual = half.transpose(0, 1, 3, 2, 4) + half.transpose(0, 3, 1, 4, 2)
    dual += np.einsum("kac,kbd->kabcd", idle, idle)
    dual_inverse = _inverse(dual.reshape(count, inner**2, -1))
    # A change of M into the idle directions is a rotation, and bends only as the gradient turns.
    back = _inverse(m @ m.mT + idle) @ m
    bend = multiplier @ back

    def solved(rhs: np.ndarray) -> np.ndarray:
        return np.einsum("knab,knb->kna", inverses, rhs)

    def gain(whole_change: Inner) -> Inner:
        turned = idle @ whole_change
        return gain_in_range(whole_change - turned) + turned + turned @ back.mT @ bend

    def gain_in_range(change: Inner) -> Inner:
        held = observed * (p @ change)
        free = solved(residual @ change.mT - held @ m.mT)
        strain = p.mT @ free
        relief = dual_inverse @ (strain + strain.mT).reshape(count, -1, 1)
        moved = free - solved(p @ relief.reshape(strain.shape))
        return change + moved.mT @ residual - p.mT @ (held + observed * (moved @ m))

    return gain


def _inverse(matrices: np.ndarray) -> np.ndarray:
    size = np.abs(matrices).max(axis=(-2, -1), keepdims=True)
    return np.linalg.inv(matrices + nonzero(_JITTER * size) * np.eye(matrices.shape[-1]))
