"""Signs that the model was fitted to another problem, so that it may move for that reason alone."""

from collections.abc import Iterator

import numpy as np

from jaxfit._labelled._given import GivenModel
from jaxfit.cp._analysis._check._given import LinedUp, left_out
from jaxfit.cp._families._study import Study
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._terms import unit_columns

# In a column of length 1: what is left of a zero after multiplicative updates or a text file.
_ZERO = 1e-5


def doubts(lined: LinedUp, continued: Result, lacks_scaling: bool) -> Iterator[str]:
    """Each is a sentence, with its remedy if there is one."""
    given, study = lined.given, lined.study
    if given.unsupported:
        yield (
            "The model was fitted under constraints that are not imposed here "
            f"({'; '.join(given.unsupported)})."
        )
    if any(lined.unmeasured):
        lacking = left_out(study.modes, lined.unmeasured)
        yield f"The model was also fitted to {lacking}, which these data lack."
    if lacks_scaling:
        name = study.modes[continued.options.samples or 0].name
        yield (
            "The model was fitted to normalised samples, and these do not look normalised. "
            f"Scale them (--scale {name!r})."
        )
    yield from _constraints_in_doubt(study, given, continued)


def _constraints_in_doubt(study: Study, given: GivenModel, continued: Result) -> Iterator[str]:
    options, live = continued.options, given.weights > 0
    broken, at_zero = [], []
    for n, factor in enumerate(unit_columns(given.factors)):
        if n in (*study.rotating, *options.fixed):
            continue
        name, columns = study.modes[n].name, factor[study.observed_levels()[n]][:, live]
        is_signed, cosines = columns.min() < -_ZERO, np.triu(columns.T @ columns, 1)
        is_orthogonal = np.abs(cosines).max() < _ZERO
        if (is_signed and n in options.nonnegative) or (
            n == options.orthogonal and not is_orthogonal
        ):
            broken.append(name)
        if "nonnegative" in given.constraints:  # The file has said what was imposed.
            continue
        has_zeros = not is_signed and columns.min() < _ZERO
        if has_zeros and n not in options.nonnegative and continued.factors[n].min() < -_ZERO:
            at_zero.append(name)
        if is_orthogonal and is_signed and live.sum() > 1 and options.orthogonal is None:
            yield (
                f"Its loadings in {name} are orthogonal. If that was imposed, say so "
                f"(--orthogonal {name!r})."
            )
    if broken:
        yield (
            f"Its loadings in {' and '.join(broken)} break the constraints that were asked for, so "
            "it was not fitted under them."
        )
    if at_zero:
        yield (
            f"Its loadings in {' and '.join(at_zero)} stop at zero. If non-negativity was imposed, "
            "say so (--nonnegative)."
        )
