"""A user's program for the release that wrote format 2. Never edit it to make it pass."""

from pathlib import Path

import jax
import numpy as np

from jaxfit import cli, cp, data, report

jax.config.update("jax_enable_x64", True)

rng = np.random.default_rng(0)
truth = [rng.random((levels, 2)) ** 2 for levels in (5, 6, 4)]
x = np.einsum("ir,jr,kr->ijk", *truth) + 1e-3 * rng.standard_normal((5, 6, 4))
np.savez("x.npz", x=x, time=range(5), sample=range(6), channel=range(4))

# The samples are the second mode, so each call must heed the keyword that says so.
tensor = data.read("x.npz", labels={1: list("abcdef")})
prepared = data.preprocess(tensor, scale="sample")
result = cp.fit(prepared.tensor, rank=2, starts=4, loss="squares", time_limit=600)

scores = cp.score(tensor, result, mode="sample", preprocessing=prepared)
amounts = cp.amounts(result, preprocessing=prepared, mode=1)
assert scores.values.shape == amounts.values.shape == (6, 2)
assert cp.amounts(result, prepared, 1).labels == tuple("abcdef")
calibration = cp.calibrate(amounts=amounts, known={"A": truth[1][:, 0]})
assert calibration.lines[0].analyte == "A"
resampling = cp.resample(prepared.tensor, result, mode=1, method="jackknife", seed=0)
assert len(resampling.verdicts) == 6
choice = cp.choose_rank(tensor, ranks=[1, 2], split="sample", splits=2, model="cp", starts=4)
assert (choice.suggested, choice.split) == (2, "sample")
data.save("model.npz", result, prepared, calibration=calibration, resampling=resampling)
data.export("amounts.csv", amounts, format="csv")
assert "optimum" in report.Report(result, amounts=amounts, samples=1, color_by=None).html()

for command in (
    "fit x.npz --rank 2 --starts 4 --samples 1 --amounts --resample jackknife --json",
    "rank x.npz --ranks 1-2 --starts 4 --split 1 --splits 2 --samples 1 --json",
    "fit x.npz --rank 2 --starts 4 --model cp --time-limit 600 --out out",
    "score out x.npz --mode 1 --amounts --json",
):
    assert cli.main(command.split()) == 0, command
assert Path("out/loadings.csv").exists()
