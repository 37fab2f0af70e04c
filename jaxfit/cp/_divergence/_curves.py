"""Moving between a model's terms and the coordinates of `_chart`, in NumPy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from jaxtyping import Float
from numpy.polynomial import chebyshev, polynomial

from jaxfit.cp._arrays import Factor, nonzero
from jaxfit.cp._divergence._chart import Layout, Nodes
from jaxfit.cp._divergence._roles import Roles, lone_roles, roles_of
from jaxfit.cp._divergence._roots import slopes, tightest_roots
from jaxfit.cp._problem._model import Model, spans
from jaxfit.cp._problem._terms import unit_columns
from jaxfit.cp._problem._views import Views


@dataclass(frozen=True)
class Curve:
    """A group of `terms`: `scale` times the divided difference of outer(p(t)) over `roots`.

    `coefficients` has a (levels, terms) matrix for each mode. The `roles` say which modes take
    up the group's scale and signs, and in which t is a coordinate; the rest is symmetry. In a mode
    that is off the curve, the matrix is the terms' own columns. In a `fixed` mode the curve is
    constant, and the terms have the columns given there.
    """

    terms: tuple[int, ...]
    coefficients: tuple[Float[np.ndarray, "levels terms"], ...]
    roots: Float[np.ndarray, " terms"]
    scale: float
    roles: Roles
    fixed: Mapping[int, Float[np.ndarray, "levels terms"]]
    at_limit: bool = False

    @property
    def magnitude(self) -> float:
        """The norm of the rank-one term at t = 0, which each term is a large multiple of."""
        norm = self.scale * self.over_views([np.linalg.norm(c[:, 0]) for c in self.coefficients])
        # A term's size counts its fixed loadings at missing levels too.
        present_shares = math.prod(np.abs(self._overlaps(n)) for n in self.fixed)
        return norm / (float(np.min(present_shares)) or 1)

    def over_views(self, lengths: Sequence[float | np.floating]) -> float:
        """The norm of a term whose columns have these lengths, in the views that cancel."""
        return math.hypot(*(math.prod(lengths[n] for n in read) for read in self.roles.cancelling))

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
        for n in self.roles.curved.intersection(nonnegative):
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
        curved = self.roles.curved
        columns = [c @ powers if n in curved else c for n, c in enumerate(self.coefficients)]
        for n in self.roles.scaled:
            columns[n] = columns[n] * self.scale
        for n in self.roles.signs:
            columns[n] = columns[n] / slopes(self.roots)
        for n, given in self.fixed.items():
            columns[self.roles.carriers[0]] /= nonzero(self._overlaps(n))[None]
            columns[n] = given
        return columns


def to_curves(
    model: Model,
    groups: Sequence[Sequence[int]],
    signed: Sequence[int],
    fixed: Mapping[int, Factor] | None = None,
    views: Views | None = None,
) -> list[Curve]:
    """A curve for each group, then one for each other term.

    `signed` modes may be negative. `fixed` has the factors that are given. In those modes `model`
    may leave out the levels that are missing, and each group's columns in it must be parallel.
    A group whose signs no mode can take is left as single terms.
    """
    grouped = {r for group in groups for r in group}
    singles = [[r] for r in range(model.rank) if r not in grouped]
    views = views or Views.whole(len(model.shape))

    def through(terms: list[int]) -> list[Curve]:
        own = Model(factor[:, terms] for factor in model.factors)
        given = {n: unit_columns([factor[:, terms]])[0] for n, factor in (fixed or {}).items()}
        if len(terms) == 1:
            units, size = tuple(views.unit_factors(own)), float(views.sizes(own)[0])
            return [Curve(tuple(terms), units, np.zeros(1), size, lone_roles(views, signed), given)]
        curve = _curve(tuple(terms), own, views, signed, given)
        return [curve] if curve else [lone for r in terms for lone in through([r])]

    return [curve for terms in (*map(list, groups), *singles) for curve in through(terms)]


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


def to_nodes(curves: Sequence[Curve], spreads: Sequence[float] | None = None) -> Nodes:
    """The arrays that turn the point of these `curves` into a CP model.

    For curves at their limit, `spreads` adds the first-order effect of parting the roots, whose
    half sum of squares is the spread: that many times the Taylor coefficient two orders up.
    """
    counts = [len(curve.terms) for curve in curves]
    rank, modes = sum(counts), len(curves[0].coefficients)
    node_counts = [_node_counts(curve) for curve in curves]
    powers = np.zeros((modes, rank, sum(map(sum, node_counts))))
    weights = np.zeros((max(map(max, node_counts)), *powers.shape[1:]))
    at_roots = np.zeros_like(weights)
    nodes = iter(spans([count for own in node_counts for count in own]))
    spreads = spreads or [0.0] * len(curves)
    for curve, own, (n, *each), spread in zip(
        curves, spans(counts), node_counts, spreads, strict=True
    ):
        k, curved, main = len(curve.terms), sorted(curve.roles.curved), next(nodes)
        vandermonde, inverse = _interpolation(n)
        taylor = curve.scale * inverse
        if spread:
            taylor[k - 1] += spread * taylor[k + 1]
        powers[curved, own, main] = vandermonde[:, :k].T
        weights[:n, own.stop - 1, main] = taylor
        # In the views that stay finite, each term is a polynomial at its own root. A view has no
        # part in the nodes at which its carrier is zero.
        shared = sorted(set(curved) - set(curve.roles.scaled))
        others = sorted(set(range(modes)) - set(curved))
        for term, count in enumerate(each, start=own.start):
            extra, (vandermonde, inverse) = next(nodes), _interpolation(count)
            powers[shared, own, extra] = vandermonde[:, :k].T
            powers[others, term, extra] = 1
            at_roots[:count, term, extra] = inverse
    heads = np.concatenate([np.arange(k) == 0 for k in counts])
    return Nodes(powers, weights, at_roots, heads)


def to_layout(curves: Sequence[Curve], spreads: Sequence[float] | None = None) -> Layout:
    """The arrays that describe `curves` to a `Chart`. The `spreads` are as for `to_nodes`."""
    nodes, counts = to_nodes(curves, spreads), [len(curve.terms) for curve in curves]
    is_curved = [[n in curve.roles.curved for curve in curves] for n in range(len(nodes.powers))]
    return Layout(
        **vars(nodes),
        loadings=nodes.heads | ~np.repeat(is_curved, counts, axis=1),
        anchors=_side_by_side([_anchors(curve) for curve in curves]),
        magnitudes=np.repeat([curve.magnitude for curve in curves], counts),
        free_roots=np.repeat([len(c.terms) > 1 and not c.at_limit for c in curves], counts),
    )


def _node_counts(curve: Curve) -> list[int]:
    """Enough to interpolate the views that cancel, and then each term of the others."""
    degree, roles = len(curve.terms) - 1, curve.roles
    order = max(3, *map(len, roles.cancelling))  # A matrix too needs the two further orders.
    shared = max((len(roles.curved.intersection(read)) for read in roles.finite), default=0)
    return [order * degree + 1] + [shared * degree + 1] * (len(curve.terms) if shared else 0)


@cache
def _interpolation(count: int) -> tuple[np.ndarray, np.ndarray]:
    """From a polynomial's coefficients to its values at Chebyshev nodes, and back."""
    vandermonde = polynomial.polyvander(chebyshev.chebpts1(count), count - 1)
    return vandermonde, np.linalg.inv(vandermonde)


