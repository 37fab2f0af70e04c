"""Several sources: their names, the flags that are for one of them, and their weights."""

import argparse
import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxfit._errors import InputError

if TYPE_CHECKING:
    from jaxfit.data import Tensor

FOR = "--for"


def add_sources(parser: argparse.ArgumentParser) -> Any:
    """Add the sources that may follow SOURCE, and return the group of their flags."""
    about = "more tensors or matrices of the same samples, as FILE or NAME=FILE, to fit together"
    parser.add_argument("others", nargs="*", default=[], metavar="SOURCE", help=about)
    group = parser.add_argument_group(
        "several sources",
        "Each is a view, named after its file. Modes that have the same name are shared. A flag "
        f"for reading or preprocessing is for every source, unless it comes after {FOR}.",
    )
    about = f"the flags that follow are for this source alone, as in {FOR} glycans --scale 1"
    group.add_argument(FOR, dest="for", metavar="NAME", help=about)  # `parse` takes it out.
    return group


def add_weights(group: Any) -> None:
    about = "1 takes the views as they are, and a=1,b=4 weights each (default: each counts equally)"
    group.add_argument("--weights", type=_weights, metavar="WEIGHTS", help=about)


def parse(
    parser: argparse.ArgumentParser, own: argparse.ArgumentParser, words: Sequence[str]
) -> argparse.Namespace:
    """As `parse_args`. The flags after each --for go to `sections`, if `own` knows them."""
    sections: list[list[str]] = [[]]
    for word in words:
        if word == FOR or word.startswith(f"{FOR}="):
            sections.append(word.split("=", 1)[1:])
        else:
            sections[-1].append(word)
    shared, *sections = sections
    for name, *flags in (section or ["-"] for section in sections):
        if name.startswith("-"):
            parser.error(f"{FOR} needs the name of a source, and then its flags")
        shared += own.parse_known_args(flags)[1]
    args = parser.parse_args(shared, argparse.Namespace(sections=sections, source_flags=own))
    if getattr(args, "for", None) or (sections and not getattr(args, "others", None)):
        parser.error(f"{FOR}, written in full, is for one of several sources")
    return args


def are_several(args: argparse.Namespace) -> bool:
    """Whether the sources are views. One may be, if it is to be scored on a coupled model."""
    return bool(getattr(args, "others", None)) or getattr(args, "model", None) == "coupled"


def each(args: argparse.Namespace) -> dict[str, argparse.Namespace]:
    """For each view, the arguments as they would be if it were the only source."""
    found = {}
    for name, source in map(_named, (args.source, *args.others)):
        if name in found:
            raise InputError(f"Two sources are called {name!r}. Name them, as in first={source}.")
        found[name] = argparse.Namespace(**vars(args) | {"source": source, "view": True})
    for name, *flags in args.sections:
        matching = [view for view, own in found.items() if name in (view, own.source)]
        if len(matching) != 1:
            raise InputError(f"{FOR} {name}: name one of the sources, {', '.join(found)}.")
        own = copy.copy(found[matching[0]])
        found[matching[0]] = args.source_flags.parse_known_args(flags, own)[0]
    return found


def paths(args: argparse.Namespace) -> list[str]:
    """Every file or folder that the sources and their metadata come from."""
    views = each(args).values() if are_several(args) else [args]
    return [
        path
        for own in views
        for path in (getattr(own, "source", None), *(getattr(own, "metadata", None) or ()))
        if path
    ]


@contextmanager
def about(name: str, args: argparse.Namespace) -> Iterator[None]:
    """Says which source an error is about."""
    try:
        yield
    except InputError as error:
        hint = f" To give a flag to one source only, put it after {FOR} NAME." * (not args.sections)
        raise InputError(f"{name}: {error}{hint}") from error


def check_distinct(tensors: Sequence["Tensor"]) -> None:
    """A pattern that is not in quotes reaches here as many sources."""
    first = tensors[0]
    is_plain = len(first.shape) == 2 and first.modes[1].name == "mode 1" and first.modes[1].labels
    if is_plain and len(tensors) > 2 and all(tensor.modes == first.modes for tensor in tensors):
        raise InputError(
            "These matrices all have the same rows and columns, as the samples of one tensor "
            "do. To stack them, give their folder, or their pattern in quotes. To couple them, "
            f"name each one's columns, as in {FOR} NAME --names 1=before."
        )


def _named(text: str) -> tuple[str, str]:
    name, equals, source = text.partition("=")
    if equals and name and source and not Path(text).expanduser().exists():
        return name, source
    path = Path(text.removeprefix("example:"))
    return (path.parent.name if "*" in path.name else path.name.partition(".")[0]) or text, text


def _weights(text: str) -> float | dict[str, float]:
    try:
        if "=" not in text:
            return float(text)
        pairs = (part.rpartition("=") for part in text.split(","))
        return {name.strip(): float(weight) for name, _, weight in pairs}
    except ValueError:
        raise argparse.ArgumentTypeError(f"give 1, or NAME=WEIGHT for each, not {text!r}") from None
