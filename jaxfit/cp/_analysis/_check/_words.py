"""A check in words: the answer, the four questions, and the next step."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from jaxfit.cp._analysis._check._thresholds import SAME_TERM, UNMOVED, reached
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._next_step import next_step
from jaxfit.cp._present._result import Result

if TYPE_CHECKING:
    from jaxfit.cp._analysis._check._findings import Check

KEY = (
    "The figures are each term's congruence with the continued fit and with the best one. From "
    f"{SAME_TERM} on, it counts as the same term."
)
_GROWTH = {
    "cancelling": "grow for ever and cancel",
    "unobserved": "grow for ever where no data were observed",
    "cancelling_and_unobserved": "grow for ever, by cancelling and where no data were observed",
    "separation": "grow for ever, since some entries are fitted better the larger they are",
}
_CAUTIONS = {"differs": "not in the best solution", "one_sample": "rests on one sample"}


class Account(NamedTuple):
    """What a terminal, a notebook and a report say of a check. `answers` follow their questions."""

    headline: str
    answers: tuple[tuple[str, str], ...]
    next_step: str
    notes: tuple[str, ...]


def account(check: "Check") -> Account:
    answers = (
        ("Had it converged?", _convergence(check)),
        ("Is there an optimum where it was heading?", _destination(check)),
        ("Do fresh starts find a better solution?", _rivals(check)),
        ("Which terms can be read?", _readable(check)),
    )
    notes = tuple(f"Note: {note}" for note in _notes(check))
    return Account(_headline(check), answers, _next_step(check), notes)


def reading(check: "Check", r: int) -> str:
    if check.data_differ:
        return "not judged"
    own = "; ".join(_CAUTIONS.get(name, name) for name in check.cautions[r])
    return own or ("provisional" if check.readable is None else "readable")


def _headline(check: "Check") -> str:
    if check.data_differ:
        return "These are probably not the data that the model was fitted to, so it is not judged."
    if check.converged is None and check.doubts:
        return "The model may have been fitted under other settings, so this check is provisional."
    if check.continued.verdict == "no_optimum":
        state = "The model was heading for a limit, and not for a fit"
    elif check.converged is None:
        state = "It is undecided whether the model had converged"
    elif check.converged:
        state = "The model had converged"
    else:
        quite = "quite " * (min(check.moves) >= SAME_TERM)
        state = f"On these data, the model had not {quite}converged"
    if check.beaten:
        state += f", {'but' if check.converged else 'and'} a better solution exists"
    if check.readable is None:
        return f"{state}."
    count, rank = sum(check.readable), len(check.readable)
    if rank == 1:
        return f"{state}. Its one term {'can' if count else 'cannot'} be read."
    if count == rank:
        return f"{state}. {'Both of its' if rank == 2 else f'All {rank} of its'} terms can be read."
    return (
        f"{state}. {count or ('Neither' if rank == 2 else 'None')} of its {rank} terms can be read."
    )


def _convergence(check: "Check") -> str:
    own, least = f"{check.error:.6g}", f"{reached(check.continued):.6g}"
    if check.data_differ:
        return (
            f"These data cannot show. Its error on them is {own}, where a fit that starts from it "
            f"reaches {least}. A gap so wide more likely comes from the data or their "
            "preprocessing than from the model, unless its fit took only a few steps."
        )
    towards = "towards" if check.continued.limit else "to"
    errors = f"Its error is {own}, and goes {towards} {least} when the fit is continued."
    answer = {True: "Yes.", False: "No.", None: "Undecided."}[check.converged]
    if check.converged is False and check.given.converged:
        count = f" after {check.given.iterations} iterations" if check.given.iterations else ""
        answer = f"No, although its own tool said so{count}."
    if check.continued.limit:  # Its terms are compared with those of a model that stands in.
        return f"{answer} {errors}"
    return " ".join([answer, errors, _moves(check)])


def _moves(check: "Check") -> str:
    live = {r: move for r, move in enumerate(check.moves) if check.given.weights[r]}
    least = min(live.values())
    if least >= UNMOVED:
        return f"No term moves below a congruence of {UNMOVED}."
    if least >= SAME_TERM:
        return f"Its terms move a little, to congruences of {least:.3f} or more."
    moved = [r for r, move in live.items() if move < SAME_TERM]
    verb = "moves to a congruence of" if len(moved) == 1 else "move, to congruences as low as"
    return f"{listed('Term', moved)} {verb} {least:.3f}."


def _destination(check: "Check") -> str:
    result = check.continued
    if check.data_differ:
        return f"Not judged. On these data, it leads to {_kind(result)}."
    if result.verdict == "optimum":
        return "Yes. The continued fit ends at a minimum."
    if result.limit is None:
        return f"Undecided. {result.reason}"
    growing = [r for r, own in enumerate(check.successors) if own in result.limit.terms]
    if not growing:
        return "No. When it is continued, a term that it left at zero grows for ever."
    whose = "its" if len(growing) == 1 else "their"
    return (
        f"No. {listed('Term', growing)} would {_GROWTH[result.limit.kind]}, so {whose} loadings "
        "were set by when the fit stopped."
    )


def _rivals(check: "Check") -> str:
    best = check.best
    if check.beaten is None:
        return "None were tried."
    if not check.beaten:
        same = best.agreeing - (best.verdict == check.continued.verdict)
        if not same:
            return "No, but none of them reached this one, so the search was not thorough."
        return f"No. The best of them reach the same error, {reached(best):.6g}."
    found = f"Yes: {_kind(best)}, with an error of {reached(best):.6g}."
    if best.options.ridge:
        found += " It is better once the ridge's penalty is counted."
    if check.data_differ:
        return found
    surviving = [r for r, own in enumerate(check.congruences) if own >= SAME_TERM]
    if not surviving:
        return f"{found} None of the model's terms survives there."
    return f"{found} {listed('Term', surviving)} survive{'s' * (len(surviving) == 1)} there."


def _kind(result: Result) -> str:
    kinds = {"optimum": "an optimum", "no_optimum": "a limit", "undecided": "an undecided solution"}
    return kinds[result.verdict]


def _readable(check: "Check") -> str:
    if check.data_differ:
        return "Not judged."
    if check.readable is None:
        return "That is open, since the verdict on the best solution is undecided."
    terms = [r for r, is_readable in enumerate(check.readable) if is_readable]
    if len(terms) == len(check.readable):
        return "All of them."
    return f"{listed('Term', terms, len(terms))}." if terms else "None."


def _next_step(check: "Check") -> str:
    if check.data_differ:
        return (
            "Give the data as the model's fit had them: the same order of levels, corrections, "
            "masks, centring and scaling, under the same loss."
        )
    if check.converged is None and check.doubts:
        return "Settle what the first note says, and check again."
    if check.beaten is None:
        return "Check again with fresh starts, since a better solution may have other terms."
    step = next_step(check.best)
    is_same_order = list(check.partners) == list(range(len(check.partners)))
    if not (is_same_order or all(check.best.readable or ())):
        step = f"With the terms numbered as in the best fit: {step}"
    if check.converged and not check.beaten:
        return step
    return f"Go on from the best fit (check.best, or --out), and not from the model. {step}"


def _notes(check: "Check") -> Iterator[str]:
    yield from check.doubts
    if check.stored_error is not None:
        cause = (
            "Its samples had been normalised"
            if check.given.normalised
            else ("Its scores are on another scale than these data")
        )
        yield (
            f"{cause}, so the scores were refitted, with the other modes held, and are left out "
            f"of the congruences. As stored, they give an error of {check.stored_error:.6g}."
        )
    if check.converged is False and check.continued.limit is None:
        yield (
            "If the model was fitted otherwise, as with another mask, interpolation or another "
            "loss, part of the gap comes from that."
        )
    yield from check.notes
    yield f"The check was made with {_settings(check.continued)}."


def _settings(result: Result) -> str:
    options = result.options

    def names(modes: tuple[int, ...]) -> str:
        is_all = len(modes) == len(result.modes)
        return "every mode" if is_all else " and ".join(result.modes[n].name for n in modes)

    orthogonal = () if options.orthogonal is None else (options.orthogonal,)
    kinds = {"non-negative": options.nonnegative, "orthogonal": orthogonal, "fixed": options.fixed}
    kinds["smooth"] = tuple(options.smooth or ())
    settings = [f"{names(modes)} {kind}" for kind, modes in kinds.items() if modes]
    numbers = {"ridge": options.ridge, "bound": options.bound}
    settings += [f"a {name} of {value:g}" for name, value in numbers.items() if value]
    loss = "least squares" if options.loss_kind.least_squares else f"the loss {options.loss_name!r}"
    return f"{', '.join(settings) or 'no constraints'}, under {loss}"
