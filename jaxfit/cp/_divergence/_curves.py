"""Moving between a model's terms and the coordinates of `_chart`, in NumPy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from jaxtyping import Float
from numpy.polynomial import chebyshev, polynomial

from jaxfit.cp._arrays import Factor, nonzero
from jaxfit.cp._divergence._chart import Layout
from jaxfit.cp._divergence._roots import slopes, tightest_roots
from jaxfit.cp._problem._model import Model, spans
from jaxfit.cp._problem._terms import unit_columns


@dataclass(frozen=True)
class Curve:
    """A group of `terms`: `scale` times the divided difference of outer(p(t)) over `roots`.

    `coefficients` has a (levels, terms) matrix for each mode. The `carrier` mode takes up the
    group's scale and signs, and t is a coordinate in the `dial` mode; the rest is symmetry.
    In a `fixed` mode the curve is constant, and the terms have the columns given there.
    """

    terms: tuple[int, ...]
    coefficients: tuple[Float[np.ndarray, "levels terms"], ...]
    roots: Float[np.ndarray, " terms"]
    scale: float
    carrier: int
    dial: int
    fixed: Mapping[int, Float[np.ndarray, "levels terms"]]
    at_limit: bool = False

    @property
    def magnitude(self) -> float:
        """The norm of the rank-one term at t = 0, which each term is a large multiple of."""
        norm = self.scale * math.prod(float(np.linalg.norm(c[:, 0])) for c in self.coefficients)
        # A term's size counts its fixed loadings at missing levels too.
        present_shares = math.prod(np.abs(self._overlaps(n)) for n in self.fixed)
        return norm / (float(np.min(present_shares)) or 1)

    def _overlaps(self, n: int) -> Float[np.ndarray, " terms"]:
        """Each term's column in a fixed mode, along the curve's: ±1 unless levels are missing."""
        return self.coefficients[n][:, 0] @ self.fixed[n]

    def collapsed(self) -> "Curve":
        """The limit model: the same curve with every root held at zero."""
        return replace(self, roots=np.zeros_like(self.roots), at_limit=True)

    def opened(self, size: float) -> "Curve":
        """From the limit, the nearest finite terms of about this size."""
        k = len(self.terms)
        if k == 1:
            return self
        roots = tightest_roots(k) * (self.magnitude / size) ** (1 / (k - 1))
        return replace(self, roots=roots, at_limit=False)

    def raised(self, nonnegative: Sequence[int]) -> "Curve":
        """Shifted in these modes, by the least that leaves no term a negative entry.

        Clipping the terms one by one would undo their cancelling.
        """
        powers = polynomial.polyvander(self.roots, len(self.roots) - 1).T
        coefficients = [np.array(mode) for mode in self.coefficients]
        for n in nonnegative:
            lowest = (coefficients[n] @ powers).min(axis=1)
            coefficients[n][:, 0] -= np.minimum(lowest, 0)
        return replace(self, coefficients=tuple(coefficients))

    def clusters(self, gap: float) -> list[list[int]]:
        """Positions in `roots`, in runs that are no more than `gap` apart."""
        order = np.argsort(self.roots)
        breaks = np.flatnonzero(np.diff(self.roots[order]) > gap) + 1
        return [run.tolist() for run in np.split(order, breaks)]

    def separated(self, gap: float) -> "Curve":
        """With roots that have met moved apart again, just enough to give finite terms."""
        roots = self.roots.copy()
        for run in self.clusters(gap):
            if len(run) > 1:
                others = np.abs(np.delete(self.roots, run) - roots[run].mean())
                width = 0.1 * others.min(initial=10 ** (1 - 3 / len(run) - 0.5))
                roots[run] = roots[run].mean() + max(width, 0.1 * gap) * tightest_roots(len(run))
        return replace(self, roots=roots, at_limit=False)

    def columns(self) -> list[np.ndarray]:
        """The terms' columns in each mode. The roots must differ."""
        powers = polynomial.polyvander(self.roots, len(self.roots) - 1).T
        columns = [c @ powers for c in self.coefficients]
        columns[self.carrier] = columns[self.carrier] * self.scale / slopes(self.roots)
        for n, given in self.fixed.items():
            columns[self.carrier] /= nonzero(self._overlaps(n))[None]
            columns[n] = given
        return columns


def to_curves(
    model: Model,
    groups: Sequence[Sequence[int]],
    signed: Sequence[int],
    fixed: Mapping[int, Factor] | None = None,
) -> list[Curve]:
    """A curve for each group, then one for each other term.

    `signed` modes may be negative. `fixed` has the factors that are given. In those modes `model`
    may leave out the levels that are missing, and each group's columns in it must be parallel.
    """
    grouped = {r for group in groups for r in group}
    singles = [[r] for r in range(model.rank) if r not in grouped]
    units, sizes = unit_columns(model.factors), np.asarray(model.sizes)
    curves = []
    for terms in (*map(list, groups), *singles):
        own = [unit[:, terms] for unit in units]
        given = {n: unit_columns([factor[:, terms]])[0] for n, factor in (fixed or {}).items()}
        curves.append(_curve(tuple(terms), own, sizes[terms], signed, given))
    return curves


def to_model(curves: Sequence[Curve]) -> Model:
    order = np.argsort([r for curve in curves for r in curve.terms])
    return Model(
        np.hstack(mode)[:, order] for mode in zip(*(c.columns() for c in curves), strict=True)
    )


