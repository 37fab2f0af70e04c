"""`Report`: results in; a page, figures and a folder of files out."""

import base64
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

import jinja2
import numpy as np
from matplotlib.figure import Figure

from jaxfit import __version__
from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Tensor, mode_index
from jaxfit.cp import (
    Amounts,
    Calibration,
    Check,
    CoupledResult,
    Diagnosis,
    Parafac2Result,
    RankChoice,
    Remedies,
    Resampling,
    Result,
    ScoreLimits,
    SizeCurve,
    StandardErrors,
)
from jaxfit.cp._exports import (
    Concentrations,
    account,
    check_preprocessing,
    check_result,
    family_of,
    limit_parts,
    summary,
)
from jaxfit.data import Preprocessed, _tables
from jaxfit.data._export import entries_csv, loadings_csv, slices_csv
from jaxfit.data._fluorescence._openfluor import OPENFLUOR_FILE, openfluor_file
from jaxfit.data._intervals import intervals_csv, refits_csv
from jaxfit.data._profiles import profiles_csv
from jaxfit.data._saved import RESULT_FILE, saved_bytes
from jaxfit.data._writing import PathLike, check_folder, write_folder
from jaxfit.report import _words
from jaxfit.report._blocks import block_panels
from jaxfit.report._calibration import calibration_panels
from jaxfit.report._exclude import exclusion
from jaxfit.report._given import given_panels
from jaxfit.report._leading import Leader, leaders, leading_csv, leading_tables
from jaxfit.report._loadings import (
    Intervals,
    group_panels,
    half_panels,
    loading_intervals,
    model_panel,
)
from jaxfit.report._maps import map_modes, term_map_panel, worst_panels
from jaxfit.report._panels import Panel, figure_of
from jaxfit.report._plotter import Plotter, TermNames, check_color_by, checked_names
from jaxfit.report._ranks import rank_panels
from jaxfit.report._ridge import ridge_panel
from jaxfit.report._shares import share_panels
from jaxfit.report._size import size_panels
from jaxfit.report._slices import slice_panel
from jaxfit.report._style import FORMATS, SCREEN_DPI, saved, screen_width, settled

PAGE_FILE = "report.html"
_FIGURES = (
    "check",
    "ranks",
    "ridge",
    "halves",
    "size",
    "limit",
    "loadings",
    "shares",
    "groups",
    "maps",
    "calibration",
    "slices",
    "worst",
)
_TABLES = (
    *("limit", "limit-parts", "loadings", "standard-errors", "slices"),
    *("amounts", "calibration", "concentrations", "intervals", "refits", "profiles"),
    *("outliers", "loadings-unscaled", "leading", "shares"),
)


