"""The PARAFAC2 checks hold, and fail when a fault is planted in what is derived by hand."""

import pytest

from checks.__main__ import main
from checks.compare import parafac2
from jaxfit.cp._families.parafac2 import _hessian


def test_every_check_holds(capsys):
    assert main(["--only", "parafac2"]) == 0, capsys.readouterr().out


@pytest.mark.parametrize("name", ["_turning", "_tilting"])
@pytest.mark.parametrize("fault", [-1.0, 2.0])
def test_a_fault_in_the_hessian_is_caught(monkeypatch, name, fault):
    right = getattr(_hessian, name)
    monkeypatch.setattr(_hessian, name, lambda *args: [fault * part for part in right(*args)])
    assert not parafac2.by_hand(parafac2.draw()).passed
