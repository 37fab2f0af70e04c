"""Print every cross-check as measured difference against tolerance; exit 1 if one fails."""

import argparse
import importlib
import pkgutil
import sys

import jax

from checks import compare


def main(argv: list[str] | None = None) -> int:
    groups = [m.name for m in pkgutil.iter_modules(compare.__path__) if not m.name.startswith("_")]
    parser = argparse.ArgumentParser(prog="python -m checks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=groups, default=groups, help="groups to run")
    chosen = parser.parse_args(argv).only
    jax.config.update("jax_enable_x64", True)
    print(f"{'check':<76} {'difference':>10} {'tolerance':>9}")
    outcomes = []
    for group in chosen:
        for row in importlib.import_module(f"checks.compare.{group}").comparisons():
            outcomes.append(row.passed)
            word = "ok" if row.passed else "FAILED"
            print(
                f"{row.name:<76} {row.difference:>10.2e} {row.tolerance:>9.0e}  {word}", flush=True
            )
    print(f"{sum(outcomes)} of {len(outcomes)} checks hold")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
