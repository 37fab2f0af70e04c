import hashlib
import json
import shutil
import subprocess
import sys

import pytest

from checks.reference import adagrad as reference
from experiments.loss_scaling.__main__ import main


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def load(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    out = tmp_path_factory.mktemp("bundle")
    assert main(["--out", str(out), "--seeds", "5"]) == 0
    return out


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "elsewhere")


def reproduce(folder, *flags, manifest=None):
    """Run the bundle's script with no site packages; its output goes beside the folder."""
    command = [sys.executable, "-I", "-S", "-B", folder / "reproduce.py", "--output", "out.json"]
    command += ["--manifest-sha256", manifest or sha256(folder / "MANIFEST.json"), *flags]
    done = subprocess.run(command, cwd=folder.parent, capture_output=True, text=True)
    return done, folder.parent / "out.json"


def test_the_results_are_the_published_ones(bundle):
    published = "55f0f8d77b07f81b218ffe808342a6c6c89b80f434bd04cb4f2baffa73e0b787"
    assert sha256(bundle / "results.json") == published
    counts = {"checks_passed": 70, "descriptive_comparisons": 50, "zero_denominator_updates": 28}
    assert counts.items() <= load(bundle / "claim.json").items()


def test_the_manifest_binds_every_other_file(bundle):
    others = {path.name: sha256(path) for path in bundle.iterdir() if path.stem != "MANIFEST"}
    assert load(bundle / "MANIFEST.json")["files"] == others
    assert {"loss-scaling.png", "loss-scaling.svg", "report.md", "PROVENANCE.json"} <= set(others)


def test_the_sweep_finds_epsilon_and_float32_underflow(bundle):
    double, single = load(bundle / "beyond.json")["precisions"].values()
    assert double["ideal"]["matters_up_to"] is None
    assert double["inside_matched_coscaled"]["matters_up_to"] is None
    assert 1e-3 < double["outside_fixed"]["matters_up_to"] < 1
    assert 1e-21 < single["ideal"]["matters_up_to"] < 1e-17


def test_the_protocol_comes_before_any_run(tmp_path, monkeypatch):
    monkeypatch.setattr(reference, "dataset", sys.exit)
    with pytest.raises(SystemExit):
        main(["--out", str(tmp_path)])
    assert load(tmp_path / "protocol.json")["seeds"] == list(reference.SEEDS)


def test_a_used_folder_is_refused(bundle, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["--out", str(bundle)])
    assert "not empty" in capsys.readouterr().err


def test_a_copy_reproduces_once(copy):
    done, output = reproduce(copy)
    outcome = load(output)
    assert done.returncode == 0
    assert outcome["exact_result_match"] and outcome["prespecified_checks_pass"]
    output.write_text("mine")
    assert reproduce(copy)[0].returncode == 2
    assert output.read_text() == "mine"


def test_verify_only_runs_nothing(copy):
    done, output = reproduce(copy, "--verify-only")
    assert done.returncode == 0 and not output.exists()


@pytest.mark.parametrize("name", ["reference.py", "results.json", "loss-scaling.png"])
def test_a_changed_or_missing_file_is_refused(copy, name):
    for damage in (lambda path: path.write_text("changed"), lambda path: path.unlink()):
        damage(copy / name)
        done, output = reproduce(copy)
        assert done.returncode == 2 and name in done.stderr and not output.exists()


def test_a_wrong_manifest_hash_is_refused(copy):
    done, output = reproduce(copy, manifest="0" * 64)
    assert done.returncode == 2 and "MANIFEST.json" in done.stderr and not output.exists()


def test_a_mismatch_is_kept(copy):
    # The study takes seconds, and another test reruns it: this one hands back its stored result.
    stored = (copy / "results.json").read_text()
    with (copy / "reference.py").open("a") as source:
        source.write(f"\nstudy = lambda: json.loads({stored!r})\n")
    (copy / "results.json").write_text("{}")
    manifest = load(copy / "MANIFEST.json")
    manifest["files"] |= {name: sha256(copy / name) for name in ("results.json", "reference.py")}
    (copy / "MANIFEST.json").write_text(json.dumps(manifest))
    done, output = reproduce(copy)
    outcome = load(output)
    assert done.returncode == 1 and not outcome["exact_result_match"]
    assert len(outcome["computation"]["runs"]) == 120
