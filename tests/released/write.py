"""Record what a release offers and saves. Run it with that release's code, and only once:

    PYTHONPATH=RELEASE python tests/released/write.py tests/released/format-N

A file that is there already is kept. Add a `program.py` that uses the release's keywords and flags.
"""

import contextlib
import json
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import optax
from record import MODES, content, interface, measured, plain, watched

from jaxfit import cli, cp, data, optim, report

X = measured()
BORDER = np.array([[[0.0, 1], [1, 0]], [[1, 0], [0, 0]]])
IS_FORMAT_1 = not hasattr(cp, "parafac2")


def least_squares():
    """What every release can do. It saves some of it, and returns what a user might pickle."""
    best, diverging = cp.fit(X.values, 2), cp.fit(BORDER, 2)
    prepared = data.preprocess(X, center=0, scale=[2, 0], rayleigh=(10, 5), raman=5)
    results = {
        "optimum": best,
        "no-optimum": diverging,
        "bounded": cp.fit(BORDER, 2, bound=3.0, seed=4),
        "constrained": cp.fit(X, 2, nonnegative=[0], orthogonal=1, ridge=1e-4, starts=3),
        "fixed": cp.fit(X, 2, fixed={2: best.factors[2]}),
    }
    for name, result in results.items():
        data.save(f"{name}.npz", result)
    data.save("preprocessed.npz", cp.fit(prepared.tensor, 2), prepared)
    model = cp.Model(tuple(best.factors))
    diagnosis = cp.diagnose(X.values, best)
    return results | {
        "tensor": X,
        "mode": MODES[0],
        "preprocessed": prepared,
        "loaded": data.load("preprocessed.npz"),
        "ranks": cp.choose_rank(X, [1, 2], split="emission", starts=4),
        "remedies": cp.remedies(BORDER, diverging),
        "size-curve": cp.size_curve(BORDER, diverging),
        "scores": cp.score(X.values[:2], best),
        "diagnosis": diagnosis,
        "standard-errors": cp.standard_errors(X.values, best),
        "comparison": cp.compare(best, results["constrained"]),
        "closed-form": cp.closed_form(BORDER),
        "terms": cp.as_terms(best),
        "solution": cp.solve(X.values, model, cp.ALS(), max_steps=2),
        "solvers": [cp.ALS(), cp.Newton(), cp.Settled(), cp.ErrorStop(0.1), cp.SizeStop(3.0)],
        "constraints": cp.Constraints(nonnegative=(0,), bound=3.0),
        "report": report.Report(best, diagnosis=diagnosis),
    }


def other_families():
    """The losses, models and limits that came with format 2."""
    counts = np.round(X.values / 8)
    counts[0, 0] = 0
    sparse = data.SparseTensor(np.argwhere(counts), counts[counts > 0], counts.shape, MODES)
    separated = counts + 3
    separated[2] = 0
    ragged = [X.values[k, : 6 - k % 3] for k in range(5)]
    results = {
        "poisson": cp.fit(counts, 1, loss="poisson", starts=4),
        "poisson-log": cp.fit(counts, 1, loss="poisson_log", starts=4),
        "bernoulli": cp.fit(0.6 + 0.3 * (counts > 1), 1, loss="bernoulli", starts=4),
        "separation": cp.fit(separated, 1, loss="poisson_log", starts=4),
        "huber": cp.fit(X, 2, loss="huber", delta=0.08, starts=4),
        "own-loss": cp.fit(X, 1, loss=optax.log_cosh, starts=2),
        "noise": cp.fit(X, 2, noise=1 + X.values / 10, starts=4, time_limit=600),
        "sparse": cp.fit(sparse, 1, loss="poisson", starts=4),
        "unobserved": cp.fit(np.array([[[1], [np.nan]], [[0], [1]]]), 1, starts=4),
    }
    assert all(results[kind].limit.kind == kind for kind in ("separation", "unobserved"))
    for name, result in results.items():
        data.save(f"{name}.npz", result)
    prepared = data.preprocess(ragged, scale=2, ragged=True)
    results["parafac2"] = cp.parafac2(prepared.tensor, 2, starts=4)
    data.save("parafac2.npz", results["parafac2"], prepared)
    slices = sys.modules["jaxfit._slices"].as_slices(ragged)
    return results | {"sparse-tensor": sparse, "slices": slices}


