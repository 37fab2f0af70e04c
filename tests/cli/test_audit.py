import json
import sys

import pytest

from jaxfit import cli


@pytest.fixture(autouse=True)
def _leave_the_process_as_it_was(monkeypatch):
    monkeypatch.setattr(cli, "_configure_jax", lambda: None)
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_json_has_the_verdict_and_exponents(capsys):
    flags = ["--set", "learning_rate=1e-3", "--set", "eps_in_sqrt=false", "--json"]
    assert cli.main(["audit", "optax.rmsprop", *flags]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["verdict"] == "restorable"
    assert printed["exponents"] == {"eps": 1, "initial_scale": 2}


def test_a_module_in_the_working_folder_is_blamed_in_text(tmp_path, monkeypatch, capsys):
    source = "import optax\nprint('hello')\ndef make():\n    return optax.adam(0.1)\n"
    (tmp_path / "my_optimiser.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    assert cli.main(["audit", "my_optimiser.make"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("not_restorable") and "1e-08" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["optax.adamm"], "Cannot load optax.adamm"),
        (["optax"], "Pass the function"),
        (["optax.adam"], "learning_rate"),
        (["optax.adam", "--set", "0.1"], "NAME=VALUE"),
        (["optax.adam", "--set", "learning_rate=0.1", "epsilon=1"], "epsilon"),
        (["optax.adam", "--set", "learning_rate=0.1", "eps=small"], "cannot be run"),
    ],
)
def test_bad_input_exits_with_2(arguments, message, capsys):
    assert cli.main(["audit", *arguments]) == 2
    printed = capsys.readouterr()
    assert message in printed.err and not printed.out
