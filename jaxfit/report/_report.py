"""`Report`: results in; a page, figures and a folder of files out."""

import base64
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from jaxfit import __version__
from jaxfit._errors import InputError
from jaxfit.cp import Diagnosis, RankChoice, Remedies, Result, SizeCurve, StandardErrors
from jaxfit.cp._analysis._fitted import check_result
from jaxfit.data import Preprocessed
from jaxfit.data._export import loadings_csv, slices_csv
from jaxfit.data._saved import RESULT_FILE, saved_bytes
from jaxfit.data._writing import PathLike, check_folder, write_folder
from jaxfit.report import _words
from jaxfit.report._levels import loading_panels, slice_panels
from jaxfit.report._panels import Panel, figure_of, png
from jaxfit.report._ranks import rank_panels
from jaxfit.report._size import size_panels

PAGE_FILE = "report.html"
_FIGURES = ("ranks", "size", "loadings", "slices")
_TABLES = ("loadings", "standard-errors", "slices")
# Every name that `Report.write` may use, so that a command can check its folder before it works.
FILES = (PAGE_FILE, RESULT_FILE, *(f"{n}.png" for n in _FIGURES), *(f"{n}.csv" for n in _TABLES))


@dataclass(frozen=True, eq=False)
class Report:
    """A result, and whatever else is known about it. Each part that is given adds a section.

    Attributes:
        result: From `cp.fit`.
        curve: From `cp.size_curve`.
        diagnosis: From `cp.diagnose`.
        remedies: From `cp.remedies`.
        ranks: From `cp.choose_rank`.
        errors: From `cp.standard_errors`.
        preprocessing: From `data.preprocess`. It is described, and saved with the result.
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
    preprocessing: Preprocessed | None = None
    title: str = "Data"
    command: str | None = None

    def __post_init__(self) -> None:
        check_result(self.result)
        if self.diagnosis and tuple(map(len, self.diagnosis.leverage)) != self.result.shape:
            raise InputError("diagnosis is of another fit. Give cp.diagnose(x, result).")
        shapes = [factor.shape for factor in self.result.factors]
        if self.errors and [factor.shape for factor in self.errors.factors] != shapes:
            raise InputError("errors is of another fit. Give cp.standard_errors(x, result).")

    def figures(self) -> dict[str, Figure]:
        """`"loadings"`, and `"size"`, `"slices"` and `"ranks"` where their parts were given."""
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
            numbers=_words.loading_tables(self.result),
            images={name: map(_image, panels) for name, panels in self._panels().items()},
            command=self.command or _words.python_call(self.result),
            version=__version__,
        )

    def write(self, folder: PathLike, *, overwrite: bool = False) -> Path:
        """Write the page, the figures, the CSV files and the saved result. Returns the page's path.

        `overwrite` replaces the earlier results in `folder`, and leaves its other files alone.
        """
        check_folder(folder, FILES, overwrite)
        files = {
            RESULT_FILE: saved_bytes(self.result, self.preprocessing),
            **{f"{name}.csv": content for name, content in self._tables().items()},
            **{f"{name}.png": png(figure) for name, figure in self.figures().items()},
            PAGE_FILE: self.html().encode(errors="replace"),
        }
        return write_folder(folder, files, overwrite) / PAGE_FILE

    def _panels(self) -> dict[str, list[Panel]]:
        errors = self.errors.factors if self.errors else None
        panels = {"loadings": loading_panels(self.result, errors)}
        if self.ranks:
            panels["ranks"] = rank_panels(self.ranks)
        if self.curve:
            panels["size"] = size_panels(self.result, self.curve)
        if self.diagnosis:
            panels["slices"] = slice_panels(self.result, self.diagnosis)
        return panels

    def _tables(self) -> dict[str, bytes]:
        modes = self.result.modes
        tables = {"loadings": loadings_csv(modes, self.result)}
        if self.errors:
            tables["standard-errors"] = loadings_csv(modes, self.errors)
        if self.diagnosis:
            tables["slices"] = slices_csv(modes, self.diagnosis)
        return tables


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
