"""Where a result pickled by release 0.1.0 looks for its classes."""

from jaxfit.cp._present._result import Limit, Options, Result, Verdict

__all__ = ["Limit", "Options", "Result", "Verdict"]
