"""What was done to the data, so that it can be undone, and repeated on new samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxfit._errors import InputError, finite_number
from jaxfit._labelled._align import label_keys, lined_up, with_axes_of, with_own_levels
from jaxfit._labelled._slices import as_slices
from jaxfit._labelled._sparse import SparseTensor
from jaxfit._labelled._tensor import Tensor, as_tensor, mode_index
from jaxfit.data._carried import carried_noise, filled, kept_rows
from jaxfit.data._fluorescence._corrections import Corrections
from jaxfit.data._fluorescence._request import Request
from jaxfit.data._fluorescence._scatter import Regions, without_scatter
from jaxfit.data._fluorescence._wavelengths import wavelength_modes
from jaxfit.data._moments import mean_across
from jaxfit.data._select import Selection
from jaxfit.data._standardise import divide
from jaxfit.data._transform import Transform

if TYPE_CHECKING:
    from jaxfit.cp import Result, Terms


@dataclass(frozen=True, eq=False)
class Preprocessed:
    """A preprocessed tensor, and what was done to it. Each array broadcasts against the tensor.

    Attributes:
        tensor: The data to fit: a `Tensor`, or a `SparseTensor` if they came as one.
        center: The modes centred across, in order.
        offsets: The means subtracted, one array for each of `center`.
        scale: The modes scaled within, in order.
        scales: The divisors, one array for each of `scale`.
        mask: True where scatter was removed, or `None`.
        selection: The levels that `exclude` and `crop` kept, or `None` if they dropped none.
        transform: The transform, or `None`.
        prevalent: The levels that `prevalence` then kept, or `None` if it dropped none.
        wavelengths: The modes of emission and excitation, if a step needed them.
        corrections: Those for fluorescence, or `None`.
        ragged: Whether the data are slices whose rows do not correspond.
        zeros: True where emission was set to zero, or `None`.
        interpolated: True in the part of `mask` that was filled from its neighbours, or `None`.
    """

    tensor: Any
    center: tuple[int, ...] = ()
    offsets: tuple[np.ndarray, ...] = ()
    scale: tuple[int, ...] = ()
    scales: tuple[np.ndarray, ...] = ()
    mask: np.ndarray | None = None
    selection: Selection | None = None
    transform: Transform | None = None
    prevalent: Selection | None = None
    wavelengths: tuple[int, int] | None = None
    corrections: Corrections | None = None
    ragged: bool = False
    zeros: np.ndarray | None = None
    interpolated: np.ndarray | None = None

    def undo(self, values: Any) -> np.ndarray:
        """`values`, such as a fitted model's, in the units of the original data.

        An entry is NaN if its mean is unknown, because all that it averages was missing.
        Dropped levels do not come back.
        """
        restored = np.array(as_slices(values).tensor() if self.ragged else values, dtype=np.float64)
        if restored.shape != self.tensor.shape:
            raise InputError(
                f"undo needs values of the tensor's shape {self.tensor.shape}, "
                f"not {restored.shape}."
            )
        for divisor in reversed(self.scales):
            restored *= divisor
        for offset in reversed(self.offsets):
            restored += offset
        restored = restored if self.transform is None else self.transform.inverse(restored)
        if self.corrections is not None:
            self.corrections.undo(restored, self.tensor.modes)
        return restored

    def unscaled(self, result: "Result") -> "Terms":
        """The weights and unit-length loadings of `result`, with the scaling undone.

        Scaling within a mode divides its loadings level by level, so the fitted ones are not the
        spectra that were measured. These are. Terms keep their order, and other steps stay done.
        """
        from jaxfit.cp import Terms, as_terms
        from jaxfit.cp._exports import check_preprocessing

        if not hasattr(result, "verdict"):
            raise InputError("unscaled needs the result of a fit to the preprocessed tensor.")
        check_preprocessing(self, result)
        if self.scale and not self._unscales(result):
            raise InputError(
                "This loss has a link, so the data's scales are not factors of its loadings. Fit "
                "without scale."
            )
        factors = list(result.factors)
        for n, divisors in zip(self.scale, self.scales, strict=True):
            factors[n] = factors[n] * divisors.reshape(-1, 1)
        return as_terms(Terms(result.weights, tuple(factors)))

    def noise(self, measured: Any) -> Any:
        """`noise` for `cp.fit`, from the standard deviations of the data as they were measured.

        They are one number, or a tensor that has the source's shape, or length 1 in each mode along
        which they are constant. They lose the levels that the data lost, and get their scaling.
        """
        return carried_noise(self, measured)

    def known(self, measured: Any, samples: int | str = 0) -> Any:
        """A table from `read_known`, without the rows of the samples that were dropped.

        Only rows that have no labels need this, since those follow the order of the source.
        """
        return kept_rows(self, measured, mode_index("samples", samples, self.tensor.modes))

    def fill(self, source: Any, result: "Result") -> Tensor:
        """The `source` as it was measured, with the model's values where it is missing or masked.

        Dropped levels do not come back. An entry stays NaN if the model says nothing of it.
        """
        return filled(self, source, result)

    def apply(
        self, new_samples: Any, mode: int | str = 0, *, samples: int | str | None = None
    ) -> Any:
        """New levels of the mode `samples`, treated as the original ones were.

        Their modes and levels are lined up by name and label. The other modes lose the levels
        that were dropped, and the samples' mode loses none, so excluded samples can be scored.
        They get the stored treatment of scatter, the transform, the means across the samples and
        the scales of the other modes. A step that works inside one sample (centring across another
        mode, or scaling each sample) uses the new sample's own numbers. A single sample may come
        without its axis. Fluorescence needs each new sample's blank and absorbance: see `using`.
        `mode` is another name for `samples`.
        """
        along = mode_index("samples", mode if samples is None else samples, self.tensor.modes)
        return self._applied(new_samples, along)

    def _applied(self, new_samples: Any, along: int, smooth: Sequence[int] = ()) -> Any:
        """In `smooth` modes the new samples may have levels of their own."""
        self._check_takes_new_levels(along)
        if self.ragged and isinstance(new_samples, list | tuple | Mapping):
            new_samples = as_slices(new_samples).tensor()
        new = with_axes_of(new_samples, self.tensor.modes, along)
        refuse_if_sparse(new, self._filling_steps())
        own = [n for n in smooth if not self._goes_by_level(n, along)]
        for n in set(smooth) - set(own):
            self._refuse_other_levels(new, n)
        new = self._working_copy(self._corrected(new, along, own))
        new = new if self.transform is None else self.transform.forward(new)[0]
        new = new if self.prevalent is None else self.prevalent.narrow(new, along)
        for n, offset in zip(self.center, self.offsets, strict=True):
            new.values[...] -= offset if n == along else mean_across(new.values, n)
        for n, divisors in zip(self.scale, self.scales, strict=True):
            divide(new, n, None if n == along else divisors)
        return new

    def using(
        self,
        *,
        blank: Any = None,
        absorbance: Any = None,
        path_length: float | None = None,
        dilution: Any = None,
    ) -> "Preprocessed":
        """The same steps, with the blank, absorbance and dilution of the samples for `apply`.

        The arguments are those of `preprocess`. Without a blank, new samples get one that comes
        among them, or else the original one if there was only one.
        """
        old = self.corrections
        if blank is not None and not (old and old.subtracts):
            raise InputError("No blank was subtracted from the fitted data. Leave out blank.")
        if (absorbance is not None or path_length is not None) and not (old and old.path_length):
            raise InputError("The fitted data had no inner-filter correction. Give no absorbance.")
        if old is None and dilution is not None:
            wavelengths = self.wavelengths or wavelength_modes(self.tensor.modes, None, None)
            old = Request().planned(self.tensor.modes, wavelengths)
        if old is None:
            return self
        length = (
            old.path_length if path_length is None else finite_number("path_length", path_length)
        )
        sources = (None if isinstance(blank, bool) else blank, absorbance)
        new = replace(
            old, sources=sources, path_length=length, finds_blanks=old.finds_blanks or blank is True
        )
        new = replace(new, dilution=dilution, dilutes=old.dilutes or dilution is not None)
        return replace(self, corrections=new)

    def _unscales(self, result: "Result") -> bool:
        """Whether there is a scaling that the loadings of `result` can take back."""
        from jaxfit.cp._exports import is_additive

        return bool(self.scale) and is_additive(result.options.loss_name)

    def _has_steps(self) -> bool:
        steps = self.selection, self.transform, self.prevalent, self.wavelengths
        return bool(self.center or self.scale or any(steps))

    def _filling_steps(self) -> dict[str, Any]:
        return {
            "Centring": self.center,
            "The centred log-ratio": self.transform and self.transform.mode is not None,
            "A fluorescence mask or correction": self.wavelengths or self.mask is not None,
        }

    def _regions(self) -> Regions:
        return Regions(self.mask, self.zeros, self.interpolated)

    def _working_copy(self, tensor: Any) -> Any:
        """The copy, with its scatter treated, that the later steps work in."""
        if self.wavelengths is not None:
            return without_scatter(tensor, self.wavelengths, self._regions())
        # A file of version 1 has a mask, and does not say which modes are wavelengths.
        values = tensor.values
        masked = values.copy() if self.mask is None else np.where(self.mask, np.nan, values)
        return replace(tensor, values=masked)

    def _unmeasured(self) -> np.ndarray:
        """True where `tensor` is missing, or holds a zero or an interpolation for scatter."""
        unmeasured = np.isnan(self.tensor)
        for region in self._regions():
            unmeasured |= region is not None and region
        return unmeasured

    def _goes_by_level(self, n: int, along: int) -> bool:
        """Whether new samples need a number that was stored for each level of mode n."""
        is_rare = self.prevalent is not None and n in self.prevalent.narrowed
        is_part = self.transform is not None and self.transform.mode == n
        is_scattered = self.wavelengths is not None or self.mask is not None
        return along in self.center or n in self.scale or is_rare or is_part or is_scattered

    def _refuse_other_levels(self, new: Any, n: int) -> None:
        mode = (self.selection or self.prevalent or self.tensor).modes[n]
        have, had = label_keys(new.modes[n], mode) if n < len(new.modes) else ((), ())
        if had and not set(have) <= set(had):
            raise InputError(
                f"The new samples have levels of {mode.name} that the fitted data did not, and the "
                f"preprocessing stored a mean, a scale or a mask for each {mode.name}. Refit with "
                f"no centring across the samples, and no scaling within {mode.name}."
            )

    def _corrected(self, new: Any, along: int, own: Sequence[int]) -> Any:
        if self.corrections is None:
            return self._lined_up(new, along, own)
        new, blanks = self.corrections.apart(new)
        new, grid = self._lined_up(new, along), (self.selection or self.tensor).modes
        return self.corrections.of(new, blanks, grid, range(new.shape[along])).forward(new)

    def _measured(self, source: Any) -> Tensor:
        """The data that were preprocessed, on the grid of `tensor` and in the units of `undo`."""
        source = as_tensor(source, fewest_modes=2)
        source = source if self.corrections is None else self.corrections.apart(source)[0]
        kept = self._lined_up(source, None)
        return kept if self.prevalent is None else self.prevalent.narrow(kept)

    def _check_takes_new_levels(self, along: int) -> None:
        mode = f"Mode {along} ({self.tensor.modes[along].name})"
        if any(region is not None and region.shape[along] > 1 for region in self._regions()):
            role = "the wavelengths that place the scatter mask"
        elif self.corrections is not None and along in self.corrections.axes[1:]:
            role = "the wavelengths of the fluorescence corrections"
        elif self.transform is not None and self.transform.mode == along:
            role = "the parts of each composition"
        else:
            return
        raise InputError(
            f"{mode} holds {role}, so it cannot take new levels. Give the mode of the samples."
        )

    def _lined_up(self, new_samples: Any, along: int | None, own: Sequence[int] = ()) -> Any:
        """On the grid that the data had before the rare levels were dropped, but in modes `own`."""
        grid = self.prevalent or self.tensor
        new = with_axes_of(new_samples, grid.modes, along)
        new = new if self.selection is None else self.selection.narrow(new, along, own)
        modes, shape = with_own_levels(new, grid.modes, grid.shape, along, own)
        if self._leaves_rows_free() and len(new.shape) == 3:
            modes[1], shape[1] = new.modes[1], new.shape[1]
        return lined_up(new, modes, shape, along)

    def _leaves_rows_free(self) -> bool:
        """Whether new slices may have rows of their own, since no step went by the old ones."""
        chosen = any(1 in step.narrowed for step in (self.selection, self.prevalent) if step)
        return self.ragged and not (chosen or self.wavelengths)


def refuse_if_sparse(tensor: Tensor | SparseTensor, steps: dict[str, Any]) -> None:
    """Refuse each of `steps` that is wanted, since it would fill a sparse tensor."""
    for step in (s for s, wanted in steps.items() if wanted and isinstance(tensor, SparseTensor)):
        raise InputError(
            f"{step} would give a value to every entry that is now zero, and sparse data are never "
            "made dense. Leave it out (log1p, sqrt and scaling keep the zeros) or, if the data fit "
            "in memory, read them with --no-sparse (sparse=False in data.read)."
        )
