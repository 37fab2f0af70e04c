"""What `parafac2` returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from typing import ClassVar

import numpy as np
from jaxtyping import Float

from jaxfit._labelled._tensor import Mode
from jaxfit.cp._divergence._finding import Block, Finding, Verdict, blocks_of
from jaxfit.cp._families.parafac2._data import RaggedData
from jaxfit.cp._families.parafac2._gauge import SLICES, alignment, standard_form
from jaxfit.cp._families.parafac2._hessian import smooth_slices
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import peak_signs, unit_columns

_NEGLIGIBLE = 1e-8  # Of a term's largest score.


@dataclass(frozen=True, eq=False)
class Parafac2Result(Result):
    """A PARAFAC2 model and the verdict on it.

    The `factors` are the slices' scores C, a square matrix F and the columns' loadings A, all with
    unit columns. Slice k is modelled as `profiles[k]` @ diag(`weights` * C[k]) @ A.T.

    Attributes:
        projections: Each slice's Pₖ, with orthonormal columns, and zeros in a wholly missing row.
    """

    projections: tuple[Float[np.ndarray, "rows rank"], ...] = field(default=(), repr=False)

    _model: ClassVar[str] = "parafac2"

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of slices, the most rows that one has, and the number of columns."""
        return len(self.projections), max(map(len, self.projections)), len(self.factors[-1])

    @property
    def profiles(self) -> list[Float[np.ndarray, "rows rank"]]:
        """Each slice's own loadings on its rows, Pₖ F. Their columns have length 1."""
        return [projection @ self.factors[1] for projection in self.projections]

    def reconstruct(self) -> list[np.ndarray]:  # type: ignore
        """The model of each slice, in the units of the data."""
        scores, _, loadings = self.factors
        pairs = zip(self.profiles, scores * self.weights, strict=True)
        return [profile * amounts @ loadings.T for profile, amounts in pairs]

    def predict(self) -> list[np.ndarray]:  # type: ignore
        return self.reconstruct()

    def _inner(self) -> Result:
        slices, rows, columns = self.modes
        own = {each.name: getattr(self, each.name) for each in fields(Result)}
        return replace(Result(**own), modes=(slices, Mode(f"{rows.name} (F)"), columns))


def as_parafac2(inner: Result, data: RaggedData, problem: Problem, best: Finding) -> Parafac2Result:
    """From the `inner` CP result in the solvers' columns. The verdict is that on `best`."""
    scores, f, loadings = inner.factors
    model = standard_form(Model([scores * inner.sizes, f, data.widened(loadings)]))
    live = inner.sizes > 0
    factors = (np.where(live, unit_columns(model.factors)[SLICES], scores), *model.factors[1:])
    changes = {"factors": factors, "projections": data.projections(problem, model)}
    changes["notices"] = (*inner.notices, *_mixed_signs(model.factors[SLICES][:, live], data))
    if inner.limit is not None:
        at_levels = replace(best, model=data.at_levels(best.model), limit=inner.limit)
        changes["limit"] = realigned(at_levels, data, model).limit
    if inner.verdict == Verdict.UNDECIDED and (kink := _kink(data, problem, best.model)):
        changes["reason"] = kink
    own = {each.name: getattr(inner, each.name) for each in fields(inner)}
    result = Parafac2Result(**own | changes)
    if not (data.has_gaps and data.norm):
        return result
    # Where a projection is not proved to be the best, finding it again can give another error.
    pairs = zip(data.slices.matrices, result.reconstruct(), strict=True)
    squares = sum(np.nansum(((matrix - own) / data.norm) ** 2) for matrix, own in pairs)
    return replace(result, error=float(np.sqrt(squares)))


def realigned(finding: Finding, data: RaggedData, like: Model) -> Finding:
    """In the user's columns, and as near as can be to the slices' signs and the F of `like`."""
    scores, f, loadings = finding.model.factors
    loadings = data.widened(loadings)
    signs, turn = alignment(Model([scores, f, loadings]), like)

    def moved(block: Block) -> Block:
        slices, rows, columns = block.bases
        bases, core = [signs * slices, turn @ rows, data.widened(columns)], block.core
        for n, basis in enumerate(bases):  # As for CP, each vector's largest entry is positive.
            flips = peak_signs(basis)
            bases[n], core = basis * flips, np.moveaxis(np.moveaxis(core, n, -1) * flips, -1, n)
        return Block(block.terms, tuple(bases), core)

    limit = finding.limit and replace(
        finding.limit, blocks=tuple(map(moved, blocks_of(finding.limit)))
    )
    return replace(finding, model=Model([signs * scores, turn @ f, loadings]), limit=limit)


def _mixed_signs(scores: np.ndarray, data: RaggedData) -> Iterator[str]:
    mode, below = data.modes[SLICES], scores < -_NEGLIGIBLE * np.abs(scores).max(axis=0, initial=0)
    if mixed := np.flatnonzero(below.any(axis=1)).tolist():
        yield (
            f"Some scores are negative, in {listed('slice', [mode.label(k) for k in mixed])}. Each "
            "slice's signs are a choice of its own, which can follow its noise and makes many "
            f"local minima. If the scores are amounts, make {mode.name} non-negative: the verdict "
            "may then differ."
        )


def _kink(data: RaggedData, problem: Problem, model: Model) -> str | None:
    rough = np.flatnonzero(~smooth_slices(problem, model)).tolist()
    if not rough:
        return None
    cause = "a term is absent" + (", or the gaps leave the rows' profiles open" * data.has_gaps)
    return (
        f"The objective is not shown to be smooth here, so no minimum can be proved: in "
        f"{listed('slice', [data.modes[SLICES].label(k) for k in rough])}, {cause}. Lower the "
        "rank, leave such slices out, or loosen a ridge. If the scores are amounts, make them "
        "non-negative, so that a term may be absent."
    )
