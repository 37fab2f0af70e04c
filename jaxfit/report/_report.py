"""`Report`: results in; a page, figures and a folder of files out."""

import base64
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure

from jaxfit import __version__
from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Tensor, mode_index
from jaxfit.cp import (
    Amounts,
    Calibration,
    Diagnosis,
    Parafac2Result,
    RankChoice,
    Remedies,
    Resampling,
    Result,
    SizeCurve,
    StandardErrors,
)
from jaxfit.cp._exports import Concentrations, check_preprocessing, check_result, limit_parts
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
from jaxfit.report._groups import check_color_by, group_panels
from jaxfit.report._halves import half_panels
from jaxfit.report._levels import loading_panels, slice_panels
from jaxfit.report._maps import map_modes, term_map_panel, worst_panels
from jaxfit.report._panels import Panel, figure_of, png
from jaxfit.report._ragged import with_profiles
from jaxfit.report._ranks import rank_panels
from jaxfit.report._size import size_panels

PAGE_FILE = "report.html"
_FIGURES = (
    "ranks",
    "halves",
    "size",
    "limit",
    "loadings",
    "groups",
    "maps",
    "calibration",
    "slices",
    "worst",
)
_TABLES = (
    *("limit", "limit-parts", "loadings", "standard-errors", "slices"),
    *("amounts", "calibration", "concentrations", "intervals", "refits", "profiles"),
    *("outliers", "loadings-unscaled"),
)
# Every name that `Report.write` may use, so that a command can check its folder before it works.
FILES = (
    PAGE_FILE,
    RESULT_FILE,
    OPENFLUOR_FILE,
    *(f"{n}.png" for n in _FIGURES),
    *(f"{n}.csv" for n in _TABLES),
)


