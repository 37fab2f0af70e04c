"""A model from elsewhere, drawn together with the best fit."""

from jaxfit.cp import Check
from jaxfit.report._grid import Column, grid_panel
from jaxfit.report._panels import Panel
from jaxfit.report._plotter import Plotter

_KEY = "Orange, thin or hollow: the given model, with its congruence."


def given_panels(plotter: Plotter, check: Check) -> list[Panel]:
    """A row for each given term that has a partner, in the given order."""
    pairs = [(r, partner) for r, partner in enumerate(check.partners) if partner is not None]
    if not pairs:
        return []
    rows = [
        f"given {r} ({check.congruences[r]:.2f})\nbest: {plotter.labels[partner]}"
        for r, partner in pairs
    ]
    # PARAFAC2's profiles are each slice's own, and too many to tell two sets of them apart.
    modes = (n for n in range(len(plotter.modes)) if n not in plotter.rotating)
    columns = [_column(plotter, check, n, [partner for _, partner in pairs]) for n in modes]
    return [grid_panel(rows, columns, key=_KEY)]


def _column(plotter: Plotter, check: Check, n: int, partners: list[int]) -> Column:
    column = plotter.terms(n)
    given = plotter.column(n, check.aligned.factors[n][:, : check.best.rank]).series
    return column._replace(
        series=[column.series[r]._replace(given=given[r].values) for r in partners]
    )
