"""What a constraint on one mode must say about itself. The base class leaves the mode free."""

import enum
import math

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Array, Factor, namespace


class Update(enum.IntEnum):
    """The ways in which ALS can minimise over one mode."""

    SOLVE = 0
    BY_COLUMNS = 1
    PROCRUSTES = 2
    KEEP = 3


class Kind:
    """No constraint.

    Attributes:
        floor: The least that an entry may be.
        movable: Whether the factor may change at all.
        curved: Whether it ties entries together by equations, which the three methods from
            `tangent` on then describe.
        update: How ALS minimises over the mode.
        charted: Whether the chart of diverging terms respects it.
    """

    floor = -math.inf
    movable = True
    curved = False
    update = Update.SOLVE
    charted = True

    def project(self, factor: Factor) -> Factor:
        """A nearby factor that satisfies the constraint."""
        return factor

    def tangent(self, factor: Factor, step: Factor) -> Factor:
        """The part of `step` that keeps the equations, to first order."""
        return step

    def normals(self, factor: Factor) -> Float[Array, "equations levels rank"]:
        """The directions that `tangent` removes: orthonormal, or else zero."""
        return namespace(factor).zeros((0, *factor.shape))

    def bend(self, factor: Factor, gradient: Factor) -> Float[Array, "rank rank"]:
        """What the equations' multipliers add to each row's block of the Lagrangian's Hessian."""
        return namespace(factor).zeros(factor.shape[1:] * 2)

    def known_cosines(self, units: Factor) -> Float[np.ndarray, "rank rank"] | None:
        """The cosines between the unit columns, if the constraint settles them."""
        return None

    def is_acute(self, units: Factor) -> bool:
        """Whether no two columns can ever have a negative cosine."""
        known = self.known_cosines(units)
        return known is not None and bool((known >= 0).all())
