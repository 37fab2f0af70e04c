"""`couple`: several views, each with its own preprocessing, as one set of data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._align import label_keys
from jaxfit._labelled._coupled import (
    SAMPLES,
    Coupled,
    Placed,
    as_coupled,
    as_view,
    as_views,
    spread,
)
from jaxfit._labelled._tensor import Mode, Tensor
from jaxfit.data._carried import fill_account
from jaxfit.data._preprocessed import Preprocessed

if TYPE_CHECKING:
    from jaxfit.cp import Result, Terms


def couple(views: Mapping[str, Any], samples: str | None = None) -> "PreprocessedViews":
    """Line up views for `cp.coupled`, and keep what was done to each.

    Fit its `tensor`, and give it as the `preprocessing` to `save`, `cp.score` and `report.Report`.

    Args:
        views: By name, what `preprocess` gave for each view, or the view itself if it had none.
        samples: The name of the samples' mode, if the views all share more than one.

    >>> import numpy as np
    >>> from jaxfit.data import preprocess
    >>> x, y = np.ones((4, 3, 2)), np.arange(8.0).reshape(4, 2)
    >>> couple({"x": x, "y": preprocess(y, center=0)}).tensor.shape
    (4, 3, 2, 2)
    """
    if not isinstance(views, Mapping):
        as_views(views)  # which explains
    steps = {
        str(name): view if isinstance(view, Preprocessed) else Preprocessed(as_view(name, view))
        for name, view in views.items()
    }
    whole = as_coupled({name: own.tensor for name, own in steps.items()}, samples)
    return PreprocessedViews(whole, views=steps)


@dataclass(frozen=True, eq=False)
class PreprocessedViews(Preprocessed):
    """`tensor` holds all the views. `views` has each one's steps, and the whole has had none."""

    views: Mapping[str, Preprocessed] = field(default_factory=dict, kw_only=True)

    def undo(self, values: Any) -> dict[str, np.ndarray]:  # type: ignore
        """Each view's `values` in its original units.

        They are NaN at a level that the view lacked, if its mode was scaled or another centred.
        """
        return {name: self._widened(name).undo(values[name]) for name in self.views}

    def unscaled(self, result: "Result") -> "Terms":
        from jaxfit.cp import Terms

        if any(steps.scale for steps in self.views.values()):
            raise InputError(
                "Each view has scales of its own, so the loadings that they share cannot take them "
                "back. Leave out the preprocessing, for the loadings as they were fitted."
            )
        return Terms(result.weights, result.factors)

    def fill(self, source: Any, result: "Result") -> dict[str, Tensor]:  # type: ignore
        """Each view of the `source` as it was measured, with its gaps and absent samples filled."""
        from jaxfit import cp

        modelled, filled = self.undo(cp.fill(self.tensor, result)), {}
        for name, view in as_views(source).items():
            steps = self.views[name]
            measured = np.where(steps._unmeasured(), np.nan, steps._measured(view))
            measured = self._on_all_levels(name, measured, broadcasts=False)
            values = np.where(np.isnan(measured), modelled[name], measured)
            notices = fill_account(np.isnan(measured), np.isnan(values))
            filled[name] = Tensor(values, self.tensor.tensor(name).modes, notices)
        return filled

    def _applied(
        self, new_samples: Any, along: int, smooth: Sequence[int] = ()
    ) -> dict[str, Tensor]:
        """New samples in any of the views, each treated as its original was."""
        treated = as_views(new_samples)
        for name in treated.keys() & self.views.keys():
            steps = self.views[name]
            if steps._has_steps():  # Otherwise it may also lack levels, or have another view's.
                axes = self._axes(name)
                own = [axis for axis, n in enumerate(axes) if n in smooth]
                treated[name] = steps._applied(treated[name], axes.index(SAMPLES), own)
        return treated

    def using(self, **sources: Any) -> "PreprocessedViews":  # type: ignore
        """For the views that had fluorescence corrections."""
        corrected = {n: s.using(**sources) for n, s in self.views.items() if s.corrections}
        if not corrected and any(source is not None for source in sources.values()):
            raise InputError("No view had a fluorescence correction. Leave out its sources.")
        return replace(self, views={**self.views, **corrected})

    def _axes(self, name: str) -> tuple[int, ...]:
        return self.tensor.views[name].axes

    def _widened(self, name: str) -> Preprocessed:
        """A view's steps, on the levels of all the views."""
        steps, whole = self.views[name], self.tensor.tensor(name)
        if whole.shape != steps.tensor.shape and steps.corrections is not None:
            raise InputError(
                f"The fluorescence corrections of {name!r} cannot be undone for the samples that "
                "it lacks. Use cp.fill, for the model's values in the corrected units."
            )
        offsets, scales = (
            tuple(self._on_all_levels(name, array) for array in arrays)
            for arrays in (steps.offsets, steps.scales)
        )
        transform = steps.transform
        if transform is not None and transform.means is not None:
            transform = replace(transform, means=self._on_all_levels(name, transform.means))
        return replace(steps, tensor=whole, offsets=offsets, scales=scales, transform=transform)

    def _on_all_levels(self, name: str, array: np.ndarray, broadcasts: bool = True) -> np.ndarray:
        """An array over a view's own levels. If it `broadcasts`, an axis of length 1 stays so."""
        own, whole = self.views[name].tensor, self.tensor.tensor(name)
        levels, shape = [], []
        for axis, length in enumerate(array.shape):
            stays = broadcasts and length == 1
            levels.append([0] if stays else _places(own.modes[axis], whole.modes[axis], length))
            shape.append(1 if stays else whole.shape[axis])
        return spread(array, list(map(np.array, levels)), shape)


def without_data(result: Any, views: Mapping[str, Preprocessed] | None) -> PreprocessedViews:
    """For a coupled `result` whose data are not at hand. They are all NaN."""
    placed = {
        own.name: Placed(np.broadcast_to(np.nan, [result.shape[n] for n in own.axes]), own.axes)
        for own in result.records
    }
    whole = Coupled(placed, result.modes, result.shape, result._views.reads)
    return PreprocessedViews(
        whole, views=views or {n: Preprocessed(whole.tensor(n)) for n in placed}
    )


def _places(own: Mode, whole: Mode, length: int) -> list[int]:
    """Where a view's levels lie among those of all the views."""
    have, want = label_keys(own, whole)
    if not have or have == want:
        return list(range(length))
    place = {key: level for level, key in enumerate(want)}
    return [place[key] for key in have]
