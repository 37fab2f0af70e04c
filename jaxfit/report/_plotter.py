"""What every figure of one model has in common: its terms' names, and how each mode is drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import cast

import numpy as np
from jaxtyping import Float

from jaxfit._errors import InputError
from jaxfit._labelled._roles import called_samples, fluorescence_modes
from jaxfit._labelled._slices import own_rows
from jaxfit._labelled._tensor import Mode, mode_index, without_unit
from jaxfit.cp import Parafac2Result, Result
from jaxfit.cp._exports import family_of, known_cautions
from jaxfit.data import Preprocessed
from jaxfit.report._grid import Column
from jaxfit.report._modes._choose import drawing_of, drawing_of_samples
from jaxfit.report._modes._curves import Curves
from jaxfit.report._modes._drawing import Drawing, Series
from jaxfit.report._modes._lines import Profiles

TermNames = Sequence[str] | Mapping[int, str] | None

_UNSCALED, _SCALED = "scaling undone", "as scaled"
_UNSUPPORTED = "Crosses: scores that rest on next to no data."


class Plotter:
    """Turns any matrix with a row for each level of a mode into a column of a figure.

    Attributes:
        modes: Those of the result, with emission and excitation called so.
        wavelengths: The modes of emission and excitation, or `None`.
        samples: The modes that hold samples.
        rotating: The modes in which each slice has a profile of its own.
        names: Each term's name.
        cautions: The reasons not to read each term.
        drawings: One for each mode.
    """

    def __init__(
        self,
        result: Result,
        preprocessing: Preprocessed | None = None,
        samples: int | str | None = None,
        color_by: str | None = None,
        term_names: TermNames = None,
    ) -> None:
        self.result, self.color_by = result, color_by
        self.names = checked_names(term_names, result.rank)
        self.cautions = [[why.replace("_", " ") for why in own] for own in known_cautions(result)]
        self.wavelengths = _wavelengths(result, preprocessing)
        self.rotating = family_of(result).rotating
        self.modes = list(result.modes)
        for n, role in zip(self.wavelengths or (), ("emission", "excitation"), strict=False):
            self.modes[n] = replace(self.modes[n], name=f"{role} (nm)")
        self.samples = _sample_modes(result, samples) - set(self.wavelengths or ())
        self._scaled = preprocessing.scale if preprocessing else ()
        self._smooth, self._divisors = result.options.smooth or {}, {}
        if preprocessing and preprocessing._unscales(result):
            self._divisors = dict(zip(preprocessing.scale, preprocessing.scales, strict=True))
        self.drawings = [self._drawing(n) for n in range(len(self.modes))]

    @property
    def labels(self) -> list[str]:
        """Each term's name, with its cautions on a second line."""
        pairs = zip(self.names, self.cautions, strict=True)
        return [f"{name}\n({', '.join(why)})" if why else name for name, why in pairs]

    @property
    def captions(self) -> list[str]:
        """The labels for tables, which keep each term's number, since the files go by it."""
        pairs = zip(self.titles, self.cautions, strict=True)
        return [f"{title} ({', '.join(why)})" if why else title for title, why in pairs]

    @property
    def titles(self) -> list[str]:
        """Each term's number, and then any name that it was given."""
        numbered = zip(checked_names(None, len(self.names)), self.names, strict=True)
        return [own if name == own else f"{own}: {name}" for own, name in numbered]

    def terms(
        self,
        n: int,
        band: Float[np.ndarray, "2 levels rank"] | None = None,
        others: Sequence[Float[np.ndarray, "levels rank"]] = (),
    ) -> Column:
        """The loadings of mode `n`."""
        column = self.column(n, self.result.factors[n] * (self.result.weights != 0), band, others)
        series = [
            one._replace(suspect=bool(self.cautions[r]), scores=self.result.factors[0][:, r])
            for r, one in enumerate(column.series)
        ]
        if self.result.grounds and n == (self.result.options.samples or 0):
            pairs = zip(series, self.result.grounds, strict=True)
            series = [one._replace(flagged=grounds.unsupported) for one, grounds in pairs]
        key = _UNSUPPORTED if any(one.flagged for one in series) else ""
        return column._replace(series=series, key=key)

    def column(
        self,
        n: int,
        vectors: Float[np.ndarray, "levels count"],
        band: Float[np.ndarray, "2 levels count"] | None = None,
        others: Sequence[Float[np.ndarray, "levels count"]] = (),
    ) -> Column:
        """Vectors of mode `n` in the fitted units. A spectrum gets back its measured shape."""
        is_undone = n in self._divisors and self.drawings[n].is_shape
        stretch = self._stretch(n, vectors) if is_undone else np.ones(vectors.shape)
        if self.result.missing_levels and n not in (*self.rotating, *self._smooth):
            stretch[list(self.result.missing_levels[n])] = np.nan  # Their zeros are no estimates.
        series = [
            Series(
                vectors[:, k] * by,
                band=None if band is None else band[..., k] * by,
                others=[other[:, k] * by for other in others],
            )
            for k, by in enumerate(stretch.T)
        ]
        remark = _UNSCALED if is_undone else _SCALED if n in self._scaled else ""
        return Column(self.title(n), self.drawings[n], series, remark and f"({remark})")

    def title(self, n: int) -> str:
        """The mode's name, less a unit that its axis shows."""
        mode = self.modes[n]
        return without_unit(mode.name) if mode.is_numeric else mode.name

    def _stretch(self, n: int, vectors: np.ndarray) -> np.ndarray:
        """The factor for each entry that undoes the scaling, and keeps each vector's length."""
        divisors = self._divisors[n].reshape(-1, 1)
        divisors = divisors / divisors.max()
        before, after = (np.linalg.norm(v, axis=0) for v in (vectors, vectors * divisors))
        return divisors * np.divide(before, after, out=np.ones_like(after), where=after > 0)

    def _drawing(self, n: int) -> Drawing:
        mode, loadings = self.modes[n], self.result.factors[n]
        if n in self.rotating:
            projections = cast(Parafac2Result, self.result).projections
            rows = [own_rows(self.modes, k) for k in range(len(projections))]
            return Profiles(mode.name, projections, rows)
        if n in self._smooth:
            observed = ~np.isin(range(len(loadings)), self.result.missing_levels[n])
            return Curves(mode.name, self.result._splines(n), observed, n not in self._divisors)
        if n in self.samples:
            return drawing_of_samples(mode, len(loadings), self.color_by)
        if n in self._divisors:
            loadings = loadings * self._stretch(n, loadings)
        return drawing_of(mode, loadings, self.color_by)


