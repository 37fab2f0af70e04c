"""The wheel, and what importing it costs."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder

from jaxfit import InputError, data

ROOT = Path(__file__).resolve().parents[1]


def test_the_wheel_holds_only_jaxfit_and_fits_a_file_elsewhere(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    packages = [path.name for path in (tmp_path / "site").iterdir() if path.suffix != ".dist-info"]
    assert packages == ["jaxfit"]
    assert (tmp_path / "site/jaxfit/py.typed").exists()
    np.save(tmp_path / "x.npy", np.dstack([np.diag([3.0, 0]), np.diag([0, 2.0])]))
    script = "import jaxfit.cli, sys; print(jaxfit.__file__); sys.exit(jaxfit.cli.main())"
    run = subprocess.run(
        [sys.executable, "-c", script, "fit", "x.npy", "--rank", "2", "--out", "out"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.startswith(str(tmp_path / "site"))
    assert (tmp_path / "out/report.html").exists()


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("jaxfit", {"jax", "numpy"}),
        ("jaxfit.cp", {"optax", "matplotlib", "pandas", "scipy.optimize", "tensorly"}),
    ],
)
def test_importing_loads_nothing_that_is_not_needed(module, unwanted):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert module in loaded
    assert not unwanted & set(loaded)


def test_a_missing_extra_is_named(monkeypatch):
    for name in ("tensorly", "tensorly.datasets"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(InputError, match=r"\[examples\]"):
        data.read("example:covid")


@pytest.mark.parametrize("name", ["x.mat", "x.nc"])
def test_an_hdf5_file_names_its_extra_where_h5py_is_missing(tmp_path, name):
    header = b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" if name == "x.mat" else b""
    (tmp_path / name).write_bytes((header + b"\x89HDF\r\n\x1a\n").ljust(1024, b"\0"))
    script = "import sys, jaxfit.cli; sys.modules['h5py'] = None; sys.exit(jaxfit.cli.main())"
    line = [sys.executable, "-c", script, "fit", name, "--rank", "1"]
    run = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, "[hdf5]" in run.stderr) == (2, True), run.stderr
