"""Time jaxfit beside its peers, on the same data, starts, precision and threads."""

import argparse
import json
import os
import platform
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module, metadata
from pathlib import Path

from experiments.speed import (
    _counts,
    _coupled,
    _fits,
    _large,
    _optim,
    _parafac2,
    _small,
    _smooth,
    _study,
    _sweeps,
    _wait,
)
from experiments.speed._measure import Row, Settings


def machine(_: Settings) -> Iterator[Row]:
    pools = import_module("threadpoolctl").threadpool_info()
    blas = next((pool for pool in pools if pool["user_api"] == "blas"), {})
    yield {
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in ("jax", "numpy", "tensorly", "pyttb")},
        "device": import_module("jax").devices()[0].device_kind,
        "cores": os.cpu_count(),
        "BLAS": " ".join(str(blas.get(key)) for key in ("internal_api", "version", "architecture")),
        "BLAS threads": blas.get("num_threads"),
    }
    if "OPENBLAS_CORETYPE" in os.environ:
        yield {"warning": "OPENBLAS_CORETYPE is set, which may slow the peers. Unset it."}


PARTS: dict[str, Callable[[Settings], Iterable[Row]]] = {
    "study": _study.study,
    "resample": _study.bootstrap,
    "visits": _study.visits,
    "wait": _wait.wait,
    "command": _fits.command,
    "swampy": _fits.swampy,
    "easy": _fits.easy,
    "ranks": _fits.ranks,
    "constrained": _fits.constrained,
    "sweeps": _sweeps.sweeps,
    "small": _small.small,
    "verdict": _large.verdict,
    "long": _large.long_mode,
    "memory": _large.memory,
    "growth": _large.growth,
    "parafac2": _parafac2.races,
    "slices": _parafac2.growth,
    "coupled": _coupled.races,
    "smooth": _smooth.races,
    "smooth-scale": _smooth.growth,
    "counts": _counts.counts,
    "sparse": _counts.sparse,
    "sparse-scale": _counts.sparse_scale,
    "adagrad": _optim.study,
    "monitor": _optim.monitor,
}


def main(argv: list[str] | None = None) -> None:
    beside = Path(__file__).resolve().parents[3] / "shared" / "data"
    parser = argparse.ArgumentParser(prog="python -m experiments.speed", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="parts to run")
    parser.add_argument("--data", type=Path, default=beside, help="the folder of public data sets")
    parser.add_argument(
        "--cap", type=float, default=60.0, help="a peer's most seconds, or 0 for none"
    )
    parser.add_argument("--release", help="an earlier jaxfit to time too: a folder or git revision")
    parser.add_argument("--gemelli", metavar="PYTHON", help="one that has gemelli, for TEMPTED")
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each row")
    args = parser.parse_args(argv)
    cap = min(args.cap, 1.0) if args.quick else args.cap
    with tempfile.TemporaryDirectory() as scratch:
        release = args.release and _checkout(args.release, Path(scratch))
        if args.release and release is None:
            parser.error(
                f"--release {args.release} is neither a checkout of jaxfit nor a revision."
            )
        settings = Settings(args.quick, args.data, cap, release, args.gemelli)
        for name, part in {"machine": machine, **{name: PARTS[name] for name in args.only}}.items():
            for row in part(settings):
                line = json.dumps({"part": name, **row}) if args.json else _text(name, row)
                print(line, flush=True)


def _checkout(release: str, scratch: Path) -> Path | None:
    """The folder itself, or else that revision of this repository, unpacked into `scratch`."""
    if Path(release, "jaxfit", "__init__.py").exists():
        return Path(release).resolve()
    line = ["git", "-C", Path(__file__).parents[2], "archive", release, "jaxfit"]
    archive = subprocess.run(line, capture_output=True)
    if archive.returncode:
        return None
    subprocess.run(["tar", "-x", "-C", scratch], input=archive.stdout, check=True)
    return scratch


def _text(part: str, row: Row) -> str:
    def cell(key: str, value: object) -> str:
        digits = 9 if "error" in key else 4
        return f"  {key:<32}{f'{value:.{digits}g}' if isinstance(value, float) else value}"

    return "\n".join([part, *map(cell, row, row.values())])


if __name__ == "__main__":
    main()
