"""Fits over several CPU devices and over two processes give the results of one device."""

import json
import socket
import subprocess
import sys

import numpy as np
import pytest

from checks.reference.limit import plant
from jaxfit import cp

REPORT = """
print(json.dumps([result.verdict, result.error, result.reconstruct().tolist()]))
"""

ONE_PROCESS = """
import json, sys, jax, numpy as np
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 8)
from jaxfit import cp
mesh = jax.make_mesh((2, 4), ("starts", "levels"))
with jax.set_mesh(mesh):  # The caller's own mesh must not reach the fit's arrays.
    result = cp.fit(np.load(sys.argv[1]), 2, mesh=mesh)
"""

ONE_OF_TWO = """
import json, sys, jax, numpy as np
jax.config.update("jax_enable_x64", True)
jax.distributed.initialize(sys.argv[2], 2, int(sys.argv[3]), coordinator_bind_address=sys.argv[2])
from jaxfit import cp
sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), ("levels",)), jax.P("levels"))
result = cp.fit(jax.make_array_from_process_local_data(sharding, np.load(sys.argv[1])), 2)
"""


def launch(script, *arguments):
    command = [sys.executable, "-c", script + REPORT, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def assert_as_on_one_device(processes, x):
    expected = cp.fit(x, 2)
    try:
        outputs = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    for output in outputs:
        verdict, error, model = json.loads(output.splitlines()[-1])
        assert verdict == expected.verdict
        assert error == pytest.approx(expected.error, abs=1e-10)
        assert np.allclose(model, expected.reconstruct(), atol=1e-7)


def test_starts_and_a_mode_that_does_not_divide_evenly_are_sharded(tmp_path):
    x = plant((6, 5, 4), (2,), offset=0.05, missing=0.1).x
    np.save(tmp_path / "x.npy", x)
    assert_as_on_one_device([launch(ONE_PROCESS, tmp_path / "x.npy")], x)


def test_two_processes_each_load_only_their_own_part(tmp_path):
    x = plant((6, 5, 4), (2,), offset=0.05).x
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    for n, part in enumerate(np.split(x, 2)):
        np.save(tmp_path / f"{n}.npy", part)
    processes = [launch(ONE_OF_TWO, tmp_path / f"{n}.npy", address, n) for n in range(2)]
    assert_as_on_one_device(processes, x)
