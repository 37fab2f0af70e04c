"""What is known of one solution."""

import enum
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field, replace

import numpy as np
from jaxtyping import Float

from jaxfit.cp._divergence._curves import Curve
from jaxfit.cp._problem._model import Model
from jaxfit.cp._solvers._driver import Status
from jaxfit.cp._tolerances import EXACT, SAME_ERROR


class Verdict(enum.StrEnum):
    """Each compares equal to its text."""

    OPTIMUM = "optimum"
    NO_OPTIMUM = "no_optimum"
    UNDECIDED = "undecided"

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True, eq=False)
class Block:
    """What a group of cancelling `terms` tends to: `core`, multiplied in each mode by its basis.

    Each of the `bases` has orthonormal columns, with the pattern that the terms share first.
    Coupled views have a block each, whose basis is one column of zeros in the other views' modes.
    """

    terms: tuple[int, ...]
    bases: tuple[Float[np.ndarray, "levels vectors"], ...]
    core: Float[np.ndarray, "*vectors"]

    @property
    def modes(self) -> tuple[int, ...]:
        """Those of its view."""
        return tuple(n for n, basis in enumerate(self.bases) if np.any(basis))


@dataclass(frozen=True)
class Growth:
    """Where a `term` grows for ever: the entries that have one of the `levels` of each mode.

    `labels` has the same levels by name, under the names of the modes.
    """

    term: int
    levels: tuple[tuple[int, ...], ...]
    labels: dict[str, tuple[str | float, ...]] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Limit:
    """The error at term size s is `distance` + `constant` / s ** `exponent`, as `terms` diverge.

    `kind` says how they do. Terms that are "cancelling" have one of the `blocks` for each group.
    Those hold arrays and are not a field, so `dataclasses.asdict` still gives plain JSON. Terms
    that grow on "unobserved" entries have one of the `regions` each. Under "separation" those are
    the slices in which entries run off. "cancelling_and_unobserved" has some terms of each kind.
    Where no such law is known, `constant` and `exponent` are
    NaN. Where the law is far off for the model returned, `holds_from` is the least size at which it
    was seen to hold, and otherwise zero.
    """

    distance: float
    constant: float
    exponent: float
    terms: tuple[int, ...]
    kind: str = "cancelling"
    blocks: InitVar[tuple[Block, ...]] = ()
    regions: tuple[Growth, ...] = ()
    holds_from: float = 0.0

    def __post_init__(self, blocks: tuple[Block, ...]) -> None:
        vars(self)["blocks"] = tuple(blocks)

    @property
    def has_law(self) -> bool:
        return not math.isnan(self.constant)

    def error_at(self, size: float | np.ndarray) -> float | np.ndarray:
        return self.distance + self.constant / size**self.exponent


@dataclass(frozen=True)
class Finding:
    """A solution and what is known of it. With a `limit`, `value` and `curves` are the limit's.

    `approach` then gives a finite model for any growth above 1, which tends to the limit as the
    growth does to infinity. A law is tested on those models, and is dropped without them.
    """

    model: Model
    value: float
    status: Status
    verdict: Verdict = Verdict.UNDECIDED
    limit: Limit | None = None
    curves: Sequence[Curve] = ()
    notices: tuple[str, ...] = ()
    approach: Callable[[float], Model] | None = None
    # The limit's own finite model, where this one is a rival that is shown in its place.
    replaces: Model | None = None

    @property
    def error(self) -> float:
        return error_of(self.value)

    @property
    def is_open(self) -> bool:
        """Whether it is undecided, and has not been given up."""
        return self.verdict == Verdict.UNDECIDED and self.status != Status.ABANDONED

    @property
    def is_exact(self) -> bool:
        return abs(self.value) <= EXACT**2


def error_of(value: float) -> float:
    """The objective's square root. Under a loss other than squares it can round below zero."""
    return math.copysign(math.sqrt(abs(value)), value)


def no_worse(value: float, than: float) -> bool:
    return error_of(value) <= error_of(than) + SAME_ERROR * abs(error_of(than)) + EXACT


def blocks_of(limit: Limit) -> tuple[Block, ...]:
    return vars(limit).get("blocks", ())


def lawless(limit: Limit) -> Limit:
    return replace(limit, constant=math.nan, exponent=math.nan, blocks=blocks_of(limit))


def with_law_from(limit: Limit, size: float) -> Limit:
    """The size is rounded up to one digit, which is all that is known of it."""
    unit = 10.0 ** math.floor(math.log10(size))
    return replace(limit, holds_from=unit * math.ceil(size / unit), blocks=blocks_of(limit))


def restated(limit: Limit, numbers: Mapping[int, int], norm: float = 1.0) -> Limit:
    """With its terms given new `numbers`, for data of this `norm`."""

    def renumbered(terms: Sequence[int]) -> tuple[int, ...]:
        return tuple(sorted(numbers[r] for r in terms))

    blocks = (Block(renumbered(b.terms), b.bases, b.core * norm) for b in blocks_of(limit))
    in_order = tuple(sorted(blocks, key=lambda block: block.terms))
    grown = (replace(region, term=numbers[region.term]) for region in limit.regions)
    regions = tuple(sorted(grown, key=lambda region: region.term))
    return replace(limit, terms=renumbered(limit.terms), blocks=in_order, regions=regions)
