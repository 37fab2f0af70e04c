"""Hunt for false verdicts. Print each one with its trial's number, and exit 1 if there are any."""

import argparse
import json
import sys
import time
from collections import Counter
from pathlib import Path

import jax

from checks.hunt._faults import Outcome, run
from checks.hunt._trials import trial


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m checks.hunt", description=__doc__)
    parser.add_argument("--fits", type=int, default=2000, help="stop after this many")
    parser.add_argument("--first", type=int, default=0, help="the number of the first trial")
    parser.add_argument("--out", type=Path, help="a JSON line a trial; the hunt resumes from it")
    args = parser.parse_args(argv)
    jax.config.update("jax_enable_x64", True)
    rows = []
    if args.out is not None and args.out.exists():
        rows = [json.loads(line) for line in args.out.read_text().splitlines()]
    while sum(len(row["verdicts"]) for row in rows) < args.fits:
        rows.append(row := _row(args.first + len(rows)))
        for fault in row["faults"]:
            print(f"trial {row['trial']} ({row['loss']}, {row['name']}): {fault}", flush=True)
        if args.out is not None:
            with args.out.open("a") as file:
                print(json.dumps(row), file=file)
    _tally(rows)
    return 1 if any(row["faults"] for row in rows) else 0


def _row(number: int) -> dict:
    drawn = trial(number)
    about = {"trial": number, "name": drawn.name, "loss": drawn.loss, "truth": drawn.truth}
    began = time.process_time()
    try:
        outcome = run(drawn, seed=number)
    except Exception as error:  # Every trial is valid input, so any error is a fault.
        outcome = Outcome([], [f"raised {error!r}"])
    return about | outcome._asdict() | {"cpu_seconds": round(time.process_time() - began, 2)}


def _tally(rows: list[dict]) -> None:
    counts = Counter((row["truth"], verdict) for row in rows for verdict in row["verdicts"])
    verdicts = ("optimum", "no_optimum", "undecided")
    print(f"{'truth':<8}", *(f"{verdict:>10}" for verdict in verdicts))
    for truth in sorted({row["truth"] for row in rows}):
        print(f"{truth:<8}", *(f"{counts[truth, verdict]:>10}" for verdict in verdicts))
    faulty = sum(bool(row["faults"]) for row in rows)
    print(f"{counts.total()} fits in {len(rows)} trials, of which {faulty} have a fault")


if __name__ == "__main__":
    sys.exit(main())
