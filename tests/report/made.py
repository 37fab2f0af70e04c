"""Results that are built without a fit, and ways to read a figure."""

import numpy as np
from matplotlib.text import Text

from jaxfit import cp
from jaxfit.cp._present._result import Options
from jaxfit.data import Mode

HOSTILE = ("<b>", "$x_1$", "=1+1", r"$\nonsense{$")
MODES = (Mode("<i>$a^$", HOSTILE), Mode("$nm^$", (420.0, 400.0, 410.0)), Mode("mode 2"))
LIMIT = cp.Limit(0.4, 0.02, 2, (0, 1))


def made(modes=MODES, rank=3, limit=LIMIT, scale=1.0):
    """Noisy data and a result for them, built without a fit."""
    rng = np.random.default_rng(0)
    factors = [rng.normal(size=(len(mode.labels or "ab"), rank)) for mode in modes]
    factors = tuple(factor / np.linalg.norm(factor, axis=0) for factor in factors)
    weights = np.linspace(3, 1, rank)
    model = np.einsum("r,ir,jr,kr->ijk", weights, *factors)
    x = model + 0.01 * rng.normal(size=model.shape)
    norm = np.linalg.norm(x)
    return scale * x, cp.Result(
        verdict=cp.Verdict("no_optimum" if limit else "optimum"),
        weights=scale * weights,
        factors=factors,
        error=np.linalg.norm(x - model) / norm,
        sizes=weights / norm,
        limit=limit,
        reason="A <u>reason</u>.",
        agreeing=4,
        options=Options(rank, 8, nonnegative=(1,)),
        modes=modes,
        notices=("A <script>notice</script>.",),
    )


def curve(limit=LIMIT):
    sizes = (1.0, 3.0, 10.0, 30.0)
    return cp.SizeCurve(sizes, tuple(limit.error_at(size) for size in sizes), None)


def texts(figure):
    figure.draw_without_rendering()
    return [text for text in figure.findobj(Text) if text.get_text()]


def plots(figure, columns=3):
    """The axes, by row and column."""
    return np.reshape(figure.axes, (-1, columns))


def names(labels):
    return [label.get_text() for label in labels]


def heights(axes):
    return [bar.get_height() for bar in axes.patches]
