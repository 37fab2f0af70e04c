"""The models in a file, the choice of one, and the checks that every layout shares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._given import GivenModel
from jaxfit._labelled._tensor import Mode

EEM_MODES = ("sample", "emission", "excitation")  # the order of both staRdom and drEEM
NONNEGATIVE, ORTHOGONAL, FIXED = "non-negative", "orthogonal", "fixed"
_CHOOSE = "--model-variable (variable= in Python)"
_MOST_LISTED = 60


@dataclass(frozen=True)
class Stored:
    """A model in a file, which is checked only if it is chosen. `load` takes its source's name."""

    kind: str
    rank: int | None
    load: Callable[[str], GivenModel]

    def __str__(self) -> str:
        return self.kind if self.rank is None else f"{self.kind}, rank {self.rank}"


def other_kind(kind: str) -> Stored:
    """A model that is listed, so that its refusal can say what it is."""

    def refuse(source: str) -> GivenModel:
        raise InputError(f"{source} is a {kind} model. Give a CP (PARAFAC) or a PARAFAC2 model.")

    return Stored(kind, None, refuse)


def chosen(models: Mapping[str, Stored], wanted: str | None, path: Path) -> GivenModel:
    """The model of that name, or the only one in the list of that name. `:n` asks for rank n."""
    names = _matching(models, wanted or "", path.stem)
    if len(names) == 1:
        return models[names[0]].load(f"{names[0]} in {path}")
    shown = names or list(models)
    rows = [f"  {name}  ({models[name]})" for name in shown[:_MOST_LISTED]]
    rows += [f"  and {len(shown) - len(rows)} more"] if len(shown) > len(rows) else []
    fault = f"holds {len(names)} models" if names else f"has no model {wanted!r}"
    fault += f" that answer to {wanted!r}" if names and wanted else ""
    raise InputError(
        f"{path} {fault}. Choose one with {_CHOOSE}, by its name or as LIST:RANK:\n"
        + "\n".join(rows)
    )


def _matching(models: Mapping[str, Stored], wanted: str, stem: str) -> list[str]:
    if wanted in models:
        return [wanted]
    holder, _, rank = wanted.partition(":")
    starts = (f"{holder}.", f"{stem}.{holder}.")  # an .rds file's one object is named after it
    inside = [name for name in models if not holder or f"{name}.".startswith(starts)]
    return [name for name in inside if not rank or str(models[name].rank) == rank]


def given_model(
    source: str,
    factors: Sequence[np.ndarray],
    modes: Sequence[Mode] | None = None,
    weights: np.ndarray | None = None,
    **recorded: Any,
) -> GivenModel:
    """The model with unit columns, if these are the factors of one."""
    from jaxfit.cp import as_terms

    modes = tuple(modes or (Mode(f"mode {n}") for n in range(len(factors))))
    if len(factors) < 3:
        raise InputError(f"{source} has {len(factors)} modes, and a CP model has three or more.")
    ranks = [factor.shape[1] for factor in factors]
    if len(set(ranks)) > 1:
        raise InputError(
            f"{source} has factors with {ranks} columns, as a Tucker model may. A CP model has "
            "one column for each term in every mode. Give one of those."
        )
    if weights is not None and (len(weights) != ranks[0] or not np.isfinite(weights).all()):
        raise InputError(f"{source} has {ranks[0]} terms. Give one finite weight for each.")
    for mode, factor in zip(modes, factors, strict=True):
        require_finite(source, mode, factor)
    terms = as_terms((weights, list(factors)))
    return GivenModel(terms.weights, terms.factors, modes, source, **recorded)


def require_finite(source: str, mode: Mode, factor: np.ndarray) -> None:
    if factor.dtype.kind not in "biuf" or not factor.size:
        raise InputError(f"{source}: the loadings of {mode.name} are empty, or not real numbers.")
    for level, term in np.argwhere(~np.isfinite(factor))[:1].tolist():
        where = f"level {level}" if mode.labels is None else repr(mode.label(level))
        raise InputError(
            f"{source}: the loading of term {term} at {where} of {mode.name} is "
            f"{factor[level, term]} (counting from 0). Remove that level from the model, or fit "
            "it again."
        )


def with_constraints(model: GivenModel, kinds: Sequence[Sequence[str]]) -> GivenModel:
    """With `constraints` and `unsupported`, from the words that describe each mode."""
    constraints: dict[str, Any] = {"nonnegative": ()}
    unsupported = []
    for n, words in enumerate(kinds):
        if FIXED in words:  # which settles the mode, whatever else was asked of it
            constraints.setdefault("fixed", {})[n] = model.factors[n]
            continue
        for word in words:
            if word == NONNEGATIVE:
                constraints["nonnegative"] += (n,)
            elif word == ORTHOGONAL and NONNEGATIVE not in words and word not in constraints:
                constraints["orthogonal"] = n
            else:
                unsupported.append(f"{word} in {model.modes[n].name}")
    return replace(model, constraints=constraints, unsupported=tuple(unsupported))
