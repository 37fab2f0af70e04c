"""What `resample` returns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jaxfit._errors import InputError
from jaxfit._table import Table
from jaxfit.cp._analysis._resampling._draws import Spread
from jaxfit.cp._analysis._suggest import SAME_TERM
from jaxfit.cp._analysis._tabular import Numbers, Tabular, cell, in_words, plain
from jaxfit.cp._divergence._finding import Verdict
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._result import Result


@dataclass(frozen=True, eq=False)
class BlockSpread:
    """That of a limit's block: its `bases` and its `core`, over the `refits` that have one too."""

    terms: tuple[int, ...]
    refits: int
    bases: tuple[Spread, ...]
    core: Spread


@dataclass(frozen=True, eq=False, repr=False)
class Resampling(Tabular):
    """How a model varies over refits to the same samples, drawn again.

    Attributes:
        mode: The index, among the names in `modes`, of the one that was resampled.
        verdicts: One for each refit.
        congruences: (refits, rank), of each term with its partner over the other modes. NaN for
            a term that is dead or diverges in the fit itself.
        weights: The `errors`, `low` and `high` of the weights.
        factors: The same for each mode's loadings.
        blocks: The same for each block of a limit.
        fitted_weights: Those of the fit, by which a resampling knows its own.
    """

    method: str
    seed: int
    mode: int
    modes: tuple[str, ...]
    verdicts: tuple[Verdict, ...]
    congruences: np.ndarray
    weights: Spread
    factors: tuple[Spread, ...]
    blocks: tuple[BlockSpread, ...]
    fitted_weights: Numbers
    notes: tuple[str, ...]

    @property
    def errors(self) -> list[np.ndarray]:
        """The standard error of each loading, shaped as `result.factors`."""
        return [factor.errors for factor in self.factors]

    @property
    def low(self) -> list[np.ndarray]:
        """The lower end of each loading's 95% interval."""
        return [factor.low for factor in self.factors]

    @property
    def high(self) -> list[np.ndarray]:
        """The upper end of each loading's 95% interval."""
        return [factor.high for factor in self.factors]

    @property
    def lost(self) -> float:
        """The share of refits in which a term has no partner of congruence 0.8 or more."""
        return float(np.mean(np.any(self.congruences < SAME_TERM, axis=1)))

    @property
    def no_optimum(self) -> float:
        """The share of refits that have no optimum."""
        return self.verdicts.count(Verdict.NO_OPTIMUM) / len(self.verdicts)

    @property
    def table(self) -> Table:
        others = [n for n in range(len(self.modes)) if n != self.mode]
        count, rows = len(self.verdicts), []
        for r, own in enumerate(self.congruences.T):
            if not np.isnan(own).all():
                low, high = plain([self.weights.low[r], self.weights.high[r]])
                cells = [f"term {r}", f"{np.sum(own >= SAME_TERM)} of {count}"]
                cells += [cell(self.fitted_weights[r], ".4g")]
                cells += [f"{cell(low, 'z.4g')} to {cell(high, 'z.4g')}"]
                rows.append([*cells, *(_largest(self.errors[n][:, r]) for n in others)])
        for block in self.blocks:
            cells = [f"sum of {listed('term', block.terms)}", f"{block.refits} of {count}"]
            rows.append([*cells, "-", "-", *(_largest(block.bases[n].errors) for n in others)])
        header = ("part", "found in", "weight", "95% interval")
        errors = (f"error in {self.modes[n]}" for n in others)
        return Table((*header, *errors), rows, (*self._outcome(), *self.notes))

    def __repr__(self) -> str:
        return f"Resampling({self.method!r}, {len(self.verdicts)} refits)"

    def _outcome(self) -> Iterator[str]:
        count = len(self.verdicts)
        shares = (
            f"{in_words(verdict)} in {number} ({number / count:.0%})"
            for verdict in Verdict
            if (number := self.verdicts.count(verdict))
        )
        yield (
            f"A {self.method} over {self.modes[self.mode]}, with {count} refits. The verdict is "
            f"{', '.join(shares)}. Each error shown is the largest among that mode's loadings."
        )
        if self.lost:
            yield (
                f"In {round(self.lost * count)} refits ({self.lost:.0%}) a term is lost: none is "
                f"like it, to a congruence of {SAME_TERM:g}. Those refits count in the intervals. "
                "A term that is often lost rests on a few samples, so try a lower rank."
            )
        elif not np.isnan(self.congruences).all():
            yield "No refit loses a term."

    def _check_model(self, result: Result) -> None:
        if self.fitted_weights != tuple(result.weights):
            raise InputError("resampling is of another fit. Give cp.resample(x, result).")


def _largest(errors: np.ndarray) -> str:
    return cell(plain([np.fmax.reduce(errors, axis=None)])[0], ".3g")
