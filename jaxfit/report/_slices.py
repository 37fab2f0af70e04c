"""The panel of each slice's residual and leverage."""

import numpy as np

from jaxfit.cp import Diagnosis
from jaxfit.report._grid import Column, grid_panel
from jaxfit.report._modes._drawing import Series
from jaxfit.report._panels import Panel
from jaxfit.report._plotter import Plotter


def slice_panel(plotter: Plotter, diagnosis: Diagnosis) -> Panel:
    measures = {"residual": diagnosis.residuals, "leverage": diagnosis.leverage}
    rows = [name for name, each in measures.items() if not np.isnan(np.concatenate(each)).all()]
    columns = []
    for n, drawing in enumerate(plotter.drawings):
        if n in plotter.rotating:
            continue
        series = [Series(measures[row][n], flagged=_flagged(diagnosis, n, row)) for row in rows]
        columns.append(Column(plotter.title(n), drawing, series))
    key = "Crosses: slices that stand out." if diagnosis.outliers else ""
    return grid_panel(rows, columns, key=key, one_quantity=False)


def _flagged(diagnosis: Diagnosis, n: int, measure: str) -> list[int]:
    return [each.level for each in diagnosis.outliers if each.mode == n and measure in each.reason]
