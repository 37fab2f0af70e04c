"""Fit each data set at each rank, raw and centred, from two seeds, and count the verdicts."""

import argparse
import sys
from itertools import product
from pathlib import Path

from tqdm import tqdm

from experiments.census import _tally
from experiments.census._fits import SEEDS, Case, fit_all, read_log, tensor, write_log
from jaxfit import InputError


def main(argv: list[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    ranks = args.ranks or ([1, 2] if args.quick else range(1, 9))
    if min(*ranks, args.jobs) < 1:
        parser.error("--ranks and --jobs must be 1 or more")
    sources = list(dict.fromkeys(args.data))
    cases = [Case(*case) for case in product(sources, (False, True), sorted(set(ranks)), SEEDS)]
    try:
        outcomes = read_log(args.out) if args.out else {}
    except (OSError, ValueError, KeyError, TypeError):
        parser.error(f"{args.out} is not the log of a census; name another file for --out")
    left = [case for case in cases if case not in outcomes]
    try:
        for source in dict.fromkeys(case.source for case in left):  # Before hours are spent.
            tensor(source, centred=True)
        if args.out:
            args.out.parent.mkdir(parents=True, exist_ok=True)
        for case, outcome in tqdm(fit_all(left, args.jobs), total=len(left), disable=None):
            outcomes[case] = outcome
            if args.out:
                write_log(args.out, outcomes)
    except (InputError, OSError) as error:
        parser.error(str(error))
    print(_tally.table({case: outcomes[case] for case in cases}))
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m experiments.census", description=__doc__)
    add = parser.add_argument
    add(
        "--data",
        nargs="+",
        default=["example:covid"],
        metavar="SOURCE",
        help="whatever jaxfit reads, or FILE#VARIABLE (default: example:covid)",
    )
    add("--ranks", nargs="+", type=int, metavar="RANK", help="default: 1 to 8")
    add("--quick", action="store_true", help="only ranks 1 and 2")
    add("--jobs", type=int, default=1, help="how many fits run at once")
    add("--out", type=Path, metavar="FILE", help="log each fit here, and resume from what it holds")
    return parser


if __name__ == "__main__":
    sys.exit(main())
