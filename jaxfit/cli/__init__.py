"""The `jaxfit` command: arguments in, calls out.

Each command is a module with `add_parser(subparsers)`, which sets `run(args)` as a default. `run`
returns an exit status, or `None` for success. A command imports JAX inside `run`, never at the
top of its module, so that `jaxfit --help` answers at once.
"""

import argparse
import contextlib
import io
import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from types import ModuleType

from jaxfit import InputError, __version__
from jaxfit.cli import (
    _audit,
    _cache,
    _check,
    _compare,
    _describe,
    _fit,
    _rank,
    _score,
    _source,
    _views,
)
from jaxfit.cli._stdout import NamedOutput

__all__ = ["main"]

_COMMANDS: tuple[ModuleType, ...] = (_describe, _fit, _rank, _check, _score, _compare, _audit)

# What a shell reports for a program stopped by SIGINT and by SIGPIPE.
_INTERRUPTED, _PIPE_CLOSED = 130, 141
_BAD_INPUT = 2


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` (by default, the program's arguments), and return its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label that it cannot encode must not crash it
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with contextlib.redirect_stdout(NamedOutput(sys.stdout)):
            status = _run(argv)
            sys.stdout.flush()
    except KeyboardInterrupt:
        if argv is None:
            _exit_now(_INTERRUPTED)
        return _INTERRUPTED
    except BrokenPipeError:
        return _PIPE_CLOSED
    except MemoryError:
        print(
            "jaxfit: error: The memory ran out. Use a part of the data, or a lower rank.",
            file=sys.stderr,
        )
        return _BAD_INPUT
    except (InputError, OSError) as error:
        print(f"jaxfit: error: {_in_words(error)}", file=sys.stderr)
        return _BAD_INPUT
    return status


def _exit_now(status: int) -> None:
    """XLA may still be compiling in another thread, and Python's own exit would crash under it."""
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)


def _run(argv: Sequence[str] | None) -> int:
    words = sys.argv[1:] if argv is None else list(argv)
    try:
        args = _views.parse(_parser(), _source.own_flags(), words)
    except SystemExit as stop:  # argparse has printed the help, the version or its complaint
        return int(stop.code or 0)
    args.words = words  # for a report to quote
    args.began = time.monotonic()
    if getattr(args, "needs_jax", True):
        _configure_jax()
    return args.run(args) or 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jaxfit",
        description="Fit CP (PARAFAC) models and audit optimisers, and learn whether the answer "
        "means anything.",
    )
    parser.add_argument("--version", action="version", version=f"jaxfit {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.add_parser(subparsers)
    return parser


def _in_words(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return str(error)


def _configure_jax() -> None:
    import jax

    jax.config.update("jax_enable_x64", True)
    _cache.keep_compiled_code()