def analyses():
    """The preprocessing and the analyses that came with format 2."""
    groups = data.Mode("sample", MODES[0].labels, {"site": ("bog", "fen", "bog", "fen", "bog")})
    x = data.Tensor(X.values, (groups, *MODES[1:]))
    prepared = data.preprocess(x, scale=0)
    result = cp.fit(prepared.tensor, 2, starts=4)
    amounts = cp.amounts(result, prepared)
    calibration = cp.calibrate(amounts, {"A": np.linspace(1, 3, 15)[:5] ** 2})
    bootstrap = cp.resample(prepared.tensor, result, count=20)
    data.save("calibrated.npz", result, prepared, calibration=calibration, resampling=bootstrap)
    mixtures = np.einsum("ia,ajk->ijk", X.values[:, :2, 0] % 1, BORDER)
    limit = cp.fit(mixtures, 2, starts=4)
    jackknife = cp.resample(mixtures, limit, method="jackknife")
    data.save("jackknifed.npz", limit, resampling=jackknife)
    fluorescence = data.preprocess(
        x,
        blank=np.full((6, 4), 0.01),
        absorbance=np.array([[240, 0.1, 0.2, 0.3, 0.4, 0.5], [520, 0, 0, 0, 0, 0]]),
        rayleigh=10,
        below_excitation=True,
    )
    composition = data.preprocess(
        x,
        exclude={0: ["d"]},
        crop={1: (340, 500)},
        transform="clr",
        clr_mode=1,
        prevalence={1: 0.5},
    )
    for name, steps in {"fluorescence": fluorescence, "composition": composition}.items():
        data.save(f"{name}.npz", cp.fit(steps.tensor, 1, starts=4), steps)
    return {
        "amounts": amounts,
        "calibration": calibration,
        "bootstrap": bootstrap,
        "jackknife": jackknife,
        "fluorescence": fluorescence,
        "composition": composition,
        "loaded-with-calibration": data.load("calibrated.npz"),
    }


def optimisers():
    """An audit, a run, and a training run's checkpoint as arrays and as a pickle."""
    optimiser, params = watched()
    first, state = optimiser.update(params, optimiser.init(params), params)
    second, _ = optimiser.update(params + first, state, params + first)
    with Path("monitor.checkpoint").open("wb") as file:
        np.savez(file, *jax.tree.leaves(state), params=params + first, step=second)

    def loss(w, batch):
        return 1e-9 * ((w - batch) ** 2).sum()

    batches = np.ones((3, 2), np.float32)
    return {
        "audit": optim.audit(optax.adam, loss, params, batches, learning_rate=0.1),
        "units": optim.units(optax.adam, learning_rate=0.1),
        "run": optim.run(optim.adagrad(0.1), loss, params, batches),
        "monitor": state,
    }


def out_folder():
    np.savez("x.npz", x=X.values, **{mode.name: mode.labels for mode in MODES})
    cli.main(["fit", "x.npz", "--rank", "2", "--scale", "excitation", "--out", "out"])
    for bulky in [Path("x.npz"), Path("out/report.html"), *Path("out").glob("*.png")]:
        bulky.unlink()  # nothing reads the page or its figures back


def write_all():
    things = least_squares() | optimisers()
    if not IS_FORMAT_1:
        things |= other_families() | analyses()
    out_folder()
    Path("pickles").mkdir()
    for name, thing in things.items():
        Path(f"pickles/{name}.pickle").write_bytes(pickle.dumps(thing))
    saved = [*sorted(Path().glob("*.npz")), Path("out")]
    records = {
        "interface": interface(),
        "content": plain({path.name: content(path) for path in saved}),
        "pickles": plain(things),
    }
    for name, values in records.items():
        Path(f"{name}.json").write_text(json.dumps(values) + "\n")


def copy_if_new(source, target):
    if not Path(target).exists():
        shutil.copy(source, target)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    with tempfile.TemporaryDirectory() as scratch:
        with contextlib.chdir(scratch):
            write_all()
        shutil.copytree(scratch, sys.argv[1], copy_function=copy_if_new, dirs_exist_ok=True)