def check_color_by(name: str | None, modes: Sequence[Mode]) -> None:
    names = [repr(name) for mode in modes for name in mode.metadata]
    if name is not None and repr(name) not in names:
        held = ", ".join(names) or "none"
        raise InputError(f"There is no metadata {name!r} to colour by. The data have {held}.")


def checked_names(given: TermNames, rank: int) -> list[str]:
    """A name for each term. One that is left out, or empty, keeps its number."""
    given = {} if given is None else given
    if not isinstance(given, Mapping):
        if isinstance(given, str) or not hasattr(given, "__len__") or len(given) != rank:
            raise InputError(
                f"The model has {rank} terms, so give a list of {rank} term names, not {given!r}. "
                "An empty name leaves a term its number."
            )
        given = dict(enumerate(given))
    for r, name in given.items():
        if not (isinstance(r, Integral) and 0 <= r < rank and isinstance(name, str)):
            raise InputError(
                f"Term names are text, for the terms 0 to {rank - 1}. Correct {r!r}: {name!r}."
            )
    return [" ".join(given.get(r, "").split()) or f"term {r}" for r in range(rank)]


def _wavelengths(result: Result, preprocessing: Preprocessed | None) -> tuple[int, int] | None:
    if preprocessing and preprocessing.wavelengths:
        return preprocessing.wavelengths
    return fluorescence_modes(result.modes)


def _sample_modes(result: Result, samples: int | str | None) -> set[int]:
    """The mode given here or to the fit, and any that are called samples. Or else the first."""
    given = result.options.samples if samples is None else samples
    modes = set(called_samples(result.modes))
    if given is not None:
        modes.add(mode_index("samples", given, result.modes))
    return modes or {0}
