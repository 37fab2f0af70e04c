"""Random tensors, awkward ones among them, are read back right or refused in every layout."""

import numpy as np
import pandas as pd
import pytest

from jaxfit import InputError, data

TRIALS = 30


def awkward(rng):
    shape = tuple(rng.integers(3, 7, 3))
    noise = np.round(rng.random(shape) * 10.0 ** rng.integers(0, 4), 3)
    steps = rng.integers(1, 4, shape).astype(float)
    x = [
        noise,
        rng.poisson(rng.choice([0.5, 3, 200]), shape).astype(float),
        np.round(noise.cumsum(1).cumsum(2), 3),
        steps.cumsum(1).cumsum(2),
        np.arange(shape[1] * shape[2]).reshape(shape[1:]) * steps[:, :1, :1].cumsum(0),
    ][rng.integers(5)]
    x[:, 0, 0] = rng.choice([0, np.nan]) if rng.random() < 0.6 else x[:, 0, 0]
    x[:, 1:, 1:][rng.random(x[:, 1:, 1:].shape) < rng.choice([0, 0.1])] = np.nan
    return x


def spelling(rng):
    separator = rng.choice(list(",;\t"))
    decimal = "," if separator == ";" and rng.random() < 0.5 else "."
    written = {"sep": separator, "decimal": decimal, "na_rep": rng.choice(["", "NA"])}
    return written | {"float_format": "%.10g"}, {"separator": separator, "decimal": decimal}


def labels(rng, size, word):
    first, step = [(0, 1), (1, 1), (250, 10)][rng.integers(3)]
    numbers = list(range(first, first + step * size, step))
    return numbers if rng.random() < 0.6 else [f"{word}{n}" for n in numbers]


def matrices(x, rng, folder):
    written, stated = spelling(rng)
    rows, columns = labels(rng, x.shape[1], "r"), labels(rng, x.shape[2], "c")
    header, index = rng.random(2) < 0.6
    corner = rng.choice(["", "0", "nm"]) if header and index else None
    for n, matrix in enumerate(x):
        frame = pd.DataFrame(matrix, rows, columns).rename_axis(corner)
        frame.to_csv(folder / f"s{n}.csv", header=bool(header), index=bool(index), **written)
    return folder, {}, stated | {"header": 0 if header else False, "row_labels": bool(index)}


def keys(x, rng):
    levels = [labels(rng, size, word) for size, word in zip(x.shape, "pqr", strict=True)]
    return pd.MultiIndex.from_product(levels[:2], names=["subject", "day"]), levels[2]


def covariate(x, rng):
    ages = np.repeat(rng.choice(np.arange(20.0, 80), len(x), replace=False), x.shape[1])
    ages[rng.integers(len(ages))] = np.nan
    return ages


def wide(x, rng, folder):
    written, stated = spelling(rng)
    frame = pd.DataFrame(x.reshape(-1, x.shape[2]), *keys(x, rng))
    if rng.random() < 0.5:
        frame.insert(rng.choice([0, x.shape[2]]), "age", covariate(x, rng))
    frame.to_csv(folder / "t.csv", **written)
    return folder / "t.csv", {}, stated | {"header": 0, "modes": ["subject", "day"]}


def long(x, rng, folder):
    written, stated = spelling(rng)
    samples, taxa = keys(x, rng)
    frame = samples.to_frame(index=False)
    frame = frame.assign(age=covariate(x, rng)) if rng.random() < 0.5 else frame
    frame = frame.merge(pd.DataFrame({"taxon": taxa}), how="cross").assign(y=x.ravel())
    frame.to_csv(folder / "t.csv", index=rng.random() < 0.3, **written)
    modes = ["subject", "day", "taxon"]
    return folder / "t.csv", {}, stated | {"header": 0, "modes": modes, "variable": "y"}


def features(x, rng, folder):
    written, stated = spelling(rng)
    samples, taxa = keys(x, rng)
    names = rng.permutation(labels(rng, len(samples), "S"))
    frame = pd.DataFrame(x.reshape(-1, x.shape[2]), pd.Index(names, name="id"), taxa)
    (frame.T if rng.random() < 0.5 else frame).to_csv(folder / "t.csv", **written)
    about = samples.to_frame(index=False).assign(id=names, age=covariate(x, rng))
    about.sample(frac=1, random_state=rng).to_csv(folder / "s.csv", index=False, **written)
    needed = {"metadata": folder / "s.csv", "modes": ["subject", "day"]}
    return folder / "t.csv", needed, stated | {"header": 0, "row_labels": True}


@pytest.mark.parametrize("layout", [matrices, wide, long, features])
def test_a_guess_is_right_or_refused_and_a_statement_is_right(tmp_path, layout, trials=TRIALS):
    guessed = 0
    for seed in range(trials):
        rng, folder = np.random.default_rng(seed), tmp_path / str(seed)
        folder.mkdir()
        x = awkward(rng)
        source, needed, stated = layout(x, rng, folder)
        np.testing.assert_array_equal(data.read(source, **needed, **stated).values, x, str(seed))
        try:
            tensor = data.read(source, **needed)
        except InputError as error:
            assert "--" in str(error), seed  # it names a flag
            continue
        np.testing.assert_array_equal(tensor.values, x, str(seed))
        guessed += 1
    assert guessed > trials / 2
