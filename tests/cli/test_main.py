import argparse
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from jaxfit import InputError, __version__, cli
from jaxfit.cli import _source

PROBE = """
import json, sys, types
from jaxfit import cli

def run(args):
    import jax
    {body}

def add_parser(subparsers):
    subparsers.add_parser("probe").set_defaults(run=run)

cli._COMMANDS = (types.SimpleNamespace(add_parser=add_parser),)
sys.exit(cli.main(["probe"]))
"""
REPORT = (
    "x = jax.jit(jax.numpy.sin)(1.0); "
    "print(json.dumps([str(x.dtype), jax.config.jax_compilation_cache_dir])); print('\\xd6')"
)


def python(code, stdout=subprocess.PIPE, **settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("JAX_")}
    environment = inherited | {name: str(value) for name, value in settings.items()}
    return subprocess.run(
        [sys.executable, "-c", code],
        env=environment,
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
    )


def test_version_and_a_missing_command(capsys):
    assert cli.main(["--version"]) == 0
    assert capsys.readouterr().out == f"jaxfit {__version__}\n"
    assert cli.main([]) == 2


def test_help_and_reading_an_array_load_no_heavy_library(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((2, 2, 2)))
    done = python(
        "import sys; from jaxfit import cli, data; cli.main(['--help']); "
        f"data.preprocess(data.read({str(tmp_path / 'x.npy')!r}), center=0); "
        "print({'jax', 'pandas', 'scipy', 'h5py', 'xarray', 'openpyxl'} & set(sys.modules))"
    )
    assert done.stdout.startswith("usage: jaxfit") and done.stdout.endswith("set()\n")


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (InputError("Too few modes."), 2, "jaxfit: error: Too few modes.\n"),
        (PermissionError(13, "Denied", "x.npy"), 2, "jaxfit: error: x.npy: Denied.\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_failures_end_without_a_traceback(monkeypatch, capsys, error, status, message):
    def run(args):
        raise error

    command = SimpleNamespace(add_parser=lambda s: s.add_parser("probe").set_defaults(run=run))
    monkeypatch.setattr(cli, "_COMMANDS", (command,))
    monkeypatch.setattr(cli, "_configure_jax", lambda: None)
    assert cli.main(["probe"]) == status
    assert capsys.readouterr() == ("", message)


def test_a_closed_pipe_ends_quietly(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    done = python(PROBE.format(body="print('x')"), stdout=writer, XDG_CACHE_HOME=tmp_path)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs a device that is always full")
@pytest.mark.parametrize("length", [1, 10**5])
def test_a_full_disk_under_standard_output_is_named(tmp_path, length):
    script = PROBE.format(body=f"print('x' * {length})")
    with Path("/dev/full").open("w") as full:
        done = python(script, stdout=full, XDG_CACHE_HOME=tmp_path, PYTHONUNBUFFERED="")
    assert done.returncode == 2
    assert done.stderr == "jaxfit: error: standard output: No space left on device.\n"


def test_commands_get_float64_a_cache_and_a_forgiving_terminal(tmp_path):
    done = python(PROBE.format(body=REPORT), XDG_CACHE_HOME=tmp_path, PYTHONIOENCODING="ascii")
    report, label = done.stdout.splitlines()
    assert json.loads(report) == ["float64", str(tmp_path / "jaxfit")]
    assert any((tmp_path / "jaxfit").iterdir())
    assert label == "\\xd6"


@pytest.mark.parametrize("is_chosen", [False, True])
def test_the_commands_own_cache_keeps_what_was_used_last(tmp_path, is_chosen):
    folder = tmp_path / "jaxfit"
    folder.mkdir()
    for name, used in {"b-cache": 3, "a-cache": 2, "c-cache": 4, "notes": 1}.items():
        with (folder / name).open("wb") as file:
            file.truncate(10**8)
        os.utime(folder / name, (used, 0))
    chosen = {"JAX_COMPILATION_CACHE_DIR": folder} if is_chosen else {}
    python(PROBE.format(body="pass"), XDG_CACHE_HOME=tmp_path, **chosen)
    kept = {"b-cache", "c-cache", "notes"} | ({"a-cache"} if is_chosen else set())
    assert {path.name for path in folder.iterdir()} == kept


def test_an_unwritable_cache_stops_nothing(tmp_path):
    (tmp_path / "file").touch()
    done = python(PROBE.format(body=REPORT), JAX_COMPILATION_CACHE_DIR=tmp_path / "file" / "cache")
    assert json.loads(done.stdout.splitlines()[0]) == ["float64", None]
    assert "cache" not in done.stderr


def test_source_arguments_reach_the_reader_and_the_preprocessing(tmp_path):
    x = np.random.default_rng(0).random((2, 3, 4))
    np.savez(tmp_path / "x.npz", a=x, b=2 * x, em=[300, 340, 600], ex=[280, 290, 300, 310])
    parser = argparse.ArgumentParser()
    _source.add_arguments(parser)
    flags = ["--variable", "b", "--center", "0,em", "--scale", "ex", "--rayleigh", "5,0"]
    prepared = _source.load(parser.parse_args([str(tmp_path / "x.npz"), *flags]))
    assert (prepared.center, prepared.scale) == ((0, 1), (2,))
    assert np.argwhere(prepared.mask[0]).tolist() == [[0, 2]]
    expected = np.where(prepared.mask, np.nan, 2 * x)
    np.testing.assert_allclose(prepared.undo(prepared.tensor), expected)


def test_a_cache_entry_that_was_cut_short_is_replaced_without_a_word(tmp_path):
    script = (
        "import jax; from jaxfit.cli._cache import keep_compiled_code\n"
        "keep_compiled_code(); jax.jit(lambda a: a + 1)(1.0)"
    )
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}

    def complaints():
        line = [sys.executable, "-c", script]
        return subprocess.run(line, env=environment, capture_output=True, check=True).stderr

    assert complaints() == b""
    (entry,) = tmp_path.glob("*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    assert complaints() == b""
    assert entry.stat().st_size > 100


def test_an_interrupted_program_exits_without_pythons_own_shutdown(monkeypatch):
    """That shutdown crashes while another thread is compiling."""
    monkeypatch.setattr(cli, "_run", lambda _: signal.default_int_handler(signal.SIGINT, None))
    monkeypatch.setattr("os._exit", sys.exit)
    assert cli.main(["fit"]) == 130
    with pytest.raises(SystemExit, match="130"):
        cli.main()
