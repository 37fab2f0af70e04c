"""`preprocess`: the steps between reading and fitting, in their order."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from jaxfit._errors import InputError
from jaxfit._labelled._slices import as_slices
from jaxfit._labelled._sparse import as_sparse, is_sparse
from jaxfit._labelled._tensor import Mode, as_tensor, mode_index
from jaxfit.data._fluorescence._request import Request
from jaxfit.data._fluorescence._scatter import scatter_notices, scatter_regions, without_scatter
from jaxfit.data._fluorescence._wavelengths import wavelength_modes, with_roles
from jaxfit.data._preprocessed import Preprocessed, refuse_if_sparse
from jaxfit.data._select import Selection, chosen, losses, nonzero_shares, prevalent
from jaxfit.data._standardise import standardised
from jaxfit.data._transform import transform_named

_Modes = int | str | Iterable[int | str] | None


def preprocess(
    x: Any,
    *,
    center: _Modes = (),
    scale: _Modes = (),
    rayleigh: float | tuple[float, float] | None = None,
    raman: float | tuple[float, float] | None = None,
    emission: int | str | None = None,
    excitation: int | str | None = None,
    exclude: Mapping[Any, Any] | None = None,
    crop: Mapping[Any, Any] | None = None,
    transform: str | None = None,
    clr_mode: int | str | None = None,
    pseudocount: float | None = None,
    prevalence: Mapping[Any, float] | None = None,
    below_excitation: bool = False,
    zero_below: bool = False,
    interpolate: bool = False,
    blank: Any = None,
    absorbance: Any = None,
    path_length: float | None = None,
    raman_units: bool = False,
    subtract_blank: bool | None = None,
    emission_correction: Any = None,
    excitation_correction: Any = None,
    absorbance_baseline: bool | tuple[float, float] | None = None,
    dilution: Any = None,
    ragged: bool = False,
) -> Preprocessed:
    """Choose levels, correct fluorescence, mask, transform, drop rare levels, centre and scale.

    They run in that order, and `x` is unchanged. Only `zero_below` and `interpolate` give a value
    to an entry that is missing.

    Args:
        x: A `Tensor`, an `xarray.DataArray` or any array with two or more modes. A sparse one
            stays sparse, and a step that would fill it is refused.
        center: Modes, by index or name. The mean across each is subtracted, in the order given.
        scale: Modes. Each slice of each is divided by its root mean square, in the order given.
        rayleigh: Mask emission within this many nm of the excitation wavelength and of twice
            it. A pair gives the two orders their own widths, and 0 spares one.
        raman: Mask emission within this many nm of water's Raman line. A pair gives the first
            and the second order their widths.
        emission: The emission mode, if its name or wavelengths do not show it.
        excitation: The excitation mode, likewise.
        exclude: For a mode, the labels of the levels to drop, or their indices if it has none.
        crop: For a mode with a numeric axis, the lowest and highest label to keep.
        transform: `"log1p"`, `"sqrt"`, or `"clr"`, the centred log-ratio.
        clr_mode: The mode that holds the parts of each composition, such as the taxa.
        pseudocount: What `"clr"` adds to every entry first. The default is 1.
        prevalence: For a mode, the share of a level's observed entries that must be non-zero,
            before the transform, for it to be kept.
        below_excitation: Mask emission that is shorter than the excitation wavelength.
        zero_below: Set to zero the emission below the first Rayleigh band, or with no `rayleigh`,
            below the excitation wavelength.
        interpolate: Fill the bands of `rayleigh` and `raman` from their neighbours in the sample.
        blank: `True` to subtract from each sample the one in its folder that is named as a blank,
            or else a source or an array of blanks. Those named so are not kept as samples.
        absorbance: Corrects the inner-filter effect. A folder with a spectrum for each sample, or
            a table or an array with a column of wavelengths and then a column a sample.
        path_length: That of the absorbance cell, in cm. The default is 1.
        raman_units: Divide each sample by the area of its blank's Raman peak.
        subtract_blank: `False` takes only the Raman area from the blank. By default it is
            subtracted, except from samples whose files say that the instrument did that.
        emission_correction, excitation_correction: The instrument's spectral correction: a file or
            a table of wavelengths, and of the factors that readings are multiplied by.
        absorbance_baseline: A range in nm, over which each absorbance's mean is subtracted from
            it. `True` is 680 to 700.
        dilution: What the samples are multiplied by: a number, a factor for each name, a file of
            those, or the name of a column of their metadata.
        ragged: `x` holds slices for `cp.parafac2`, and may be a list. Centring across the slices
            then subtracts each column's mean over all their rows.

    >>> import numpy as np
    >>> x = np.arange(8.0).reshape(2, 2, 2)
    >>> prepared = preprocess(x, center=0, scale=2)
    >>> prepared.tensor.values[:, 0, 0].tolist()
    [-1.0, 1.0]
    >>> np.allclose(prepared.undo(prepared.tensor), x)
    True
    """
    x = as_slices(x).tensor() if ragged else x
    tensor: Any = as_sparse(x) if is_sparse(x) else as_tensor(x, fewest_modes=2)
    center, scale = _indices("center", center, tensor.modes), _indices("scale", scale, tensor.modes)
    if ragged and 1 in scale:
        raise InputError(
            f"scale: the levels of {tensor.modes[1].name} do not correspond between slices, so "
            "they have no scales. Scale within the slices or the columns."
        )
    function = transform_named(transform, clr_mode, pseudocount, tensor.modes)
    request = Request(
        blank=blank,
        subtract_blank=subtract_blank,
        emission_correction=emission_correction,
        excitation_correction=excitation_correction,
        absorbance=absorbance,
        absorbance_baseline=absorbance_baseline,
        path_length=path_length,
        raman_units=raman_units,
        dilution=dilution,
    )
    corrects = request.corrects
    scatter = {
        "below_excitation": below_excitation,
        "zero_below": zero_below,
        "interpolate": interpolate,
    }
    masks = rayleigh is not None or raman is not None or any(scatter.values())
    steps = Preprocessed(tensor, center, scale=scale, transform=function, ragged=bool(ragged))
    refuse_if_sparse(tensor, steps._filling_steps() | {"A fluorescence step": corrects or masks})
    wavelengths = None
    if corrects or masks:
        wavelengths = wavelength_modes(tensor.modes, emission, excitation, tensor.values)
        steps = replace(steps, wavelengths=wavelengths)
    elif emission is not None or excitation is not None:
        raise InputError(
            "emission and excitation only place a mask or a correction. Add rayleigh or raman."
        )
    if corrects and wavelengths:
        steps = replace(steps, corrections=request.planned(tensor.modes, wavelengths))
    steps = _chosen_and_corrected(steps, exclude, crop)
    if masks and wavelengths:
        regions = scatter_regions(steps.tensor.modes, wavelengths, rayleigh, raman, **scatter)
        treated = without_scatter(steps.tensor, wavelengths, regions)
        treated = _noting(treated, scatter_notices(treated, wavelengths, regions))
        steps = replace(steps, tensor=treated, **regions._asdict())
    elif center or scale:
        steps = replace(steps, tensor=steps._working_copy(steps.tensor))
    steps = _transformed_without_rare(steps, prevalence)
    tensor, offsets, scales = standardised(steps.tensor, center, scale, steps.ragged)
    if wavelengths:
        tensor = replace(tensor, modes=with_roles(tensor.modes, wavelengths))
    return replace(steps, tensor=tensor, offsets=offsets, scales=scales)


def _chosen_and_corrected(steps: Preprocessed, exclude: Any, crop: Any) -> Preprocessed:
    """The blanks are set apart first, since their Raman peak may lie in what is cropped."""
    plan = steps.corrections
    tensor, blanks = (steps.tensor, None) if plan is None else plan.apart(steps.tensor)
    selection = chosen(tensor.modes, tensor.shape, exclude, crop)
    kept = _noting(selection.narrow(tensor) if selection else tensor, losses(selection, "Left out"))
    if plan is None:
        return replace(steps, tensor=kept, selection=selection)
    sample = plan.axes[0]
    everyone = selection.narrow(tensor, but=sample) if selection else tensor
    levels = selection.kept[sample] if selection else range(tensor.shape[sample])
    made = plan.of(everyone, blanks, tensor.modes, levels)
    return replace(steps, tensor=made.forward(kept), selection=selection, corrections=made)


def _transformed_without_rare(steps: Preprocessed, prevalence: Any) -> Preprocessed:
    """Rare levels are found before the transform, and dropped after it."""
    tensor, function = steps.tensor, steps.transform
    common = prevalent(tensor.modes, tensor.shape, prevalence, partial(nonzero_shares, tensor))
    if function is not None:
        tensor, function = function.forward(tensor)
        tensor = _noting(tensor, [function.describe(tensor.modes)])
    if common is not None:
        _check_can_drop(common, steps)
        tensor = _noting(common.narrow(tensor), losses(common, "Left out as rare"))
        function = function and function.of(common)
    return replace(steps, tensor=tensor, transform=function, prevalent=common)


def _check_can_drop(common: Selection, steps: Preprocessed) -> None:
    fixed = steps.corrections.axes if steps.corrections else steps.wavelengths or ()
    for n in set(common.narrowed) & set(fixed):
        raise InputError(
            f"prevalence: the fluorescence steps rest on the levels of {common.modes[n].name}. "
            "Choose them with crop or exclude."
        )


def _noting(tensor: Any, notices: Iterable[str]) -> Any:
    return replace(tensor, notices=(*tensor.notices, *notices))


def _indices(argument: str, given: _Modes, modes: Sequence[Mode]) -> tuple[int, ...]:
    if given is None:
        return ()
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(dict.fromkeys(mode_index(argument, mode, modes) for mode in several))
