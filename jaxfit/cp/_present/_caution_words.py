"""The cautions in words: in a term's row, and beside whatever is computed from the term."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from jaxfit.cp._present._cautions import CANCELLING, cautioned_mode
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._spectra import emitting_below

if TYPE_CHECKING:
    from jaxfit.cp._present._result import Result


def known_cautions(result: "Result") -> tuple[tuple[str, ...], ...]:
    """For a result saved without them, those that its limit and its weights show."""
    if result.cautions is not None:
        return result.cautions
    diverging = result.limit.terms if result.limit else ()
    return tuple(
        ("diverges",) if r in diverging else ("dead",) if weight == 0 else ()
        for r, weight in enumerate(result.weights)
    )


def terms_with(result: "Result", *names: str) -> list[int]:
    """The terms that have any of these cautions."""
    return [r for r, own in enumerate(known_cautions(result)) if set(names) & set(own)]


def readings(result: "Result", unreplicated: Sequence[int] = ()) -> list[str]:
    """For each term, 'readable' or its cautions, and then any lesser remarks."""
    below, found = emitting_below(result), []
    for r, own in enumerate(known_cautions(result)):
        clear = "not examined" if result.cautions is None else "readable"
        phrases = [_phrase(result, r, name) for name in own] or [clear]
        if r in unreplicated:
            phrases.append("does not replicate")
        if r in below:
            phrases.append("emits at or below its excitation")
        if result.grounds and (count := len(result.grounds[r].unsupported)):
            rest = "1 score rests" if count == 1 else f"{count} scores rest"
            phrases.append(f"{rest} on next to no data")
        found.append("; ".join([*phrases, *result._remarks(r)]))
    return found


def caution_notes(result: "Result", terms: Iterable[int] | None = None) -> Iterator[str]:
    """A sentence for each of these terms, or of all, that cannot be read. A dead one adds none."""
    cautions = known_cautions(result)
    for r in range(result.rank) if terms is None else terms:
        if cautions[r] and cautions[r] != ("dead",):
            phrases = "; ".join(_phrase(result, r, name) for name in cautions[r])
            yield f"{unreadable_opening(r)}{phrases}."


def unreadable_opening(r: int) -> str:
    """How the note on a term begins, by which it can be found among others."""
    return f"Term {r} cannot be read: "


def unsupported_notes(result: "Result") -> Iterator[str]:
    """The fitted samples whose scores rest on next to no data, term by term."""
    mode = result.modes[cautioned_mode(result)]
    for r, own in enumerate(result.grounds or ()):
        if own.unsupported:
            labels = [mode.label(i) for i in own.unsupported]
            yield (
                f"Next to none of term {r} is observed in {listed('sample', labels)}, so its "
                "scores there mean little."
            )


def _phrase(result: "Result", r: int, name: str) -> str:
    if not result.grounds or name in ("diverges", "dead"):
        return name
    own = result.grounds[r]
    if name == "cancels":
        others = listed("term", [s for s in own.group if s != r])
        is_pair = own.congruence is not None and own.congruence < CANCELLING
        return f"cancels with {others}" + (f" (congruence {own.congruence:.2f})" if is_pair else "")
    if name == "extrapolated":
        return f"extrapolated ({own.peak_ratio:.3g} times as large where the data are missing)"
    sample = listed("sample", [result.modes[cautioned_mode(result)].label(own.sample)])
    return f"rests on one sample (leverage {own.leverage:.2f}, in {sample})"
