"""A user's program for the release that wrote format 1. Never edit it to make it pass."""

import jax
import numpy as np
import optax

from jaxfit import cli, cp, data, optim, report

jax.config.update("jax_enable_x64", True)

rng = np.random.default_rng(0)
truth = [rng.random((levels, 2)) ** 2 for levels in (6, 5, 4)]
x = np.einsum("ir,jr,kr->ijk", *truth) + 1e-3 * rng.standard_normal((6, 5, 4))
np.savez("x.npz", x=x, sample=range(6), time=range(5), channel=range(4))

tensor = data.read("x.npz")
prepared = data.preprocess(tensor, scale="channel")
result = cp.fit(x=prepared.tensor, rank=2, starts=4, seed=1)
assert result.verdict == cp.Verdict.OPTIMUM
data.save("model.npz", result, preprocessing=prepared)
data.export("loadings.csv", result=result)

scores = cp.score(new=prepared.tensor, result=result, mode=1)
np.testing.assert_allclose(scores.values, result.factors[1], atol=1e-6)
choice = cp.choose_rank(x, ranks=[1, 2], split=1, starts=4)
assert (choice.suggested, choice.split) == (2, "mode 1")
assert cp.compare(a=result, b=truth, ignore=2).score > 0.9
assert "optimum" in report.Report(result, ranks=None, errors=None, title="Mine").html()
assert optim.units(optax.adam, params=None, learning_rate=0.1).exponents["eps"] == 1

for command in (
    "fit x.npz --rank 2 --starts 4 --seed 1 --scale channel --json",
    "rank x.npz --ranks 1-2 --starts 4 --split 1 --json",
    "score model.npz x.npz --mode time --json",
    "compare model.npz model.npz --ignore 0 --json",
    "audit optax.adam --set learning_rate=0.1 --json",
):
    assert cli.main(command.split()) == 0, command
