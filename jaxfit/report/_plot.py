"""`plot`: one figure of a model."""

from collections.abc import Iterable

from matplotlib.figure import Figure

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import mode_index
from jaxfit.cp import Resampling, Result, StandardErrors
from jaxfit.data import Preprocessed
from jaxfit.report._loadings import loading_intervals, model_panel
from jaxfit.report._panels import figure_of
from jaxfit.report._plotter import TermNames
from jaxfit.report._report import Report


def plot(
    result: Result,
    preprocessing: Preprocessed | None = None,
    *,
    modes: int | str | Iterable[int | str] | None = None,
    term_names: TermNames = None,
    samples: int | str | None = None,
    color_by: str | None = None,
    resampling: Resampling | None = None,
    errors: StandardErrors | None = None,
) -> Figure:
    """A figure with a row for each term and a column for each mode, in your matplotlib style.

    Its `axes` run along each row in turn. Its `savefig` keeps text as text in SVG and PDF.

    Args:
        result: From `cp.fit` or `cp.parafac2`.
        preprocessing: That of the fitted data. It says which modes are emission and excitation,
            and gives back the shape of a spectrum that was scaled.
        modes: Those to draw, in order. By default, all.
        term_names: A name for each term, or a mapping from some terms' numbers to their names.
        samples: The mode of the samples, which are drawn as points. By default, the fit's.
        color_by: The metadata to group the samples by. By default, the first that makes groups.
        resampling: From `cp.resample`, for intervals.
        errors: From `cp.standard_errors`, for intervals where there is no `resampling`.
    """
    plotter = Report(
        result,
        preprocessing=preprocessing,
        term_names=term_names,
        samples=samples,
        color_by=color_by,
        resampling=resampling,
        errors=errors,
    )._plotter
    modes = range(len(result.modes)) if modes is None else modes
    several = modes if isinstance(modes, Iterable) and not isinstance(modes, str) else [modes]
    shown = [mode_index("modes", mode, result.modes) for mode in several]
    if not shown:
        raise InputError("modes is empty. Name those to draw, or leave it out to draw all.")
    return figure_of([model_panel(plotter, loading_intervals(plotter, errors, resampling), shown)])