def file_names(figures: str = "png") -> list[str]:
    """Every name that `Report.write` may use, so that a command can check its folder first."""
    pictures = [f"{name}.{format}" for name in _FIGURES for format in _formats(figures)]
    return [PAGE_FILE, RESULT_FILE, OPENFLUOR_FILE, *pictures, *(f"{n}.csv" for n in _TABLES)]


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A result, and whatever else is known about it. Each part that is given adds a section.

    Attributes:
        result: From `cp.fit`, `cp.parafac2` or `cp.coupled`.
        curve: From `cp.size_curve`.
        diagnosis: From `cp.diagnose`.
        remedies: From `cp.remedies`.
        ranks: From `cp.choose_rank`.
        errors: From `cp.standard_errors`.
        resampling: From `cp.resample`. It gives the figures their bands, and is saved too.
        limits: From `cp.score_limits`. They are saved with the result, for `jaxfit score`.
        amounts: From `cp.amounts`.
        calibration: From `cp.calibrate`. It is saved with the result, and turns `amounts` into
            concentrations.
        preprocessing: From `data.preprocess`. It is described, and saved with the result. Over
            two numeric modes, its samples that fit worst are drawn.
        samples: The mode of the samples. By default, the fit's.
        color_by: The metadata to group loadings by. By default, each mode's first few.
        term_names: A name for each term, or a mapping from some terms' numbers to their names.
        check: From `cp.check`, whose `best` is the result. The page then opens with it.
        title: The name of the data.
        command: What reproduces the result. By default, the call of `cp.fit`.
    """

    result: Result
    _: KW_ONLY
    curve: SizeCurve | None = None
    diagnosis: Diagnosis | None = None
    remedies: Remedies | None = None
    ranks: RankChoice | None = None
    errors: StandardErrors | None = None
    resampling: Resampling | None = None
    limits: ScoreLimits | None = None
    amounts: Amounts | None = None
    calibration: Calibration | None = None
    preprocessing: Preprocessed | None = None
    samples: int | str | None = None
    color_by: str | None = None
    title: str = "Data"
    command: str | None = None
    term_names: TermNames = None
    check: Check | None = None

    def __post_init__(self) -> None:
        check_result(self.result)
        rotating = family_of(self.result).rotating
        levels = [0 if n in rotating else count for n, count in enumerate(self.result.shape)]
        if self.diagnosis and list(map(len, self.diagnosis.leverage)) != levels:
            raise InputError("diagnosis is of another fit. Give cp.diagnose(x, result).")
        shapes = [factor.shape for factor in self.result.factors]
        if self.errors and [factor.shape for factor in self.errors.factors] != shapes:
            raise InputError("errors is of another fit. Give cp.standard_errors(x, result).")
        if self.amounts and self.amounts.weights != tuple(self.result.weights):
            raise InputError("amounts is of another fit. Give cp.amounts(result, preprocessing).")
        if self.check and self.check.best is not self.result:
            raise InputError("check is of another fit. Give Report(check.best, check=check).")
        if self.calibration:
            self.calibration._check_model(self.result)
        if self.resampling:
            self.resampling._check_model(self.result)
        check_preprocessing(self.preprocessing, self.result)
        check_color_by(self.color_by, self.result.modes)
        checked_names(self.term_names, self.result.rank)
        self._samples()

    def figures(self) -> dict[str, Figure]:
        """`"loadings"`, and each other figure that applies, by the name of its file."""
        return {name: self._figure(name, panels) for name, panels in self._panels().items()}

    def html(self) -> str:
        """One self-contained page, with the verdict first."""
        return self._document({})

    def write(self, folder: PathLike, *, overwrite: bool = False, figures: str = "png") -> Path:
        """Write the page, the figures, the CSV files and the saved result. Returns the page's path.

        `overwrite` replaces the earlier results in `folder`, and leaves its other files alone.
        With `figures="svg"` or `"pdf"`, each PNG file has a vector file beside it.
        """
        check_folder(folder, file_names(figures), overwrite)
        drawn = {name: settled(figure) for name, figure in self.figures().items()}
        files = {
            RESULT_FILE: saved_bytes(
                self.result, self.preprocessing, self.calibration, self.resampling, self.limits
            ),
            **{f"{name}.csv": content for name, content in self._tables().items()},
            **{
                f"{name}.{format}": saved(figure, format)
                for name, figure in drawn.items()
                for format in _formats(figures)
            },
            **({} if self._plotter.rotating else openfluor_file(self.result, self.preprocessing)),
            PAGE_FILE: self._document(drawn).encode(errors="replace"),
        }
        return write_folder(folder, files, overwrite) / PAGE_FILE

    def __repr__(self) -> str:
        return f"Report({self.title!r}, rank {self.result.rank})"

    def _repr_html_(self) -> str:
        return self._page({})

    def _document(self, drawn: Mapping[str, Figure]) -> str:
        return _template("document.html").render(report=self, page=self._page(drawn))

    def _page(self, drawn: Mapping[str, Figure]) -> str:
        """Its style reaches nothing outside it. It reuses the figures already `drawn`."""
        images = {name: _images(panels, drawn.get(name)) for name, panels in self._panels().items()}
        return _template("page.html").render(
            report=self,
            result=self.result,
            summary=summary(self.result, self._plotter.titles, self._unreplicated()),
            account=self.check and account(self.check),
            about=_words.about(self.result, self.preprocessing),
            leading=list(leading_tables(self._leaders(), self._intervals())),
            numbers=_words.loading_tables(self.result._inner(), self._plotter.captions),
            limit=limit_parts(self.result),
            concentrations=self._concentrations(),
            exclusion=self._exclusion(),
            exclusion_mode=self.result.modes[self._samples()].name,
            images=images,
            command=self.command or _words.python_call(self.result),
            version=__version__,
        )

    @cached_property
    def _plotter(self) -> Plotter:
        return Plotter(
            self.result, self.preprocessing, self.samples, self.color_by, self.term_names
        )

    def _figure(self, name: str, panels: list[Panel]) -> Figure:
        return figure_of(panels, str(self.result).partition("\n")[0] if name == "size" else "")

    def _unreplicated(self) -> tuple[int, ...] | None:
        """None unless this fit's terms were tested on halves of the samples."""
        if self.ranks is None or self.ranks.results.get(self.result.rank) is not self.result:
            return None
        return next(row.unreplicated for row in self.ranks.rows if row.rank == self.result.rank)

    def _intervals(self) -> Intervals:
        return loading_intervals(self._plotter, self.errors, self.resampling)

    def _leaders(self) -> list[Leader]:
        return list(leaders(self._plotter, self._intervals()))

    def _panels(self) -> dict[str, list[Panel]]:
        result, plotter = self.result, self._plotter
        panels = {
            "loadings": [model_panel(plotter, self._intervals(), range(len(result.modes)))],
            "shares": share_panels(plotter),
            "limit": block_panels(plotter, self.resampling),
            "groups": group_panels(plotter),
        }
        if pair := map_modes(plotter):
            panels["maps"] = [term_map_panel(plotter, pair, self._intervals())]
            # A preprocessing that was loaded has no data.
            x = self.preprocessing.tensor if self.preprocessing else None
            is_squares = result.options.loss_kind.least_squares
            if is_squares and isinstance(x, Tensor) and not np.isnan(x.values).all():
                panels["worst"] = worst_panels(plotter, pair, x.values)
        if self.calibration:
            panels["calibration"] = calibration_panels(self.calibration, plotter.names)
        if self.check:
            panels["check"] = given_panels(plotter, self.check)
        if self.ranks:
            panels["ranks"] = rank_panels(self.ranks)
            panels["halves"] = half_panels(plotter, self.ranks)
        if result.ridge_path:
            panels["ridge"] = [ridge_panel(result.ridge_path)]
        if self.curve:
            panels["size"] = size_panels(result, self.curve)
        if self.diagnosis:
            panels["slices"] = [slice_panel(plotter, self.diagnosis)]
        return {name: group for name, group in panels.items() if group}

    def _tables(self) -> dict[str, bytes]:
        result = self.result._inner()
        modes = result.modes
        tables = {"loadings": loadings_csv(modes, result)}
        if self.preprocessing and self.preprocessing._unscales(result):
            unscaled = self.preprocessing.unscaled(self.result)
            tables["loadings-unscaled"] = loadings_csv(modes, unscaled)
        if self._plotter.rotating:
            tables["profiles"] = profiles_csv(cast(Parafac2Result, self.result))
        if isinstance(result, CoupledResult):
            tables["shares"] = _tables.shares_csv(result)
        if rows := self._leaders():
            tables["leading"] = leading_csv(rows)
        if self.errors:
            tables["standard-errors"] = loadings_csv(modes, self.errors)
        if self.diagnosis:
            tables["slices"] = slices_csv(modes, self.diagnosis)
        if result.outliers is not None:
            tables["outliers"] = entries_csv(modes, result.outliers)
        if parts := limit_parts(result):
            tables["limit"] = _tables.limit_csv(result)
            tables["limit-parts"] = _tables.limit_parts_csv(result, parts)
        if self.resampling:
            tables["intervals"] = intervals_csv(result, self.resampling)
            tables["refits"] = refits_csv(self.resampling)
        if self.amounts:
            tables["amounts"] = _tables.samples_csv(self.amounts)
        if self.calibration:
            tables["calibration"] = _tables.calibration_csv(self.calibration)
        if concentrations := self._concentrations():
            tables["concentrations"] = _tables.samples_csv(concentrations)
        return tables

    def _samples(self) -> int:
        given = (self.result.options.samples or 0) if self.samples is None else self.samples
        return mode_index("samples", given, self.result.modes)

    def _concentrations(self) -> Concentrations | None:
        return self.calibration.predict(self.amounts) if self.calibration and self.amounts else None

    def _exclusion(self) -> tuple[str, str] | None:
        if self.diagnosis is None:
            return None
        return exclusion(self.result, self.diagnosis, self._samples(), self.preprocessing)


def _formats(figures: str) -> list[str]:
    if figures not in FORMATS:
        raise InputError(f"figures must be 'png', 'svg' or 'pdf', not {figures!r}.")
    return list(dict.fromkeys(["png", figures]))


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxfit.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template(name)


def _images(panels: list[Panel], whole: Figure | None) -> Iterator[tuple[str, int, str]]:
    """Each panel's description, width in pixels and content. `whole` is the figure of them all."""
    for panel in panels:
        figure = whole
        if figure is None or len(panels) > 1 or figure.get_suptitle():
            figure = figure_of([panel])
        content = base64.b64encode(saved(figure, dpi=SCREEN_DPI)).decode()
        description = ": ".join(filter(None, [panel.title, panel.description]))
        yield description, screen_width(figure), content
