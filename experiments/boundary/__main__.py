"""Run the penalty study, and write results.json, a report and figures."""

import argparse
from pathlib import Path

import jax

from experiments.boundary import _study, protocol
from experiments.folder import require_empty


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.boundary", description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a new or empty folder")
    parser.add_argument("--quick", action="store_true", help="fewer tensors and sweeps")
    args = parser.parse_args(argv)
    require_empty(args.out, parser)
    jax.config.update("jax_enable_x64", True)
    _study.run(args.out, protocol.QUICK if args.quick else protocol.FULL)
    print(f"See {args.out / 'report.md'}")


if __name__ == "__main__":
    main()
