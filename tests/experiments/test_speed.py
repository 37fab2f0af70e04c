"""The benchmark measures like with like. Nothing here depends on how long anything takes."""

import json
from itertools import pairwise

import numpy as np
import pytest

from experiments.speed import _coupled, _parafac2, _peers, _race, _smooth
from experiments.speed.__main__ import main
from experiments.speed._cases import synthetic
from experiments.speed._measure import Stage, compile_seconds, draw_starts
from jaxfit import cp

X = synthetic((6, 5, 4), 2)
STARTS = draw_starts(X.shape, 2, 2)
PEERS = [_peers.Peer("TensorLy", "numpy", "core"), _peers.Peer("pyttb")]


@pytest.mark.parametrize("peer", PEERS, ids=str)
def test_a_peer_sweeps_from_the_same_start_to_the_same_error(peer):
    start = [factor[0] for factor in STARTS]
    ours = cp.solve(X, cp.Model(start), cp.ALS(), max_steps=3).model.factors
    theirs = peer.solver(X)(start, 3, 0.0)
    assert _peers.error(X, theirs) == pytest.approx(_peers.error(X, ours), rel=1e-9)


def test_a_peer_is_capped_only_if_it_misses_the_target():
    x, peer = X / np.linalg.norm(X), PEERS[1]
    best = cp.fit(x, 2).error
    reached, missed = (_race.run(peer, x, STARTS, best + gap, 600) for gap in (1e-7, -1e-3))
    assert (reached["capped"], missed["capped"], missed["s"]) == (False, True, 600)
    assert reached["error"] == pytest.approx(best, abs=1e-7)


@pytest.mark.parametrize("gaps", [False, True])
def test_each_setting_of_pytensorlab_stops_at_the_target(gaps):
    pytest.importorskip("pytensorlab")
    x = np.where(gaps & (np.arange(X.size).reshape(X.shape) % 17 == 0), np.nan, 3 * X)
    best = cp.fit(x, 2).error
    for settings in [("CG", "cpd_nls"), ("direct", "cpd_nls"), *([] if gaps else [("", "cpd")])]:
        peer = _peers.Peer("pyTensorlab", "NumPy", *settings)
        assert _race.run(peer, x, STARTS, best + 1e-7, 600)["error"] == pytest.approx(
            best, abs=1e-7
        )
    early = _race.run(peer._replace(method="cpd_nls"), x, STARTS, 0.9, 600)
    assert best + 0.01 < early["error"] <= 0.9
    stopped = peer.solver(x, watch=lambda *_: True)([f[0] for f in STARTS], 500, 0.0)
    assert _peers.error(x, stopped) > best + 0.01


def test_peers_that_arrive_rank_by_their_time_for_a_start_and_the_rest_by_their_error():
    keys = ("s", "starts ended", "first arrival s", "error")
    ranked = [
        (4, 16, 3, 0.5),
        (10, 9, 2, 0.5),
        (10, 2, 1, 0.5),
        (10, 1, None, 0.6),
        (10, 16, None, 0.7),
    ]
    rows = [dict(zip(keys, row, strict=True)) for row in ranked]
    assert all(_race._standing(a) < _race._standing(b) for a, b in pairwise(rows))


@pytest.mark.parametrize("peer", _parafac2.PEERS)
def test_a_parafac2_peer_reports_the_error_that_jaxfit_would(peer):
    slices = _parafac2.shifting_peaks(6, rows=20, columns=6, rank=1)
    errors = _parafac2.PEERS[peer](slices, 1, 0, 40)
    assert min(errors) == pytest.approx(cp.parafac2(slices, 1).error, rel=1e-3)


@pytest.mark.parametrize("peer", _coupled.PEERS)
def test_a_coupled_peer_reports_the_error_that_jaxfit_would(peer):
    x, y = _coupled.planted((8, 5, 4, 6), 1, 0.0)
    errors = _coupled.PEERS[peer]((x, y), 1, 0.0, 0, 40)
    assert min(errors) == pytest.approx(cp.coupled({"x": x, "y": y}, 1, weights=1).error)


def test_the_plain_als_on_splines_reaches_the_model_that_jaxfit_does():
    x = _smooth.planted(12, 8, 14, features=7)
    theirs = np.einsum("ir,jr,kr->ijk", *_smooth._plain_als(x, 1, 600))
    ours = cp.fit(x, 1, smooth={"day": _smooth.SPLINES}).reconstruct()
    assert theirs == pytest.approx(ours, abs=1e-2 * np.abs(ours).max())


def test_stages_of_compilation_that_overlap_are_counted_once():
    log = [Stage("inner", 2, 3), Stage("outer", 1, 4), Stage("beside", 3, 5), Stage("later", 7, 8)]
    assert compile_seconds(log) == 5


def test_the_command_names_the_machine_and_prints_json(capsys):
    main(["--quick", "--json", "--only", "monitor"])
    machine, *_, row = map(json.loads, capsys.readouterr().out.splitlines())
    assert {"BLAS", "jax", "tensorly"} <= set(machine)
    assert (row["part"], row["optimiser"]) == ("monitor", "adam")
