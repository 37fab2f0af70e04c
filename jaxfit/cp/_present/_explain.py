"""The reason for a verdict and the notices beside it, in words."""

from collections.abc import Iterator

import numpy as np

from jaxfit.cp._divergence._finding import Finding, Limit, Verdict
from jaxfit.cp._divergence._scope import Proof
from jaxfit.cp._present._limit_words import LIMIT_WORDS
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._weak_terms import within_noise
from jaxfit.cp._problem._model import Model
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._options import Options
from jaxfit.cp._solvers._driver import Status

_NEGLIGIBLE = 1e-6
_MOST_OF_THE_FIT = 0.95
# The words by which the next step knows these notices.
SPARE_TERMS = "enough to fit these data"
WITHIN_NOISE = "Noise alone could explain"
NOT_UNIQUE = "Other loadings may fit equally well"
BOUND_HOLDS = "The bound, not the data, sets the size"
_NOT_IT = "That does not prove that this solution is it."
PROOFS = {
    Proof.EXACT_FIT: "Nothing can fit better.",
    Proof.NO_DIVERGENCE: (
        "A best fit exists, since no term can grow for ever under these options at this rank. "
        + _NOT_IT
    ),
    Proof.MATRIX: "A best fit exists, since the data vary in only two modes, as a matrix does.",
    Proof.SEPARATED_PENCIL: (
        "A best fit exists: the terms stand so far above the error that they stay distinct in "
        "every better model (the pencil certificate). " + _NOT_IT
    ),
    Proof.COMPLEX_PENCIL: (
        "No other solution is a best fit either: the data's two square slices form a pencil with "
        "complex eigenvalues."
    ),
}


def reason(finding: Finding, model: Model, limit: Limit | None, data: Data) -> str:
    """`model` and `limit` have the terms in the order that the user sees."""
    if limit is not None:
        return LIMIT_WORDS[limit.kind].reason(limit, data)
    if finding.verdict == Verdict.UNDECIDED:
        return _doubt(finding, model, data)
    if finding.is_exact:
        return "The model fits the data exactly, with terms of finite size."
    if finding.status == Status.FLAT:
        return "The gradient vanishes at finite sizes, and no small change makes the fit better."
    return "The gradient vanishes at finite sizes, and every small change makes the fit worse."


def notices(
    finding: Finding, model: Model, error: float, data: Data, options: Options
) -> Iterator[str]:
    """The `model` is in the solvers' coordinates."""
    yield from data.notices
    yield from thin_slices(data, options)
    yield from _shrunk_by_the_grid(finding, error, data)
    problem, sizes = data.problem(options), data.views.sizes(data.at_levels(model))
    used = int(np.sum(sizes > max(10 * error, 1e-10)))
    if 0 < used < options.rank and error < _NEGLIGIBLE:
        enough = "One term is" if used == 1 else f"{used} terms are"
        yield f"{enough} {SPARE_TERMS}: rank {options.rank} is above their rank."
    elif dead := np.flatnonzero(sizes == 0).tolist():
        cause = "the ridge" if options.ridge else "the constraints"
        yield f"Dead, with weight zero under {cause}: {listed('term', dead)}."
    elif weak := within_noise(problem, model, min(error, finding.error), data, options):
        yield f"{WITHIN_NOISE} {listed('term', weak)}: the rank may be too high."
    if finding.verdict == Verdict.OPTIMUM and finding.status != Status.CONVERGED:
        yield f"{NOT_UNIQUE}, so these are not shown to be unique."
    if options.bound and (held := np.flatnonzero(sizes > options.bound * (1 - 1e-8)).tolist()):
        yield f"{BOUND_HOLDS} of {listed('term', held)}."


def _shrunk_by_the_grid(finding: Finding, error: float, data: Data) -> Iterator[str]:
    """Where subjects have days of their own, any term that fits them is large on the grid."""
    if not (data.bases and data.has_gaps and finding.limit):
        return
    explained, at_limit = 1 - error**2, 1 - finding.limit.distance**2
    if explained < _MOST_OF_THE_FIT * at_limit:
        yield (
            f"The model returned explains {explained:.1%}, where the limit explains "
            f"{at_limit:.1%}. Sizes count the whole grid, of which {data.observed_share:.2%} is "
            f"observed, so a term as large as the data has size {data.observed_share**-0.5:.3g}. "
            "A bound of a few times that gives a model nearer the limit."
        )


def thin_slices(data: Data, options: Options) -> Iterator[str]:
    for n, (mode, counts) in enumerate(zip(data.modes, data.counts, strict=True)):
        if n in data.bases:  # Its levels have no loadings of their own to determine.
            continue
        if empty := [mode.label(int(i)) for i in np.flatnonzero(counts == 0)]:
            yield (
                f"Wholly missing in {mode.name}: {listed('slice', empty)}. "
                "The rest is fitted, and the loadings there are zero."
            )
        thin = [mode.label(int(i)) for i in np.flatnonzero((counts > 0) & (counts < options.rank))]
        if thin and data.has_gaps:
            way_out = "The ridge sets them." if options.ridge else "Remove them, or add a ridge."
            yield (
                f"Fewer entries than terms are observed in {listed('slice', thin)} of {mode.name}, "
                f"so the loadings there are not determined. {way_out}"
            )


def _doubt(finding: Finding, model: Model, data: Data) -> str:
    sizes, independence = data.views.sizes(model), data.views.independence(model)
    largest = float(np.max(sizes))
    if not data.loss.coercive and largest > 5 and independence >= 0.01:
        columns = [factor[:, np.argmax(sizes)] ** 2 for factor in model.factors]
        n = int(np.argmax([column.max() / column.sum() for column in columns]))
        mode = data.modes[n]
        return (
            f"A term has grown to size {largest:.3g}, most of all in level "
            f"{mode.label(int(np.argmax(columns[n])))} of {mode.name}. Entries may be running off "
            "to infinity (separation), but neither that nor a minimum could be shown."
        )
    if independence < 0.01:
        vector = np.linalg.eigh(data.views.congruence(model, model) + np.diag(sizes == 0))
        weight = np.abs(vector.eigenvectors[:, 0])
        terms = np.flatnonzero(weight > 0.2 * weight.max()).tolist()
        return (
            f"{listed('Term', terms)} nearly cancel (the largest term has size {largest:.3g}), but "
            "neither a finite minimum nor a limit could be shown."
        )
    if data.has_gaps and largest > 5:
        return (
            f"A term has grown to size {largest:.3g}, mostly where the data are missing, and no "
            "minimum could be shown."
        )
    if finding.status == Status.OUT_OF_STEPS:
        return "The error was still falling when the steps ran out."
    return (
        "The error has stopped falling, but some change in the loadings leaves it as it is, so the "
        "data do not determine them."
    )
