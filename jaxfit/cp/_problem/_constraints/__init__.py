"""The constraints on a model: one kind for each mode, and a bound on the size of its terms."""

from jaxfit.cp._problem._constraints._asked import Constraints, check_modes
from jaxfit.cp._problem._constraints._feasible import FeasibleSet
from jaxfit.cp._problem._constraints._kind import Kind, Update

__all__ = ["Constraints", "FeasibleSet", "Kind", "Update", "check_modes"]
