"""From the best solution found to the result."""

from jaxfit.cp._divergence._finding import Finding, Verdict, error_of
from jaxfit.cp._present._assemble import Fixed, assemble
from jaxfit.cp._present._cut_short import cut_short
from jaxfit.cp._present._result import Result
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._search import Search


def concluded(found: Search, shown: Finding, data: Data, options: Options, given: Fixed) -> Result:
    """The verdict is that of `found.best`, and the model is that of `shown`."""
    problem = data.problem(options)
    value = shown.value
    # An undecided value can be that of a limit which the model only stands near.
    if options.ridge or found.best.verdict == Verdict.UNDECIDED:
        value = problem.unpenalised().value(shown.model)
    result = assemble(data, options, given, found, shown, max(error_of(float(value)), 0.0))
    return cut_short(result) if problem.is_late else result
