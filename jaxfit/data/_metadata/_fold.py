"""Making modes of metadata: samples become subjects by days."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Mode, Tensor
from jaxfit.data._metadata._match import is_gap, same_name
from jaxfit.data._options import Options, listed, option
from jaxfit.data._tabular._cells import Dialect
from jaxfit.data._tabular._columns import Column, column
from jaxfit.data._tabular._ragged import with_text_labels
from jaxfit.data._tabular._table import Table, label_notices
from jaxfit.data._tabular._wide import on_grid

_DATE = re.compile(r"\d{4}-\d\d-\d\d.*")


def lacked_modes(modes: Sequence[Mode], options: Options) -> list[str]:
    """The modes that were asked for, and that can only be metadata."""
    return [name for name in options.modes or () if _place(name, modes) is None]


def folded(tensor: Any, options: Options, where: str) -> Any:
    """With the modes that were asked for first, in place of the mode that they describe."""
    names = list(options.modes or ())
    if len({str(name).casefold() for name in names}) < len(names):
        raise InputError(f"modes must name different columns, not {listed(names)}.")
    if lacked := lacked_modes(tensor.modes, options):
        n = _described_mode(tensor, lacked, where)
        tensor = _on_grid(tensor, n, options, where)
    first = [n for name in names if (n := _place(name, tensor.modes)) is not None]
    order = first + [n for n in range(len(tensor.modes)) if n not in first]
    return tensor if order == sorted(order) else tensor._transposed(order)


def _place(name: str, modes: Sequence[Mode]) -> int | None:
    names = [mode.name for mode in modes]
    alike = (n for n, own in enumerate(names) if same_name(own, name))
    return names.index(name) if name in names else next(alike, None)


def _described_mode(tensor: Any, names: Sequence[str], where: str) -> int:
    found = [
        n
        for n, mode in enumerate(tensor.modes)
        if all(any(same_name(name, own) for own in mode.metadata) for name in names)
    ]
    if len(found) == 1 and isinstance(tensor, Tensor):
        return found[0]
    if len(found) == 1:
        raise InputError(
            f"Metadata cannot be the modes of sparse data. Leave out {option('modes')}."
        )
    held = "; ".join(f"{m.name} has {listed(m.metadata, 20) or 'none'}" for m in tensor.modes)
    raise InputError(
        f"{option('modes')} does not apply to {where}, unless {listed(names)} are metadata of "
        f"exactly one mode: {held}. Check the names, or add a table with {option('metadata')}."
    )


def _on_grid(tensor: Tensor, n: int, options: Options, where: str) -> Tensor:
    samples, rest = tensor.modes[n], tensor.modes[:n] + tensor.modes[n + 1 :]
    about = {**samples.metadata, **({samples.name: samples.labels} if samples.labels else {})}
    asked = [name for name in options.modes or () if _place(name, rest) is None]
    names = [next(own for own in about if same_name(name, own)) for name in asked]
    has_gap = np.array([list(map(is_gap, about[name])) for name in names]).any(axis=0)
    if has_gap.all():
        raise InputError(f"No sample of {where} has all of {listed(names)}. Fill them in.")
    kept = np.flatnonzero(~has_gap)
    keys = [_levels(name, [about[name][level] for level in kept]) for name in names]
    if options.ragged:  # where each slice's rows keep the order in which they come
        order = np.lexsort([key.codes for key in reversed(keys)])
        kept, keys = kept[order], [replace(key, codes=key.codes[order]) for key in keys]
    others = [
        column(name, ("" if is_gap(values[level]) else values[level] for level in kept))
        for name, values in samples.metadata.items()
        if name not in names
    ]
    modes = Table(where, others, int, Dialect()).modes(keys, others)
    numbers = np.moveaxis(tensor.values, n, 0)[kept]
    grid = on_grid(
        keys,
        numbers,
        modes + rest,
        options,
        where,
        lambda at: f"sample {samples.label(kept[at])!r}",
    )
    options.settle("modes", listed(names))
    notices = [*tensor.notices]
    if unplaced := [samples.label(level) for level in np.flatnonzero(has_gap).tolist()]:
        notices.append(
            f"Left out, for lack of a {' or '.join(names)}: {len(unplaced):,} of the "
            f"{tensor.shape[n]:,} samples ({listed(unplaced, 3)})."
        )
    if unused := [c.name for c in others if not any(c.name in m.metadata for m in modes)]:
        notices.append(f"Left out, as not describing a level of any mode: {listed(unused)}.")
    labelled = list(map(with_text_labels, grid.modes[: len(keys)]))
    return replace(grid, notices=(*notices, *grid.notices, *label_notices(labelled, True)))


def _levels(name: str, values: Sequence[Any]) -> Column:
    """Numbers and dates rise, whatever the order of the samples. Words follow as they come."""
    found = column(name, values)
    cells = [Dialect().labels([cell])[0] for cell in found.cells]
    numbers = {code: cell for code, cell in enumerate(cells) if not isinstance(cell, str)}
    if all(isinstance(cell, str) and _DATE.fullmatch(cell) for cell in cells):
        order = sorted(range(found.size), key=lambda code: str(cells[code]))
    elif 2 * len(numbers) > found.size:
        order = sorted(range(found.size), key=lambda code: numbers.get(code, np.inf))
    else:
        return found
    return Column(name, [found.cells[code] for code in order], np.argsort(order)[found.codes])
