"""How often fits of small binary data are undecided, with and without a ridge."""

from collections import Counter

import jax
import numpy as np

from jaxfit import cp

SHAPES = ((6, 5, 4), (12, 10, 8), (24, 20, 16))
DRAWS, RANK, STARTS = 10, 2, 4


def draw(shape: tuple[int, ...], seed: int) -> np.ndarray:
    """Ones and zeros, whose log-odds are a model with standard normal loadings."""
    rng = np.random.default_rng(seed)
    log_odds = np.einsum("ir,jr,kr", *(rng.standard_normal((n, RANK)) for n in shape))
    return 1.0 * (rng.logistic(size=shape) < log_odds)


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    for shape in SHAPES:
        for ridge in (0, 1e-3):
            options = {"loss": "bernoulli", "ridge": ridge, "starts": STARTS}
            fits = (cp.fit(draw(shape, seed), RANK, **options) for seed in range(DRAWS))
            verdicts = Counter(str(fit.verdict) for fit in fits)
            print(f"{shape}, ridge {ridge:g}: {dict(verdicts)}", flush=True)


if __name__ == "__main__":
    main()
