"""Checking the arguments of `fit`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxfit._errors import InputError, finite_number, whole_number
from jaxfit._labelled._tensor import Mode, mode_index
from jaxfit.cp._arrays import real_array
from jaxfit.cp._present._terms import as_terms
from jaxfit.cp._problem._losses import as_loss, name_of
from jaxfit.cp._problem._losses._refusals import constrained
from jaxfit.cp._problem._model import Model
from jaxfit.cp._search._options import Options
from jaxfit.cp._smooth._splines import FEWEST_SPLINES, Splines

_MOST_ENTRIES = 1 << 27  # In the starts' factors, or in Newton's blocks: 1 GiB of float64.
FIRST_RIDGE = 1e-3  # Where the path of ridge="auto" begins.


@dataclass(frozen=True)
class Request:
    """The keywords of `fit`, as the user gave them."""

    rank: Any
    starts: Any = None
    seed: Any = 0
    ridge: Any = 0.0
    bound: Any = None
    nonnegative: Any = False
    orthogonal: Any = None
    fixed: Any = None
    init: Any = None
    mesh: Any = None
    progress: bool = False
    noise: Any = None
    loss: Any = "squares"
    delta: Any = None
    time_limit: Any = None
    weights: Any = None
    samples: Any = None
    smooth: Any = None

    @property
    def chooses_ridge(self) -> bool:
        return isinstance(self.ridge, str) and self.ridge == "auto"

    def sets(self, name: str) -> bool:
        """Whether this keyword asks for anything but its default."""
        value, default = getattr(self, name), getattr(Request, name)
        is_idle = value is default or (isinstance(value, str | dict) and value in (default, {}))
        return not is_idle


def checked_options(modes: Sequence[Mode], asked: Request, starts: int) -> Options:
    """`starts` is the number to use if none was asked for."""
    loss = as_loss(asked.loss, asked.delta)
    fixed = asked.fixed or {}
    if not isinstance(fixed, Mapping):
        raise InputError("fixed must map each mode to its factor, as in fixed={0: matrix}.")

    def optional(name: str, check: Callable[[str, Any], Any]) -> Any:
        value = getattr(asked, name)
        return None if value is None else check(name, value)

    options = Options(
        rank=whole_number("rank", asked.rank, 1),
        starts=whole_number("starts", starts if asked.starts is None else asked.starts, 1),
        seed=whole_number("seed", asked.seed, 0),
        ridge=_ridge(asked),
        bound=optional("bound", finite_number),
        nonnegative=_nonnegative(asked.nonnegative, modes),
        orthogonal=optional("orthogonal", partial(mode_index, modes=modes)),
        fixed=tuple(sorted(mode_index("fixed", mode, modes) for mode in fixed)),
        loss=name_of(loss),
        time_limit=optional("time_limit", finite_number),
        samples=optional("samples", partial(mode_index, modes=modes)),
        noise=optional("noise", lambda name, noise: real_array(name, noise).astype(float)),
    )
    options = replace(options, smooth=_smooth(asked.smooth, modes, options))
    for n in set(options.smooth or ()) & set(options.fixed):
        raise InputError(
            f"{modes[n].name} cannot be both smooth and fixed: a fixed factor is not fitted, so it "
            "has no splines to choose. Leave it out of one of them."
        )
    if options.time_limit and jax.process_count() > 1:
        raise InputError(
            "time_limit would stop each process at a different step. Set starts instead."
        )
    if loss.nonnegative:
        constrained(loss, replace(options, nonnegative=()).constraints, len(modes))
        options = replace(options, nonnegative=tuple(range(len(modes))))
    return replace(options, **loss.settings)


def _ridge(asked: Request) -> float:
    if asked.chooses_ridge and jax.process_count() > 1:
        raise InputError('ridge="auto" needs all the data in one process. Give a number.')
    if asked.chooses_ridge:
        return FIRST_RIDGE
    if isinstance(asked.ridge, str):
        raise InputError(f'ridge must be a number, such as 1e-4, or "auto", not {asked.ridge!r}.')
    return finite_number("ridge", asked.ridge, zero_allowed=True)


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


def _by_smooth_mode(asked: Any, modes: Sequence[Mode]) -> dict[int, Any]:
    """`smooth` by the modes' indices, in their order."""
    if not isinstance(asked, Mapping | None):
        raise InputError(
            'smooth must map each mode to its number of splines, as in smooth={"day": 6} or '
            'smooth={1: "auto"}.'
        )
    counts = {mode_index("smooth", mode, modes): count for mode, count in (asked or {}).items()}
    if len(counts) < len(asked or {}):
        raise InputError("smooth names one mode twice. Give each mode one number of splines.")
    return dict(sorted(counts.items()))


def open_modes(asked: Any, modes: Sequence[Mode]) -> list[int]:
    """The smooth modes whose number of splines is left to be chosen."""
    counts = _by_smooth_mode(asked, modes).items()
    found = [n for n, count in counts if isinstance(count, str) and count == "auto"]
    if found and jax.process_count() > 1:
        raise InputError('smooth: "auto" needs all the data in one process. Give a number.')
    return found


def _smooth(asked: Any, modes: Sequence[Mode], options: Options) -> dict[int, int] | None:
    """A number that is left to be chosen starts at the fewest that will do."""
    counts = _by_smooth_mode(asked, modes)
    for n in open_modes(asked, modes):
        counts[n] = max(FEWEST_SPLINES, options.rank * (n == options.orthogonal))
    for n, count in counts.items():
        name = f'smooth: the number of cubic splines in {modes[n].name}, if not "auto",'
        counts[n] = whole_number(name, count, FEWEST_SPLINES)
    return counts or None


def check_smooth(options: Options, modes: Sequence[Mode], shape: Sequence[int]) -> None:
    for n, count in (options.smooth or {}).items():
        Splines.along(modes[n], shape[n], count)
        if n == options.orthogonal and count < options.rank:
            raise InputError(
                f"orthogonal: {count} splines in {modes[n].name} are too few for {options.rank} "
                "orthogonal columns. Lower the rank, or use more splines."
            )


def _array(name: str, given: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(given)
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {array.shape}.")
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise InputError(f"{name} must hold finite real numbers.")
    return array.astype(float)


def check_memory(options: Options, shape: Sequence[int]) -> None:
    rows, rank = sum(shape), options.rank
    for name, entries in (("rank", rows * rank * rank), ("starts", rows * rank * options.starts)):
        if entries > _MOST_ENTRIES:
            raise InputError(
                f"{name} {getattr(options, name)} is too large for data of shape {tuple(shape)}: "
                f"(sum of the modes' lengths) × rank × {name} is {entries:.3g}, and the limit is "
                f"{_MOST_ENTRIES:.3g}. Lower {name}."
            )
