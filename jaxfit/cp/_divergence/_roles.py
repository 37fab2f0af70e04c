"""What each mode does in the curve of one group of terms.

In coupled views a group may cancel in some and stay finite in the others. Only the modes of the
first kind then lie on the curve. In any other mode each term keeps a column of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._views import Views

# Terms cancel in a view if their sum keeps less than this share of their squares there. It only
# picks the coordinates, which describe finite terms exactly either way.
_KEPT = 0.5


@dataclass(frozen=True)
class Roles:
    """The parts that the modes play.

    Attributes:
        cancels: For each view, whether the terms cancel there.
        carriers: For each view, the mode that takes up the group's scale.
        signs: The modes that take the terms' alternating signs: one in each view that cancels.
        dial: The mode in which t is a coordinate.
    """

    views: Views
    cancels: tuple[bool, ...]
    carriers: tuple[int, ...]
    signs: tuple[int, ...]
    dial: int

    @property
    def cancelling(self) -> list[tuple[int, ...]]:
        """The modes of each view in which the terms cancel."""
        return [
            read for read, cancels in zip(self.views.reads, self.cancels, strict=True) if cancels
        ]

    @property
    def finite(self) -> list[tuple[int, ...]]:
        """Those of each other view."""
        return [read for read in self.views.reads if read not in self.cancelling]

    @property
    def curved(self) -> set[int]:
        return set().union(*self.cancelling)

    @property
    def scaled(self) -> list[int]:
        """The carriers of the views that cancel."""
        return [n for n in self.carriers if n in self.curved]


def roles_of(
    views: Views,
    group: Model,
    scatters: Float[np.ndarray, " modes"],
    signed: Sequence[int],
    movable: Sequence[int],
) -> Roles | None:
    """For columns that scatter so far about their means. None if no mode can take the signs."""
    if views.are_several:
        cancels, carriers = _cancels(views, group, signed), views.carriers(signed)
    else:
        cancels, carriers = (True,), (min(signed, key=lambda n: scatters[n]),)
    roles = Roles(views, cancels, carriers, (), 0)
    signs = tuple(roles.scaled) if set(roles.scaled) <= set(signed) else (0,)
    dial = max((n for n in movable if n in roles.curved - set(carriers)), key=lambda n: scatters[n])
    return Roles(views, cancels, carriers, signs, dial) if set(signs) <= set(signed) else None


def lone_roles(views: Views, signed: Sequence[int]) -> Roles:
    """For a group of one term."""
    carriers = views.carriers() if views.are_several else (signed[0],)
    return Roles(views, (True,) * len(carriers), carriers, carriers, carriers[0])


def _cancels(views: Views, group: Model, signed: Sequence[int]) -> tuple[bool, ...]:
    products = views.products([factor.T @ factor for factor in group.factors])
    squares = np.trace(products, axis1=1, axis2=2)
    cancels = products.sum(axis=(1, 2)) < _KEPT * squares
    cancels[np.argmax(squares)] = True
    # A view with one mode off the curve is linear in it, and the curve holds its finite terms too.
    curved = views.incidence[cancels].any(axis=0)
    cancels |= (views.incidence & ~curved).sum(axis=1) == 1
    # A non-negative mode on the curve has its bounds there only if every view goes by the curve.
    is_free = set(np.flatnonzero(views.incidence[cancels].any(axis=0))) <= set(signed)
    return tuple((cancels | (not is_free)).tolist())
