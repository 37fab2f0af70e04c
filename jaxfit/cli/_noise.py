"""--noise: each entry's standard deviation, as measured, carried through the preprocessing."""

import argparse
import math
from typing import TYPE_CHECKING, Any

from jaxfit._errors import InputError, finite_number

if TYPE_CHECKING:
    from jaxfit.data import Preprocessed


def keywords(args: argparse.Namespace, prepared: "Preprocessed") -> dict[str, Any]:
    """`noise` for `cp.fit`, on the levels and in the units of the preprocessed data."""
    if args.noise is None:
        return {}
    steps = {"--transform": prepared.transform, "a fluorescence correction": prepared.corrections}
    for name in (name for name, step in steps.items() if step is not None):
        raise InputError(
            f"--noise is that of the data as measured, and {name} changes it. Leave out one of "
            "them, or give cp.fit the noise of the preprocessed data."
        )
    try:
        noise = float(args.noise)
    except ValueError:
        noise = _from_file(args, prepared)
    else:
        finite_number("--noise", noise)
    return {"noise": noise / math.prod(prepared.scales)}


def _from_file(args: argparse.Namespace, prepared: "Preprocessed") -> Any:
    from jaxfit import data
    from jaxfit._labelled._align import level_order, with_axes_of

    source = prepared.selection or prepared.prevalent or prepared.tensor
    try:
        noise = data.read(args.noise, decimal=args.decimal, encoding=args.encoding)
        noise = with_axes_of(noise, source.modes)
        ends = zip(noise.shape, source.shape, strict=False)
        if len(noise.shape) != len(source.shape) or any(n not in (1, m) for n, m in ends):
            raise InputError(
                f"{args.noise} has shape {noise.shape}. Give it that of the source, "
                f"{source.shape}, or length 1 in each mode along which it is constant."
            )
        for n, mode in enumerate(source.modes):
            order = level_order(noise.modes[n], mode) if noise.shape[n] > 1 else None
            noise = noise if order is None else noise._take(n, order)
    except InputError as error:
        raise InputError(f"--noise takes a number or a file. {error}") from error
    values = noise.values
    for step in (prepared.selection, prepared.prevalent):
        values = values if step is None else step.take(values)
    return values
