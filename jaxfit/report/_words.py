"""The page's own sentences and tables."""

from collections.abc import Iterator, Mapping, Sequence

from jaxfit._table import Table
from jaxfit.cp import CoupledResult, Result
from jaxfit.cp._exports import family_of, metadata_cell, plain_metadata
from jaxfit.data import Preprocessed

_CALLS = {"cp": "fit"}  # Every other model is fitted by the function of its name.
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
        *(f"{count} splines in {names[n]}" for n, count in (options.smooth or {}).items()),
        *([] if options.loss_kind.least_squares else [f"Loss: {options.loss_name}"]),
        *([] if options.noise is None else ["Each entry weighted by its noise"]),
        *(f"{name} {amount:g}" for name, amount in amounts.items() if amount),
    ]
    if isinstance(result, CoupledResult):
        sentences[:1] = _about_views(result, getattr(preprocessing, "views", {}))
    family = family_of(result)
    for n in family.rotating:
        sentences.insert(1, f"{family.title}: each slice has its own profiles over {names[n]}")
    return ". ".join(sentences) + "."


def _about_views(result: CoupledResult, steps: Mapping[str, Preprocessed]) -> Iterator[str]:
    for record in result.records:
        names = [result.modes[n].name for n in record.axes]
        own = steps.get(record.name) or Preprocessed(None)
        done = {"centred across": own.center, "scaled within": own.scale}
        phrases = [
            " × ".join(
                f"{name} ({result.shape[n]})" for name, n in zip(names, record.axes, strict=True)
            ),
            *(
                f"{how} {' and '.join(names[n] for n in modes)}"
                for how, modes in done.items()
                if modes
            ),
            f"with weight {record.scale**2:.4g}",
        ]
        yield f"{record.name}: {', '.join(phrases)}"


def python_call(result: Result) -> str:
    """The call of `cp.fit` with the result's options."""
    options = result.options
    is_default = options.loss_kind.least_squares
    given = vars(options) | {"noise": None, "loss": None if is_default else options.loss_name}
    keywords = {name: repr(v) for name, v in given.items() if v not in (None, ())}
    if options.noise is not None:
        keywords["noise"] = "noise"
    if result.options.fixed:
        keywords["fixed"] = "{" + ", ".join(f"{n}: factor_{n}" for n in result.options.fixed) + "}"
    if isinstance(result, CoupledResult):
        keywords["weights"] = repr({record.name: record.scale**2 for record in result.records})
    call = _CALLS.get(model := family_of(result).model, model)
    return f"cp.{call}(x, {', '.join(f'{name}={text}' for name, text in keywords.items())})"


def loading_tables(result: Result, captions: Sequence[str]) -> Iterator[Table]:
    """The labels in full, and the numbers behind the figures, for all but very long modes."""
    for mode, factor in zip(result.modes, result.factors, strict=True):
        if factor.size <= _MOST_NUMBERS:
            about = plain_metadata(mode)
            rows = [
                (mode.label(i), *(f"{v:z.4g}" for v in row), *map(metadata_cell, facts))
                for i, (row, *facts) in enumerate(zip(factor, *about.values(), strict=True))
            ]
            yield Table((mode.name, *captions, *about), rows)
