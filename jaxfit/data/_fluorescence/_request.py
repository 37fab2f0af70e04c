"""The arguments of `preprocess` that ask for fluorescence corrections."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jaxfit._errors import InputError, finite_number
from jaxfit._labelled._tensor import Mode
from jaxfit.data._fluorescence._absorbance import baseline_band
from jaxfit.data._fluorescence._corrections import Corrections
from jaxfit.data._fluorescence._spectral import as_curve
from jaxfit.data._options import option


@dataclass(frozen=True)
class Request:
    """The arguments as they were given. Those that do not go together are refused."""

    blank: Any = None
    subtract_blank: bool | None = None
    emission_correction: Any = None
    excitation_correction: Any = None
    absorbance: Any = None
    absorbance_baseline: Any = None
    path_length: Any = None
    raman_units: bool = False
    dilution: Any = None

    def __post_init__(self) -> None:
        if self.raman_units and not self.has_blank:
            raise InputError(
                f"Raman units come from the blank's Raman peak. Add {option('blank')}."
            )
        if self.subtract_blank is not None and not self.has_blank:
            raise InputError(f"subtract_blank says how the blank is used. Add {option('blank')}.")
        if self.subtract_blank is False and not self.raman_units:
            raise InputError(
                "A blank that is not subtracted gives only the Raman area. Add "
                f"{option('raman_units')}, or leave out the blank."
            )
        if self.absorbance is None and self.path_length is not None:
            raise InputError(
                f"path_length is that of the absorbance cell. Add {option('absorbance')}."
            )
        if self.absorbance is None and baseline_band(self.absorbance_baseline):
            raise InputError(f"The baseline is that of the absorbance. Add {option('absorbance')}.")

    @property
    def has_blank(self) -> bool:
        return self.blank is not None and self.blank is not False

    @property
    def corrects(self) -> bool:
        """Whether any correction is asked for."""
        curves = (self.emission_correction, self.excitation_correction)
        return self.has_blank or any(
            s is not None for s in (*curves, self.absorbance, self.dilution)
        )

    def planned(self, modes: Sequence[Mode], wavelengths: tuple[int, int]) -> Corrections:
        """The corrections, before they have seen a sample."""
        if len(modes) != 3:
            raise InputError(
                "Fluorescence corrections need samples, emission and excitation, and the data have "
                f"{len(modes)} modes. Correct the matrices as samples, and then arrange them."
            )
        (sample,) = set(range(3)) - set(wavelengths)
        length = finite_number("path_length", 1.0 if self.path_length is None else self.path_length)
        return Corrections(
            axes=(sample, *wavelengths),
            subtracts=self.has_blank,
            finds_blanks=self.blank is True,
            path_length=None if self.absorbance is None else length,
            raman_units=bool(self.raman_units),
            sources=(None if isinstance(self.blank, bool) else self.blank, self.absorbance),
            curves=(
                as_curve("emission_correction", self.emission_correction),
                as_curve("excitation_correction", self.excitation_correction),
            ),
            baseline=baseline_band(self.absorbance_baseline),
            subtract_blank=self.subtract_blank,
            dilutes=self.dilution is not None,
            dilution=self.dilution,
        )
