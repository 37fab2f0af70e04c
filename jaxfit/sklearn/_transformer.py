"""`CP`: a transformer from samples to their scores."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Float
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from jaxfit import cp, data
from jaxfit._errors import InputError
from jaxfit._labelled._tensor import mode_index


def _keywords(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function).parameters
    return {name: each for name, each in parameters.items() if each.kind == each.KEYWORD_ONLY}


_FIT, _PREPROCESS = _keywords(cp.fit), _keywords(data.preprocess)
del _FIT["samples"]  # scikit-learn takes its folds along the first mode.
_OPTIONS = _FIT | _PREPROCESS
# scikit-learn keeps each parameter as an attribute, where this one would hide the method.
_OURS = {name: "transformation" if name == "transform" else name for name in _OPTIONS}
# These name levels, and the levels of the samples differ from one fold to the next.
_BY_LEVEL = ("exclude", "crop", "prevalence", "fixed")


class CP(TransformerMixin, BaseEstimator):
    """Preprocess samples, fit a CP model to them, and give any samples their scores.

    The samples lie along the first mode of an array, a `data.Tensor` or an `xarray.DataArray`, in
    which NaN means missing. The scores are those of `cp.score`.

    Args:
        rank: The number of terms.
        **options: Any keyword of `cp.fit` or `data.preprocess`, whose `transform` is here called
            `transformation`. With `ragged=True` the samples are a list of matrices, and the model
            is that of `cp.parafac2`.

    Attributes:
        result_: The fit to the training samples, with its verdict.
        preprocessing_: What was done to them, which `transform` repeats on others.
    """

    def __init__(self, rank: int = 2, **options: Any) -> None:
        if unknown := sorted(options.keys() - _OURS.values()):
            raise TypeError(f"CP takes no {unknown[0]!r}. It takes {', '.join(_OURS.values())}.")
        self.rank = rank
        for name, parameter in _OPTIONS.items():
            setattr(self, _OURS[name], options.get(_OURS[name], parameter.default))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the preprocessing and the model from `X` alone. `y` is not used."""
        steps = data.preprocess(X, **self._given(_PREPROCESS))
        self._check_keeps_samples(steps)
        options = self._given(_FIT)
        if steps.ragged and (refused := sorted(options.keys() - _keywords(cp.parafac2).keys())):
            raise InputError(f"PARAFAC2 takes no {refused[0]}. Leave it out, or ragged.")
        # The processes of a parallel search do not inherit the caller's JAX settings.
        with jax.enable_x64(True):
            result = (cp.parafac2 if steps.ragged else cp.fit)(steps.tensor, self.rank, **options)
        self.result_, self.preprocessing_ = result, steps
        if doubt := _doubt(result):
            warnings.warn(f"{doubt} Print result_ to see what to try.", stacklevel=2)
        return self

    def transform(self, X: Any) -> Float[np.ndarray, "samples rank"]:
        """The scores. They are NaN for a sample whose observed entries do not determine them."""
        check_is_fitted(self)
        given = self._given(_PREPROCESS)
        sources = {name: given[name] for name in _keywords(data.Preprocessed.using) & given.keys()}
        steps = self.preprocessing_.using(**sources) if sources else self.preprocessing_
        with jax.enable_x64(True):
            return cp.score(X, self.result_, preprocessing=steps).values

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([f"term {r}" for r in range(self.result_.rank)], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = True
        return tags

    def _given(self, keywords: Mapping[str, inspect.Parameter]) -> dict[str, Any]:
        """Those that are not at their defaults."""
        given = {}
        for name, parameter in keywords.items():
            value = getattr(self, _OURS[name])
            if type(value) is not type(parameter.default) or value != parameter.default:
                given[name] = value
        return given

    def _check_keeps_samples(self, steps: data.Preprocessed) -> None:
        given = self._given(_OPTIONS)
        if given.get("blank") is True:
            raise InputError(
                "blank=True takes the blanks from among the samples, where a fold may not have "
                "them. Give the blanks themselves, or subtract them with data.preprocess first."
            )
        for name in _BY_LEVEL:
            modes = given[name] if isinstance(given.get(name), Mapping) else ()
            if any(mode_index(name, mode, steps.tensor.modes) == 0 for mode in modes):
                raise InputError(
                    f"{name} cannot apply to the samples here, since each fold has different "
                    "ones. Choose the samples before the pipeline."
                )


def _doubt(result: cp.Result) -> str | None:
    """Why a later step should not be read term by term."""
    if result.verdict != "optimum":
        return f"The verdict is {result.verdict.replace('_', ' ')}, so scores may mean nothing."
    cautions = enumerate(result.cautions or ())
    marked = [f"term {r} ({', '.join(own)})" for r, own in cautions if own]
    return f"The scores on {', '.join(marked)} cannot be read." if marked else None


def _with_options(signature: inspect.Signature) -> inspect.Signature:
    *named, _ = signature.parameters.values()
    options = [parameter.replace(name=_OURS[name]) for name, parameter in _OPTIONS.items()]
    return signature.replace(parameters=[*named, *options])


# scikit-learn reads an estimator's parameters from this signature.
vars(CP.__init__)["__signature__"] = _with_options(inspect.signature(CP.__init__))
