"""A factor that is known."""

import numpy as np

from jaxfit.cp._arrays import Factor
from jaxfit.cp._problem._constraints._kind import Kind, Update


class Fixed(Kind):
    movable = False
    update = Update.KEEP

    def known_cosines(self, units: Factor) -> np.ndarray:
        return units.T @ units
