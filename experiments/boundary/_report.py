"""The study's results as a Markdown page."""

from typing import Any

import numpy as np

from experiments.boundary import _law, _predictions, counterexamples
from experiments.boundary._claims import Claim, Results
from experiments.boundary._figures import FIGURES
from experiments.boundary._judge import Rate, span
from experiments.boundary.protocol import CONFIDENCE, CONSTANTS, RULES, TIGHTER
from experiments.markdown import table


def report(results: Results, claims: list[Claim]) -> str:
    sections = {
        "Claims": _claims(claims),
        "The essay's protocol, tensor by tensor": _tensors(results["essay"]),
        "Steps": _steps(results),
        "Many tensors": _population(results["population"]),
        "Three slices": _three_slices(results["three_slices"]),
        "Counterexamples": _counterexamples(**results["counterexamples"]),
        "Figures": "\n\n".join(f"![{name}]({name}.png)" for name in FIGURES),
    }
    body = "".join(f"\n## {title}\n\n{text}\n" for title, text in sections.items())
    return f'# The penalty study\n\nThe essay is "The penalty walks the same curve".\n{body}'


def _claims(claims: list[Claim]) -> str:
    header = ["Claim", "The essay", "Its protocol, by ALS", "The same, by Newton", "Many tensors"]
    rows = [[str(cell or "") for cell in vars(claim).values()] for claim in claims]
    rules = _bullets(f"{name.capitalize()}: {rule}." for name, rule in RULES.items())
    return f"{table(header, rows)}\n\nIntervals are {CONFIDENCE:.0%}, Clopper-Pearson.\n\n{rules}"


def _tensors(essay: Results) -> str:
    columns = {
        "d": (essay["distance"], ".4f"),
        "C at 1%": (essay["constant"], ".4f"),
        "C, closed form": (essay["closed_form_constant"], ".4f"),
        "μ₃": (essay["balance"], ".1e"),
        "Size at μ₃, ALS": (essay["als"]["size"][:, _law.BALANCED], ".3f"),
        "Size at μ₃, Newton": (essay["newton"]["size"][:, _law.BALANCED], ".3f"),
        "Column ratio at μ₃, ALS": (essay["als"]["imbalance"][:, _law.BALANCED], ".3f"),
    }
    cells = [[format(value, style) for value in values] for values, style in columns.values()]
    ratio = span(essay["constant"] / essay["closed_form_constant"], ".2f")
    return (
        f"{table(list(columns), zip(*cells, strict=True))}\n\nC at 1% is {ratio} times the closed "
        f"form. Draws passed over because their fit did not reach 1%: {essay['passed_over']}."
        f"\n\n{_tighter(essay)}"
    )


def _tighter(essay: Results) -> str:
    size = essay["tighter"]["size"]
    ratio = _law.over_law(essay["distance"], essay["constant"], essay["tighter"]["error"], size)
    columns = zip(TIGHTER, size.T, ratio.T, strict=True)
    rows = [[f"{mu:g}", span(s, ".2f"), span(r, ".2f")] for mu, s, r in columns]
    return table(["μ / μ₃, by Newton", "Size", "Excess over C/s²"], rows)


def _steps(results: Results) -> str:
    runs = {
        "ALS from the path": results["essay"]["als"],
        "Newton from the path": results["essay"]["newton"],
        "ALS from random starts": results["essay"]["random_als"],
        "Newton from random starts": results["essay"]["random_newton"],
        "Newton from the path, many tensors": results["population"]["newton"],
        "Newton from random starts, many tensors": results["population"]["random_newton"],
    }
    rows = [
        [name, f"{run['ended'].sum():,} of {run['ended'].size:,}", _spread(run["steps"], ",.0f")]
        for name, run in runs.items()
    ]
    essay = results["essay"]
    ratio = essay["random_als"]["error"] / essay["als"]["error"][:, [_law.BALANCED]]
    return (
        f"{table(['Penalised fits', 'Settled', 'Steps'], rows)}\n\nA Newton step includes an ALS "
        "sweep, and the count includes a last step that proves the minimum. Settled or not, ALS "
        f"from random starts ended at {span(ratio, '.3f')} times the error of the path's fit."
    )


def _population(part: Results) -> str:
    split, two = _predictions.disagreeing(part, "newton"), part["two_minima"]
    fits = part["newton"]
    ratio = _law.readings(part["distance"], part["constant"], fits["error"], fits["size"])
    priced = ratio["error_over_law"]
    rates = {
        f"C below {CONSTANTS[0]}": part["constant"] < CONSTANTS[0],
        "Two minima in θ": two,
        "Random starts disagree": split,
        "… among tensors with two minima in θ": split[two],
        "… among the others": split[~two],
        "The five fits do not span size 3, so give no error there": np.isnan(priced),
        "The error at size 3 is over 10% above the law": priced[~np.isnan(priced)] > 1.1,
    }
    return table(["Tensors", "Rate"], [[k, str(Rate.of(flags))] for k, flags in rates.items()])


def _three_slices(part: Results) -> str:
    groups = [part["diverging"] == terms for terms in (2, 3)]
    spreads = {
        "exponent p": (part["exponent"], ".2f"),
        "C at 1%": (part["constant"], ".3g"),
        "error at the weakest penalty over d": (
            part["curve"]["error"][:, 0] / part["distance"],
            ".4f",
        ),
    }
    rates = {"bounded fit proved a minimum": part["bounded"]["ended"]}
    rates |= _predictions.on_three_slices(part)
    rows = [["tensors", *(str(Rate.of(group)) for group in groups)]]
    rows += [[k, *(_spread(v[g], style) for g in groups)] for k, (v, style) in spreads.items()]
    rows += [[k, *(str(Rate.of(flags[g])) for g in groups)] for k, flags in rates.items()]
    return table(["", "Two diverging terms", "Three diverging terms"], rows)


def _counterexamples(two_minima: Results, three_terms: Results) -> str:
    def endings(run: Results) -> str:
        errors, counts = np.unique(run["error"][run["ended"]].round(4), return_counts=True)
        found = " and ".join(f"{n} at {error}" for n, error in zip(counts, errors, strict=True))
        return f"{found or 'none'} ({span(run['steps'], ',')} steps)"

    most = _law.priced(three_terms["distance"], CONSTANTS[1])
    first = (
        f"Prediction one: {_slices(counterexamples.TWO_MINIMA)}, d = "
        f"{two_minima['distance'][0]:.4f}. Random starts at μ₃ that settle, by their error: "
        f"Newton, {endings(two_minima['newton'])}; ALS, {endings(two_minima['als'])}."
    )
    second = (
        f"Prediction two: {_slices(counterexamples.THREE_TERMS)}, d = "
        f"{three_terms['distance'][0]:.4f}, p = {three_terms['exponent'][0]:.2f}. The bounded "
        f"error is {three_terms['bounded']['error'][0]:.4f}, and d + C/9 is at most {most[0]:.4f}."
    )
    return _bullets([first, second])


def _slices(x: np.ndarray) -> str:
    return f"slices `{x[..., 0].tolist()}` and `{x[..., 1].tolist()}`"


def _spread(values: np.ndarray, style: str) -> str:
    return f"{span(values, style)}, median {np.nanmedian(values):{style}}"


def _bullets(lines: Any) -> str:
    return "\n".join(f"- {line}" for line in lines)
