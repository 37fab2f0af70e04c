"""Checking the arguments of `fit`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxfit._errors import InputError, finite_number, whole_number
from jaxfit._labelled._tensor import Mode, mode_index
from jaxfit.cp._present._terms import as_terms
from jaxfit.cp._problem._losses import Huber, as_loss, name_of
from jaxfit.cp._problem._losses._refusals import constrained
from jaxfit.cp._problem._model import Model
from jaxfit.cp._search._options import Options, free_parameters

DEFAULT_STARTS = 32
_MOST_ENTRIES = 1 << 27  # In the starts' factors, or in Newton's blocks: 1 GiB of float64.


def checked_options(
    modes: Sequence[Mode], shape: Sequence[int], asked: Mapping[str, Any]
) -> Options:
    """`Options` from the arguments as the user gave them."""
    bound, orthogonal, fixed = asked["bound"], asked["orthogonal"], asked["fixed"] or {}
    loss = as_loss(asked["loss"])
    if not isinstance(fixed, Mapping):
        raise InputError("fixed must map each mode to its factor, as in fixed={0: matrix}.")
    limit = asked.get("time_limit")
    options = Options(
        rank=whole_number("rank", asked["rank"], 1),
        starts=whole_number("starts", asked["starts"], 1),
        seed=whole_number("seed", asked["seed"], 0),
        ridge=finite_number("ridge", asked["ridge"], zero_allowed=True),
        bound=None if bound is None else finite_number("bound", bound),
        nonnegative=_nonnegative(asked["nonnegative"], modes),
        orthogonal=None if orthogonal is None else mode_index("orthogonal", orthogonal, modes),
        fixed=tuple(sorted(mode_index("fixed", mode, modes) for mode in fixed)),
        loss=name_of(loss),
        delta=float(loss.delta) if isinstance(loss, Huber) else None,  # type: ignore
        time_limit=None if limit is None else finite_number("time_limit", limit),
        noise=None if asked["noise"] is None else np.array(asked["noise"], float),
    )
    if options.time_limit and jax.process_count() > 1:
        raise InputError(
            "time_limit would stop each process at a different step. Set starts instead."
        )
    _check_rank(options, shape)
    _check_memory(options, shape)
    if loss.nonnegative:
        constrained(loss, replace(options, nonnegative=()).constraints, len(modes))
        options = replace(options, nonnegative=tuple(range(len(modes))))
    return options


def fixed_factors(
    fixed: Mapping[Any, Any] | None, modes: Sequence[Mode], shape: Sequence[int], options: Options
) -> dict[int, np.ndarray]:
    factors = {}
    for mode, matrix in (fixed or {}).items():
        n = mode_index("fixed", mode, modes)
        factors[n] = factor = _array(
            f"fixed: the factor of mode {n}", matrix, (shape[n], options.rank)
        )
        if not factor.any(axis=0).all():
            raise InputError(f"fixed: the factor of mode {n} has a column of zeros. Remove it.")
        if options.loss_function.nonnegative and (factor < 0).any():
            raise InputError(
                f"fixed: the factor of mode {n} has negative entries, and loss={options.loss!r} "
                'needs every factor to be non-negative. Use loss="poisson_log" for signed ones.'
            )
        if n in options.nonnegative and (factor < 0).any():
            raise InputError(
                f"fixed: the factor of mode {n} has negative entries, and nonnegative includes "
                "that mode. List only the other modes in nonnegative."
            )
    return factors


def given_starts(init: Any, shape: Sequence[int], rank: int) -> Model:
    """A batch of models in the units of the data, from a batch or what `as_terms` takes."""
    if isinstance(init, Model) and np.ndim(init.factors[0]) == 3:
        batch, factors = np.shape(init.factors[0])[:1], init.factors
    else:
        try:
            weights, (first, *others) = as_terms(init)
        except InputError as error:
            raise InputError(f"init: {error}") from error
        batch, factors = (), (first * weights, *others)
    if len(factors) != len(shape):
        raise InputError(f"init has {len(factors)} factors, and needs {len(shape)}, one a mode.")
    checked = (
        _array(f"init: factor {n}", f, (*batch, shape[n], rank)) for n, f in enumerate(factors)
    )
    return Model(factor if batch else factor[None] for factor in checked)


def _nonnegative(asked: Any, modes: Sequence[Mode]) -> tuple[int, ...]:
    if asked is None or isinstance(asked, bool | np.bool_):
        return tuple(range(len(modes))) if asked else ()
    several = isinstance(asked, Iterable) and not isinstance(asked, str)
    return tuple(
        sorted({mode_index("nonnegative", m, modes) for m in (asked if several else [asked])})
    )


def _array(name: str, given: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(given)
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {array.shape}.")
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise InputError(f"{name} must hold finite real numbers.")
    return array.astype(float)


def excess_parameters(options: Options, counts: Sequence[np.ndarray]) -> tuple[str, ...]:
    """A notice, if the entries that each slice `counts` are too few to determine the model."""
    parameters = free_parameters(options, list(map(np.count_nonzero, counts)))
    entries = int(counts[0].sum())
    if parameters <= entries:
        return ()
    return (
        f"Rank {options.rank} has {parameters} free parameters, and the data have {entries} "
        "entries, too few to determine them. The fit may be slow. Lower the rank.",
    )


def _check_rank(options: Options, shape: Sequence[int]) -> None:
    """A term for each fibre along the longest mode gives any tensor exactly."""
    most = math.prod(shape) // max(shape)
    # Fixed factors may repeat their columns, and small terms can need more of them.
    if options.rank > most and not (options.fixed or options.bound or options.ridge):
        raise InputError(
            f"rank {options.rank} is more than any tensor of shape {tuple(shape)} can need, which "
            f"is {most} at the very most. Lower the rank."
        )


def _check_memory(options: Options, shape: Sequence[int]) -> None:
    rows, rank = sum(shape), options.rank
    for name, entries in (("rank", rows * rank * rank), ("starts", rows * rank * options.starts)):
        if entries > _MOST_ENTRIES:
            raise InputError(
                f"{name} {getattr(options, name)} is too large for data of shape {tuple(shape)}: "
                f"(sum of the modes' lengths) × rank × {name} is {entries:.3g}, and the limit is "
                f"{_MOST_ENTRIES:.3g}. Lower {name}."
            )
