import re
from pathlib import Path

import optax
import pytest

from experiments.optimisers import stalls, table
from experiments.optimisers.__main__ import main
from tests.optim.conftest import compile_without_optimising  # noqa: F401

MANUAL = (Path(__file__).parents[2] / "docs" / "optimisers.md").read_text(encoding="utf-8")


def test_the_manual_lists_the_optimisers_of_its_version_of_optax():
    if f"optax {optax.__version__}" not in MANUAL:
        pytest.skip("the table is for another version of optax")
    listed = re.findall(r"^\| `([\w.]+)` \| (?:invariant|restorable|not_|cannot)", MANUAL, re.M)
    assert listed == list(table.optimisers())


def test_the_command_prints_rows_of_the_manual(capsys):
    assert main(["table", "--only", "sgd", "lookahead", "contrib.dpsgd"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 5 and all(line in MANUAL for line in lines)


def test_training_exposes_a_wrong_exponent():
    assert table.training_gap(optax.adam, {"learning_rate": 0.01}, {"eps": 2}) > 1e-3


@pytest.mark.parametrize(("name", "leaves"), [("network", 6), ("tensor", 3)])
def test_the_audit_frees_a_stalled_fit(name, leaves):
    audit, default, advised = stalls.examine(name)
    assert len(audit.ruled) == leaves and list(audit.settings) == ["eps"]
    assert default > 0.9 and advised < 0.01
