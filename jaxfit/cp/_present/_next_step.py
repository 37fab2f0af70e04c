"""The one thing to do next. It is never something that the fit's options show to be done."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jaxfit._labelled._roles import ZEROS_SET, fluorescence_modes
from jaxfit.cp._present._caution_words import terms_with
from jaxfit.cp._present._cautions import cautioned_mode
from jaxfit.cp._present._cut_short import RAN_OUT
from jaxfit.cp._present._explain import BOUND_HOLDS, NOT_UNIQUE, SPARE_TERMS, WITHIN_NOISE
from jaxfit.cp._present._limit_words import LIMIT_WORDS
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._ridge_path import NO_PREDICTION
from jaxfit.cp._present._spectra import emitting_below
from jaxfit.cp._search._schedule import ENOUGH_AGREEING
from jaxfit.cp._tolerances import EXACT

if TYPE_CHECKING:
    from jaxfit.cp._present._result import Result

_CHECK = "Check the data and the constraints."


def next_step(result: "Result", unreplicated: Sequence[int] | None = None) -> str:
    """The most pressing first. `unreplicated` is None unless the terms were tested on halves."""
    if result.verdict == "undecided" and result.reason.startswith(RAN_OUT):
        return "Raise the time limit, or start again from this fit with init (--init)."
    if not result.sizes.any():
        is_ridged = result.options.ridge and result.error > 0
        return "Every term is zero. " + ("Lower the ridge." if is_ridged else _CHECK)
    if unreadable := terms_with(result, "diverges", "cancels", "extrapolated"):
        return f"{_what_to_read(result, unreadable)} {cure(result)}"
    if result.verdict == "undecided":
        return f"Treat these terms as provisional. {cure(result)}"
    if dead := terms_with(result, "dead"):
        return f"Lower the rank to {result.rank - len(dead)}."
    if lone := terms_with(result, "one_sample"):
        return _look_at_samples(result, lone)
    if unreplicated:
        return f"Do not publish {listed('term', unreplicated)} without more samples."
    is_rare = result.agreeing < ENOUGH_AGREEING and result.error > EXACT
    if is_rare and unreplicated is None:  # Halves that find the same terms are evidence enough.
        return f"Refit with more starts than {result.options.starts}: too few found this solution."
    return _doubt(result) or _publish(unreplicated is not None)


def cure(result: "Result") -> str:
    """For terms that grow, cancel or lie in the gaps: the first remedy that is not yet taken."""
    lacks_zeros = not any(notice.startswith(ZEROS_SET) for notice in result.notices)
    in_gaps = terms_with(result, "extrapolated") or (result.limit and result.limit.regions)
    zeros = "set the emission below the excitation to zero, with zero_below=True (--zero-below)"
    remedies = {
        'refit with ridge="auto" (--ridge auto)': result.ridge_path is None,
        zeros: in_gaps and lacks_zeros and fluorescence_modes(result.modes),
    }
    if open_ones := [remedy for remedy, is_open in remedies.items() if is_open]:
        return f"For terms that can all be read, {', or '.join(open_ones)}."
    if result.rank > 1:
        return "The ridge that the data favour does not cure this, so lower the rank."
    return "The ridge that the data favour does not cure this, so leave out the emptiest slices."


def _what_to_read(result: "Result", unreadable: list[int]) -> str:
    terms = listed("term", unreadable)
    if result.limit is not None and set(result.limit.terms) == set(unreadable):
        return LIMIT_WORDS[result.limit.kind].advice(result.limit)
    if {r for block in result.blocks for r in block.terms} == set(unreadable):
        return (
            f"Do not interpret {terms} one by one. Read their sum, as a shared pattern and its "
            "contrasts."
        )
    return f"Do not interpret {terms}."


def _look_at_samples(result: "Result", lone: list[int]) -> str:
    mode, grounds = result.modes[cautioned_mode(result)], result.grounds or ()
    labels = list(dict.fromkeys(mode.label(grounds[r].sample) for r in lone))
    return (
        f"Look at {listed('sample', labels)} of {mode.name}. Leave out what is faulty, with "
        "exclude (--exclude), and refit; otherwise do not take "
        f"{listed('term', lone)} to describe the other samples."
    )


def _doubt(result: "Result") -> str | None:
    """What to do about a fit whose terms have no caution, and that is in doubt all the same."""
    lower = "Try a lower rank." if result.rank > 1 else _CHECK
    steps = {
        SPARE_TERMS: "Lower the rank, since fewer terms fit these data exactly.",
        NOT_UNIQUE: f"Do not rely on these loadings, since others may fit as well. {lower}",
        NO_PREDICTION: "Take these terms as a description only: they do not predict hidden data.",
        RAN_OUT: "Raise the time limit, since a better solution may have been missed.",
        BOUND_HOLDS: "Read the loadings but not the weights, since the bound sets a term's size.",
        WITHIN_NOISE: f"Not every term stands clear of the noise (see the note). {lower}",
    }
    if below := list(emitting_below(result)):
        return (
            f"Do not take {listed('term', below)} for fluorescence. Look for scatter that is left "
            "in the data, or lower the rank."
        )
    return next((step for words, step in steps.items() if _is_noted(result, words)), None)


def _is_noted(result: "Result", words: str) -> bool:
    return any(words in notice for notice in result.notices)


def _publish(replicated: bool) -> str:
    if replicated:
        return "Read the loadings."
    return (
        "Read the loadings. Before you publish them, see that they replicate, with cp.choose_rank "
        "(jaxfit rank)."
    )
