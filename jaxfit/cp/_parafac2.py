"""`parafac2`: from slices whose rows do not correspond to a model and a verdict."""

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from inspect import signature
from typing import Any

from jaxfit._errors import InputError
from jaxfit._labelled._slices import Slices, as_slices
from jaxfit._precision import require_float64
from jaxfit.cp._arguments import checked_options, given_starts
from jaxfit.cp._divergence._finding import Finding, Verdict
from jaxfit.cp._present._assemble import zero_result
from jaxfit.cp._present._conclude import concluded
from jaxfit.cp._present._parafac2 import Parafac2Result, as_parafac2
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._ragged._gauge import COLUMNS, ROWS, SLICES
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._plan import place, with_fewest_terms
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._ragged import RaggedData, prepare_slices
from jaxfit.cp._search._ragged_search import draw_ragged_starts, give_signs, search_slices
from jaxfit.cp._search._starts import compile_kernels
from jaxfit.cp._solvers._driver import Status

DEFAULT_STARTS = 8


def parafac2(
    slices: Any,
    rank: int,
    *,
    starts: int | None = None,
    seed: int = 0,
    ridge: float = 0.0,
    bound: float | None = None,
    nonnegative: bool | Iterable[int | str] = False,
    init: Any = None,
    progress: bool = False,
    time_limit: float | None = None,
) -> Parafac2Result:
    """Fit a PARAFAC2 model, and say whether the best solution found is an optimum.

    Slice k is modelled as Pₖ F Dₖ Aᵀ. Each slice has its own profiles Pₖ F over its rows, and
    only the angles between them are the same in all slices.

    Args:
        slices: Matrices or data frames with the same columns, in a list or by label in a mapping.
            Or a three-way array or `data.Tensor`, whose modes are slices, rows and columns. NaN
            means missing, and a row that is wholly missing counts as absent.
        rank: The number of terms.
        starts: How many starts to try: 8, or one with `init`.
        seed: The same seed gives the same result.
        ridge: μ in ‖x − model‖² + μ Σ‖factor‖², applied to x / ‖x‖.
        bound: The largest norm that a term may have, as a multiple of ‖x‖.
        nonnegative: A list of the slices' mode, the columns' mode or both, by index or name.
        init: The first start: an earlier result, or TensorLy's `Parafac2Tensor`.
        progress: Show a progress bar on standard error.
        time_limit: Seconds after which to return the best solution so far.

    >>> import numpy as np
    >>> slices = [np.outer(np.arange(rows), [1.0, 2.0, 3.0]) for rows in (3, 4, 5)]
    >>> result = parafac2(slices, rank=1)
    >>> result.verdict, [matrix.shape for matrix in result.reconstruct()]
    ('optimum', [(3, 3), (4, 3), (5, 3)])
    """
    require_float64("cp.parafac2")
    began, slices = time.monotonic(), as_slices(slices)
    if starts is None:
        starts = DEFAULT_STARTS if init is None else 1
    asked = {"rank": rank, "starts": starts, "seed": seed, "ridge": ridge, "bound": bound}
    options = parafac2_options(
        slices, asked | {"nonnegative": nonnegative, "time_limit": time_limit}
    )
    data = replace(load_slices(slices, options), deadline=began + (options.time_limit or math.inf))
    first = draw_ragged_starts(data, options)
    if init is not None:
        given = data.narrowed(given_starts(_inner_terms(init), data.shape, options.rank))
        place(first, Model([given.factors[0] / (data.norm or 1), *given.factors[1:]]))
    return parafac2_from(first, data, options, progress)


def parafac2_with(slices: Any, **keywords: Any) -> Parafac2Result:
    """`parafac2`, from the keywords of `fit`. One that it lacks is refused, unless it is idle."""
    own = signature(parafac2).parameters
    for name, value in keywords.items():
        idle = value is None or (isinstance(value, str | dict) and value in ("squares", {}))
        if name not in own and not idle:
            raise InputError(f"PARAFAC2 does not take {name}. Leave it out.")
    return parafac2(slices, **{name: value for name, value in keywords.items() if name in own})


def parafac2_options(slices: Slices, asked: dict[str, Any]) -> Options:
    columns = slices.matrices[0].shape[1]
    shape = (len(slices.matrices), min(max(1, *map(len, slices.matrices)), columns), columns)
    unused = {"orthogonal": None, "fixed": None, "noise": None, "loss": "squares"}
    options = checked_options(slices.modes, shape, unused | asked)
    if ROWS in options.nonnegative:
        first, rows, last = (mode.name for mode in slices.modes)
        raise InputError(
            f"nonnegative: PARAFAC2 cannot keep the profiles over {rows} non-negative. List the "
            f"other modes, {first} and {last}: nonnegative=[{SLICES}, {COLUMNS}], or "
            f"--nonnegative {SLICES},{COLUMNS}."
        )
    return options


def load_slices(slices: Slices, options: Options) -> RaggedData:
    return prepare_slices(slices, options.rank, turn_columns=COLUMNS not in options.nonnegative)


def parafac2_from(
    first: Model, data: RaggedData, options: Options, progress: bool = False
) -> Parafac2Result:
    """The rest of `parafac2`, once its arguments are checked and its `first` models are drawn."""
    problem = data.problem(options)
    if data.norm == 0:
        nothing = Finding(first, 0.0, Status.FLAT, Verdict.OPTIMUM)
        return as_parafac2(zero_result(data, options, {}), data, problem, nothing)
    compile_kernels(data.rough_problem(options), first)
    give_signs(first, data, options)
    bar = Progress(progress, f"rank {options.rank}")
    found = with_fewest_terms(problem, search_slices(data, options, first, bar), first, bar)
    return as_parafac2(concluded(found, data, options, {}), data, problem, found.best)


def _inner_terms(init: Any) -> tuple[Any, Any]:
    if not hasattr(init, "projections"):
        raise InputError("init must be a result of cp.parafac2, or TensorLy's Parafac2Tensor.")
    return init.weights, list(init.factors)
