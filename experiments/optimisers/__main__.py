"""Print the verdict on each optimiser of optax, or audit the two fits that stall."""

import argparse
import sys

import jax
from tqdm import tqdm

from experiments.optimisers import stalls, table


def main(argv: list[str] | None = None) -> int:
    factories = table.optimisers()
    parser = argparse.ArgumentParser(prog="python -m experiments.optimisers", description=__doc__)
    parser.add_argument("study", choices=["table", "stalls"])
    parser.add_argument("--only", nargs="+", choices=factories, metavar="NAME", help="table rows")
    args = parser.parse_args(argv)
    jax.config.update("jax_enable_x64", True)
    if args.study == "stalls":
        return _print_stalls()
    names = tqdm(args.only or factories, disable=None, leave=False)
    rows = [table.judge(name, factories[name]) for name in names]
    print(table.markdown(rows))
    return 0 if all(row.gap is None or row.gap <= table.TOLERANCE for row in rows) else 1


def _print_stalls() -> int:
    for name in stalls.EXAMPLES:
        audit, default, advised = stalls.examine(name)
        print(f"## {name}\n\n{audit}\n\nThe part of the loss left after {stalls.STEPS} steps:")
        print(f"{default:.3g} with Adam's defaults, {advised:.3g} with {audit.settings}\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