def near_limit(curves: Sequence[Curve], nonnegative: Sequence[int], growth: float) -> Model:
    """Finite terms of one size in every group: `growth` times the largest group's magnitude."""
    size = growth * max(curve.magnitude for curve in curves if len(curve.terms) > 1)
    return to_model([curve.opened(size).raised(nonnegative) for curve in curves])


def to_point(curves: Sequence[Curve]) -> Model:
    coefficients = map(np.hstack, zip(*(curve.coefficients for curve in curves), strict=True))
    return Model([*coefficients, np.concatenate([curve.roots for curve in curves])[None]])


def moved_to(curves: Sequence[Curve], point: Model) -> list[Curve]:
    """The same curves with the coefficients and roots of `point`."""
    *factors, roots = map(np.asarray, point.factors)
    return [
        replace(curve, coefficients=tuple(f[:, span] for f in factors), roots=roots[0, span])
        for curve, span in zip(curves, spans([len(c.terms) for c in curves]), strict=True)
    ]


def to_layout(curves: Sequence[Curve], spreads: Sequence[float] | None = None) -> Layout:
    """The arrays that describe `curves` to a `Chart`.

    For curves at their limit, `spreads` adds the first-order effect of parting the roots, whose
    half sum of squares is the spread: that many times the Taylor coefficient two orders up.
    """
    counts = [len(curve.terms) for curve in curves]
    rank, modes = sum(counts), len(curves[0].coefficients)
    node_counts = [modes * (k - 1) + 1 for k in counts]
    powers = np.zeros((rank, sum(node_counts)))
    weights = np.zeros((max(node_counts), *powers.shape))
    spreads = spreads or [0.0] * len(curves)
    for curve, own, nodes, spread in zip(
        curves, spans(counts), spans(node_counts), spreads, strict=True
    ):
        k, n = len(curve.terms), nodes.stop - nodes.start
        vandermonde, inverse = _interpolation(n)
        taylor = curve.scale * inverse
        if spread:
            taylor[k - 1] += spread * taylor[k + 1]
        powers[own, nodes] = vandermonde[:, :k].T
        weights[:n, own.stop - 1, nodes] = taylor
    return Layout(
        powers=powers,
        weights=weights,
        heads=np.concatenate([np.arange(k) == 0 for k in counts]),
        anchors=np.concatenate([_anchors(curve) for curve in curves], axis=-1),
        magnitudes=np.repeat([curve.magnitude for curve in curves], counts),
        free_roots=np.repeat([len(c.terms) > 1 and not c.at_limit for c in curves], counts),
    )


@cache
def _interpolation(count: int) -> tuple[np.ndarray, np.ndarray]:
    """From a polynomial's coefficients to its values at Chebyshev nodes, and back."""
    vandermonde = polynomial.polyvander(chebyshev.chebpts1(count), count - 1)
    return vandermonde, np.linalg.inv(vandermonde)


def _curve(
    terms: tuple[int, ...],
    units: list[np.ndarray],
    sizes: np.ndarray,
    signed: Sequence[int],
    given: Mapping[int, Float[np.ndarray, "levels terms"]],
) -> Curve:
    """The curve through terms with these unit columns and sizes."""
    modes = [n for n in range(len(units)) if n not in given]
    if len(terms) == 1:
        return Curve(terms, tuple(units), np.zeros(1), float(sizes[0]), signed[0], signed[0], given)
    # Scale each column onto the plane that touches the group's mean direction.
    means = unit_columns(u @ np.sign(u.T @ u[:, :1]) for u in units)
    heights = [(mean.T @ u)[0] for mean, u in zip(means, units, strict=True)]
    points = [u / height for u, height in zip(units, heights, strict=True)]
    scatter = [np.linalg.svd(p - p.mean(1, keepdims=True), full_matrices=False) for p in points]
    carrier = min(signed, key=lambda n: scatter[n].S[0])
    dial = max((n for n in modes if n != carrier), key=lambda n: scatter[n].S[0])
    roots = scatter[dial].S[0] * scatter[dial].Vh[0]
    points[carrier] = points[carrier] * sizes * math.prod(heights) * slopes(roots)
    interpolate = np.linalg.pinv(polynomial.polyvander(roots, len(terms) - 1).T, rtol=0)
    coefficients = [p @ interpolate for p in points]
    for n in given:
        coefficients[n] = means[n] * np.eye(1, len(terms))
    scale = float(np.linalg.norm(coefficients[carrier][:, 0]))
    coefficients[carrier] /= scale or 1
    return Curve(terms, tuple(coefficients), roots, scale, carrier, dial, given)


def _anchors(curve: Curve) -> Float[np.ndarray, "modes rows terms"]:
    """Directions in which the coefficients must not drift, which picks one of the equal curves."""
    k, lengths = len(curve.terms), [len(c) for c in curve.coefficients]
    anchors = np.zeros((len(lengths), sum(lengths) + 1, k))
    for n, (coefficients, rows) in enumerate(zip(curve.coefficients, spans(lengths), strict=True)):
        directions = np.linalg.qr(coefficients[:, :2]).Q
        if n != curve.carrier:  # Multiplying one mode by a polynomial, and dividing the carrier.
            anchors[n, rows] = directions[:, :1]
        if n == curve.dial and k > 1:  # Changing the variable t. Held roots stop its shift already.
            anchors[curve.carrier, rows, int(curve.at_limit) :] = directions[:, -1:]
    return anchors