@dataclass(frozen=True, eq=False)
class Report:
    """A result, and whatever else is known about it. Each part that is given adds a section.

    Attributes:
        result: From `cp.fit` or `cp.parafac2`.
        curve: From `cp.size_curve`.
        diagnosis: From `cp.diagnose`.
        remedies: From `cp.remedies`.
        ranks: From `cp.choose_rank`.
        errors: From `cp.standard_errors`.
        resampling: From `cp.resample`. It gives the figures their bands, and is saved too.
        amounts: From `cp.amounts`.
        calibration: From `cp.calibrate`. It is saved with the result, and turns `amounts` into
            concentrations.
        preprocessing: From `data.preprocess`. It is described, and saved with the result. Over
            two numeric modes, its samples that fit worst are drawn.
        samples: The mode of the samples.
        color_by: The metadata to colour loadings by. By default, each mode's first few.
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
    amounts: Amounts | None = None
    calibration: Calibration | None = None
    preprocessing: Preprocessed | None = None
    samples: int | str = 0
    color_by: str | None = None
    title: str = "Data"
    command: str | None = None

    def __post_init__(self) -> None:
        check_result(self.result)
        if self.diagnosis and tuple(map(len, self.diagnosis.leverage)) != self.result.shape:
            raise InputError("diagnosis is of another fit. Give cp.diagnose(x, result).")
        shapes = [factor.shape for factor in self.result.factors]
        if self.errors and [factor.shape for factor in self.errors.factors] != shapes:
            raise InputError("errors is of another fit. Give cp.standard_errors(x, result).")
        if self.amounts and self.amounts.weights != tuple(self.result.weights):
            raise InputError("amounts is of another fit. Give cp.amounts(result, preprocessing).")
        if self.calibration:
            self.calibration._check_model(self.result)
        if self.resampling:
            self.resampling._check_model(self.result)
        check_preprocessing(self.preprocessing, self.result)
        check_color_by(self.color_by, self.result._inner().modes)
        mode_index("samples", self.samples, self.result.modes)

    def figures(self) -> dict[str, Figure]:
        """`"loadings"`, and each other figure that applies, by the name of its PNG file."""
        titles = {"size": str(self.result).partition("\n")[0]}
        return {
            name: figure_of(panels, titles.get(name, ""), across=name in ("size", "ranks"))
            for name, panels in self._panels().items()
        }

    def html(self) -> str:
        """One self-contained page, with the verdict first."""
        return _template().render(
            report=self,
            result=self.result,
            summary=str(self.result).splitlines(),
            about=_words.about(self.result, self.preprocessing),
            terms=_words.terms_table(self.result),
            numbers=_words.loading_tables(self.result._inner()),
            limit=limit_parts(self.result),
            concentrations=self._concentrations(),
            exclusion=self._exclusion(),
            exclusion_mode=self.result.modes[self._samples()].name,
            images={name: map(_image, panels) for name, panels in self._panels().items()},
            command=self.command or _words.python_call(self.result),
            version=__version__,
        )

    def write(self, folder: PathLike, *, overwrite: bool = False) -> Path:
        """Write the page, the figures, the CSV files and the saved result. Returns the page's path.

        `overwrite` replaces the earlier results in `folder`, and leaves its other files alone.
        """
        check_folder(folder, FILES, overwrite)
        ragged = isinstance(self.result, Parafac2Result)
        files = {
            RESULT_FILE: saved_bytes(
                self.result, self.preprocessing, self.calibration, self.resampling
            ),
            **{f"{name}.csv": content for name, content in self._tables().items()},
            **{f"{name}.png": png(figure) for name, figure in self.figures().items()},
            **({} if ragged else openfluor_file(self.result, self.preprocessing)),
            PAGE_FILE: self.html().encode(errors="replace"),
        }
        return write_folder(folder, files, overwrite) / PAGE_FILE

    def _panels(self) -> dict[str, list[Panel]]:
        result = self.result._inner()
        panels = {
            "limit": block_panels(result, self.resampling),
            "loadings": loading_panels(result, self.errors, self.resampling),
            "groups": group_panels(result, self.color_by),
        }
        if result is self.result and (pair := map_modes(result, self._samples())):
            panels["maps"] = [term_map_panel(result, pair)]
            # A preprocessing that was loaded has no data.
            x = self.preprocessing.tensor if self.preprocessing else None
            is_squares = result.options.loss_kind.least_squares
            if is_squares and isinstance(x, Tensor) and not np.isnan(x.values).all():
                panels["worst"] = worst_panels(result, pair, x.values)
        if self.calibration:
            panels["calibration"] = calibration_panels(self.calibration)
        if self.ranks:
            panels["ranks"] = rank_panels(self.ranks)
            panels["halves"] = half_panels(result, self.ranks)
        if self.curve:
            panels["size"] = size_panels(result, self.curve)
        if self.diagnosis:
            panels["slices"] = slice_panels(result, self.diagnosis)
        if isinstance(self.result, Parafac2Result):
            panels = with_profiles(self.result, panels)
        return {name: group for name, group in panels.items() if group}

    def _tables(self) -> dict[str, bytes]:
        result = self.result._inner()
        modes = result.modes
        tables = {"loadings": loadings_csv(modes, result)}
        if self.preprocessing and self.preprocessing._unscales(result):
            unscaled = self.preprocessing.unscaled(self.result)
            tables["loadings-unscaled"] = loadings_csv(modes, unscaled)
        if isinstance(self.result, Parafac2Result):
            tables["profiles"] = profiles_csv(self.result)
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
        return mode_index("samples", self.samples, self.result.modes)

    def _concentrations(self) -> Concentrations | None:
        return self.calibration.predict(self.amounts) if self.calibration and self.amounts else None

    def _exclusion(self) -> tuple[str, str] | None:
        if self.diagnosis is None:
            return None
        return exclusion(self.result, self.diagnosis, self._samples(), self.preprocessing)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxfit.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template("page.html")


def _image(panel: Panel) -> tuple[str, str]:
    return panel.title, base64.b64encode(png(figure_of([panel]))).decode()
