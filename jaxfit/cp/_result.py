"""Where a result pickled by release 0.1.0 looks for its classes."""

from jaxfit.cp._divergence._finding import Limit, Verdict
from jaxfit.cp._present._result import Result
from jaxfit.cp._search._options import Options

__all__ = ["Limit", "Options", "Result", "Verdict"]
