"""gemelli's TEMPTED on visits from a file: `python _tempted.py VISITS.npz RANK OUT.npz`.

It is a script of its own, since gemelli's requirements need an environment of their own.
"""

import sys
import time
from importlib import import_module

import numpy as np

RESOLUTION = 101  # Its default. It reads each visit at the point of this grid that lies below it.


def main(source: str, rank: str, target: str) -> None:
    pandas, tempted = import_module("pandas"), import_module("gemelli.tempted").tempted_helper
    given = np.load(source)
    x, days = given["x"], given["days"]
    seen = ~np.isnan(x[:, :, 0])
    tables = {i: pandas.DataFrame(own[seen[i]].T) for i, own in enumerate(x)}
    visits = {i: days[seen[i]] for i in tables}

    wall, cpu = time.perf_counter(), time.process_time()
    scores, loadings, curves, grid, _, _ = tempted(
        tables, visits, tables[0].index, int(rank), resolution=RESOLUTION
    )
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu

    at_days = np.transpose(
        [np.interp(days, grid.to_numpy()[:, 0], own) for own in curves.to_numpy().T]
    )
    np.savez(target, scores=scores, curves=at_days, loadings=loadings, wall=wall, cpu=cpu)


if __name__ == "__main__":
    main(*sys.argv[1:])
