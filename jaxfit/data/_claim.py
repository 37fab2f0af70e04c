"""Settling a race between two programs that both found a name free."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxfit._errors import InputError


@contextmanager
def claimed(path: Path, overwrite: bool) -> Iterator[None]:
    """Hold the name with an empty file, which only one program can create, while it is written.

    Unlike a lock, a claim that a killed program leaves behind yields to `overwrite`.
    """
    if overwrite:
        yield
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        raise InputError(
            f"Another program has just written {path}. Write somewhere else, or add --overwrite "
            "(overwrite=True in Python)."
        ) from None
    try:
        yield
    except BaseException:
        path.unlink(missing_ok=True)
        raise
