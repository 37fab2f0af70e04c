import json
import re

import numpy as np
import pytest

from jaxfit import cli


@pytest.fixture
def main(monkeypatch):
    """The command, in this process, without pointing JAX at the user's compilation cache."""
    monkeypatch.setattr(cli, "_configure_jax", lambda: None)
    return cli.main


@pytest.fixture
def jaxfit(main, capsys):
    """Runs a command line that must succeed. Returns its output, parsed strictly for --json."""

    def run(line):
        status, (out, err) = main(line.split()), capsys.readouterr()
        assert (status, err) == (0, "")
        return json.loads(out, parse_constant=pytest.fail) if "--json" in line else out

    return run


@pytest.fixture
def refusal(main, capsys):
    """Runs a command line that must be refused. Returns the message."""

    def run(line):
        status, (out, err) = main(line.split()), capsys.readouterr()
        assert status == 2 and re.fullmatch(r"(Read .*\n)*", out)
        return err

    return run


@pytest.fixture
def x(tmp_path, monkeypatch):
    """Two terms and a little noise, as x.npy and as the long table x.csv in the working folder."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    values = np.einsum("ir,jr,kr->ijk", *(rng.normal(size=(n, 2)) for n in (6, 5, 4)))
    values += 0.01 * rng.normal(size=values.shape)
    np.save("x.npy", values)
    rows = [f"s{i},ion{j},{400 + 10 * k},{v}\n" for (i, j, k), v in np.ndenumerate(values)]
    (tmp_path / "x.csv").write_text("".join(["site,ion,nm,value\n", *rows]))
    return values
