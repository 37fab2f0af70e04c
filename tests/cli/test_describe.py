"""`jaxfit describe`, and the line with which a fit starts."""

import subprocess
import sys
from pathlib import Path

import numpy as np


def test_it_shows_the_modes_the_values_and_each_decision(x, jaxfit):
    Path("gaps.csv").write_text(
        "Rivers\n" + "".join(Path("x.csv").read_text().splitlines(True)[:-6])
    )
    lines = [" ".join(line.split()) for line in jaxfit("describe gaps.csv").splitlines()]
    kept = x.ravel()[:-6]
    assert lines[0] == f"6 x 5 x 4. Values from {kept.min():.6g} to {kept.max():.6g}, 5% missing."
    assert {"0 site 6 text s0 s5", "2 nm 4 numbers 400 430"} <= set(lines)
    assert "header row 1 --header ROW (from 0), --no-header" in lines
    assert "absent rows missing --absent missing, --absent zero" in lines
    facts = jaxfit("describe gaps.csv --separator , --header 1 --crop nm=400:410 --json")
    stated = {d["keyword"]: d["choice"] for d in facts["decisions"] if d["stated"]}
    assert stated == {"separator": "comma", "header": "row 1"}
    assert (facts["missing"], facts["preprocessed"]["shape"]) == (0.05, [6, 5, 2])


def test_the_flags_for_stating_and_joining(x, jaxfit):
    Path("runs").mkdir()
    for n, matrix in enumerate(x):
        np.savetxt(f"runs/r{n}.txt", matrix, delimiter=":")
    Path("about.csv").write_text("run,site\n" + "".join(f"r{n},s{n // 2}\n" for n in range(6)))
    flags = "--separator : --no-header --no-row-labels --names row=ion --metadata about.csv"
    facts = jaxfit(f"describe runs {flags} --modes site --repeats sum --json")
    assert [mode["name"] for mode in facts["modes"]] == ["site", "ion", "column"]
    assert facts["maximum"] == (x[::2] + x[1::2]).max()


def test_sparse_data_count_their_zeros(tmp_path, jaxfit):
    (tmp_path / "x.tns").write_text("1 1 1 4\n900 900 900 2\n")
    facts = jaxfit(f"describe {tmp_path}/x.tns --json")
    assert (facts["minimum"], facts["maximum"], facts["missing"]) == (0, 4, 0)


def test_it_does_not_wait_for_jax(x):
    code = (
        "import sys, jaxfit.cli as c; c.main(['describe', 'x.csv']); sys.exit('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_a_fit_first_says_what_it_read(x, jaxfit):
    first = jaxfit("fit x.csv --rank 2").splitlines()[0]
    assert first.startswith("Read 6 x 5 x 4: site (s0 to s5), ion (ion0 to ion4), nm (400 to 430).")


def test_a_blank_is_read_as_the_samples_are(tmp_path, jaxfit):
    (tmp_path / "eems").mkdir()
    for name, level in (("eems/a", 5), ("eems/b", 7), ("water", 2)):
        (tmp_path / f"{name}.txt").write_text(f"9:250:260\n300:{level}:2\n310:2:2\n")
    flags = f"--separator : --header 0 --row-labels --blank {tmp_path}/water.txt --json"
    assert jaxfit(f"describe {tmp_path}/eems {flags}")["preprocessed"]["maximum"] == 5


def test_several_names_in_one_flag_are_not_taken_for_one(x, refusal):
    assert "Repeat --names for each" in refusal("describe x.npy --names 0=site,1=ion")
