"""The evidence behind a ridge that the data chose."""

from collections.abc import Iterator
from dataclasses import dataclass

from jaxfit._table import Cell, Table, cell
from jaxfit.cp._present._cut_short import RAN_OUT
from jaxfit.cp._search._options import Options

NO_PREDICTION = "The model predicts hidden data no better than"


@dataclass(frozen=True)
class RidgeStep:
    """A fit with one `ridge`, to all but the hidden data.

    `held_out` is its relative error on those, which has this `standard_error`. `terms` counts the
    terms that are alive, and `congruence` is the least between two of them.
    """

    ridge: float
    error: float
    held_out: float
    standard_error: float
    largest_size: float
    terms: int
    congruence: float | None


@dataclass(frozen=True)
class RidgePath:
    """The `steps`, by rising ridge, and what was `hidden` from them, in words."""

    steps: tuple[RidgeStep, ...]
    hidden: str

    @property
    def best(self) -> RidgeStep:
        return min(self.steps, key=lambda step: step.held_out)

    @property
    def chosen(self) -> RidgeStep:
        """The strongest within one standard error of the best, as in Breiman and others' CART.

        Where the data say little, the zero model is within that too. So of those that qualify,
        only the ones that keep most terms alive count.
        """
        best = self.best
        most = best.held_out + best.standard_error
        # A test that rescales each hidden sample, as PARAFAC2's does, is blind to shrinking. So
        # the error on the fitted data must be within the same bar, if any ridge's is.
        most_fitted = max(most, min(step.error for step in self.steps) + best.standard_error)
        close = [step for step in self.steps if step.held_out <= most and step.error <= most_fitted]
        chosen = max(close, key=lambda step: (step.terms, step.ridge), default=best)
        # With no ridge there may be no optimum, and the weakest one changes next to nothing.
        if not chosen.ridge and self.steps[1].terms >= chosen.terms:
            return self.steps[1]
        return chosen

    @property
    def table(self) -> Table:
        header = ("ridge", "error", "held-out", "±", "largest size", "least congruence", "terms")
        rows = [
            (
                Cell(f"{step.ridge:g}" + " (chosen)" * (step is self.chosen), step.ridge),
                cell(step.error, ".4f"),
                cell(step.held_out, ".4g"),
                cell(step.standard_error, ".2g"),
                cell(step.largest_size, ".3g"),
                cell(step.congruence, "z.2f"),
                str(step.terms),
            )
            for step in self.steps
        ]
        key = (
            f"Some {self.hidden} were hidden from each fit, and held-out is its error on those. "
            "Of the ridges within one standard error (±) of the best, the choice is the strongest "
            "that keeps as many terms as any. Under a strong ridge, part of the terms' "
            "separation comes from the penalty."
        )
        return Table(header, rows, [key])

    def __str__(self) -> str:
        return str(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def ridge_notices(path: RidgePath, options: Options) -> Iterator[str]:
    chosen, weakest = path.chosen, path.steps[0]
    beside = (
        ""
        if chosen is weakest or weakest.ridge
        else f", against {weakest.held_out:.4g} with no ridge"
    )
    yield (
        f"The ridge of {chosen.ridge:g} was chosen on hidden {path.hidden}. The error on those is "
        f"{chosen.held_out:.4g}{beside}."
    )
    if weakest.ridge:  # That of zero is tried last.
        tried = len(path.steps)
        yield f"{RAN_OUT} {options.time_limit:g} s left time for only {tried} of the ridges."
    if path.best.held_out + path.best.standard_error >= 1:
        null = "zero" if options.loss_kind.least_squares else "the null model"
        yield f"{NO_PREDICTION} {null} does: its least error on them is {path.best.held_out:.3f}."
