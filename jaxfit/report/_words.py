"""The page's own sentences and tables."""

from collections.abc import Iterator

from jaxfit._table import Table
from jaxfit.cp import Parafac2Result, Result
from jaxfit.cp._exports import metadata_cell, plain_metadata
from jaxfit.data import Preprocessed
from jaxfit.report._levels import term_labels

_MOST_NUMBERS = 5000  # loadings of one mode that the page lists


def about(result: Result, preprocessing: Preprocessed | None) -> str:
    """The data's modes, what was done to them, and the constraints."""
    options, names = result.options, [mode.name for mode in result.modes]
    steps = {
        "Centred across": preprocessing.center if preprocessing else (),
        "Scaled within": preprocessing.scale if preprocessing else (),
        "Non-negative in": options.nonnegative,
        "Orthogonal in": () if options.orthogonal is None else (options.orthogonal,),
        "Fixed in": options.fixed,
    }
    amounts = {
        "Delta": options.delta,
        "Ridge": options.ridge,
        "Term sizes bounded at": options.bound,
    }
    sentences = [
        " × ".join(f"{name} ({n})" for name, n in zip(names, result.shape, strict=True)),
        *(f"{step} {', '.join(names[n] for n in modes)}" for step, modes in steps.items() if modes),
        *([] if options.loss_kind.least_squares else [f"Loss: {options.loss_name}"]),
        *([] if options.noise is None else ["Each entry weighted by its noise"]),
        *(f"{name} {amount:g}" for name, amount in amounts.items() if amount),
    ]
    if isinstance(result, Parafac2Result):
        sentences.insert(1, f"PARAFAC2: each slice has its own profiles over {names[1]}")
    return ". ".join(sentences) + "."


def python_call(result: Result) -> str:
    """The call of `cp.fit` with the result's options."""
    options = result.options
    given = vars(options) | {"noise": None, "loss": options.loss_name}
    keywords = {name: repr(v) for name, v in given.items() if v not in (None, (), "squares")}
    if options.noise is not None:
        keywords["noise"] = "noise"
    if result.options.fixed:
        keywords["fixed"] = "{" + ", ".join(f"{n}: factor_{n}" for n in result.options.fixed) + "}"
    call = "parafac2" if isinstance(result, Parafac2Result) else "fit"
    return f"cp.{call}(x, {', '.join(f'{name}={text}' for name, text in keywords.items())})"


def terms_table(result: Result) -> Table:
    terms = zip(term_labels(result), result.weights, result.sizes, strict=True)
    rows = [(name, f"{weight:.6g}", f"{size:.3g}") for name, weight, size in terms]
    return Table(("term", "weight", "size"), rows)


def loading_tables(result: Result) -> Iterator[Table]:
    """The labels in full, and the numbers behind the figures, for all but very long modes."""
    for mode, factor in zip(result.modes, result.factors, strict=True):
        if factor.size <= _MOST_NUMBERS:
            about = plain_metadata(mode)
            rows = [
                (mode.label(i), *(f"{v:z.4g}" for v in row), *map(metadata_cell, facts))
                for i, (row, *facts) in enumerate(zip(factor, *about.values(), strict=True))
            ]
            yield Table((mode.name, *term_labels(result), *about), rows)
