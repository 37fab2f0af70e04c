"""Run the AdaGrad loss-scaling study, and write its evidence bundle."""

import argparse
import sys
from pathlib import Path

import jax

from experiments.folder import require_empty
from experiments.loss_scaling import _bundle


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.loss_scaling", description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a new or empty folder")
    parser.add_argument("--seeds", type=int, default=1000, help="for the dense sweep (1000)")
    args = parser.parse_args(argv)
    if args.seeds < 1:
        parser.error(f"--seeds must be 1 or more, not {args.seeds}")
    require_empty(args.out, parser)
    jax.config.update("jax_enable_x64", True)
    manifest, held = _bundle.write(args.out, args.seeds)
    print(f"{'Every check held' if held else 'A check FAILED'}: see {args.out / 'report.md'}")
    print(f"SHA-256 of MANIFEST.json: {manifest}")
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
