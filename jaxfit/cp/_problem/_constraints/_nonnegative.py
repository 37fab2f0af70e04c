"""A factor with no negative entry."""

from jaxfit.cp._arrays import Factor, namespace
from jaxfit.cp._problem._constraints._kind import Kind, Update


class NonNegative(Kind):
    floor = 0.0
    update = Update.BY_COLUMNS

    def project(self, factor: Factor) -> Factor:
        return namespace(factor).maximum(factor, 0)

    def is_acute(self, units: Factor) -> bool:
        return True