def _curve(
    terms: tuple[int, ...],
    group: Model,
    views: Views,
    signed: Sequence[int],
    given: Mapping[int, Float[np.ndarray, "levels terms"]],
) -> Curve | None:
    """The curve through these terms."""
    units = unit_columns(group.factors)
    # Scale each column onto the plane that touches the group's mean direction.
    means = unit_columns(u @ np.sign(u.T @ u[:, :1]) for u in units)
    heights = [nonzero((mean.T @ u)[0]) for mean, u in zip(means, units, strict=True)]
    points = [u / height for u, height in zip(units, heights, strict=True)]
    scatter = [np.linalg.svd(p - p.mean(1, keepdims=True), full_matrices=False) for p in points]
    movable = [n for n in range(len(units)) if n not in given]
    roles = roles_of(views, group, np.array([own.S[0] for own in scatter]), signed, movable)
    if roles is None:
        return None
    roots = scatter[roles.dial].S[0] * scatter[roles.dial].Vh[0]
    if views.are_several and slopes(roots)[0] < 0:  # Then a non-negative carrier stays so.
        roots = -roots
    for n in set(range(len(units))) - roles.curved:
        points[n], heights[n] = units[n], np.ones(len(terms))
    for read, carrier, sizes in zip(
        views.reads, roles.carriers, views.part_sizes(group), strict=True
    ):
        points[carrier] = points[carrier] * sizes * math.prod(heights[n] for n in read)
    for n in roles.scaled:
        points[n] = points[n] * slopes(roots)
    interpolate = np.linalg.pinv(polynomial.polyvander(roots, len(terms) - 1).T, rtol=0)
    coefficients = [p @ interpolate if n in roles.curved else p for n, p in enumerate(points)]
    for n in given:
        coefficients[n] = means[n] * np.eye(1, len(terms))
    scale = math.hypot(*(np.linalg.norm(coefficients[n][:, 0]) for n in roles.scaled))
    for n in roles.scaled:
        coefficients[n] /= scale or 1
    return Curve(terms, tuple(coefficients), roots, scale, roles, given)


def _anchors(curve: Curve) -> Float[np.ndarray, "anchors rows terms"]:
    """Directions in which the coefficients must not drift, which picks one of the equal curves."""
    k, roles, anchors = len(curve.terms), curve.roles, []
    lengths = [len(c) for c in curve.coefficients]

    def add(n: int, directions: np.ndarray, first: int = 0) -> None:
        anchors.append(np.zeros((sum(lengths) + 1, k)))
        anchors[-1][spans(lengths)[n], first:] = directions

    # Once the roots have met, a finite view with two modes off the curve holds only a matrix.
    pairs = (set(read) - roles.curved for read in roles.finite if curve.at_limit)
    mixing = set().union(*(modes for modes in pairs if len(modes) == 2))
    for n, coefficients in enumerate(curve.coefficients):
        if n in roles.carriers:
            continue
        if n in mixing:
            for axis in np.linalg.qr(coefficients).Q.T:
                add(n, axis[:, None])
        elif n not in roles.curved:
            add(n, unit_columns([coefficients])[0])
        else:  # Multiplying one mode by a polynomial, and dividing the carriers.
            add(n, unit_columns([coefficients[:, :1]])[0])
            if n == roles.dial and k > 1:  # Changing t. Held roots stop its shift already.
                add(n, np.linalg.qr(coefficients[:, :2]).Q[:, -1:], int(curve.at_limit))
    return np.array(anchors)


def _side_by_side(anchors: Sequence[np.ndarray]) -> Float[np.ndarray, "anchors rows rank"]:
    columns = spans([own.shape[-1] for own in anchors])
    joined = np.zeros((max(map(len, anchors)), anchors[0].shape[1], columns[-1].stop))
    for own, span in zip(anchors, columns, strict=True):
        joined[: len(own), :, span] = own
    return joined
