"""Turning a library's failure on a damaged file into a refusal."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxfit._errors import InputError


@contextmanager
def reading(path: Path, form: str) -> Iterator[None]:
    """Wrap calls to a file format's library, which may raise any exception on bad bytes."""
    try:
        yield
    except (InputError, ImportError, PermissionError):
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise InputError(
            f"{path} cannot be read as {form} ({cause}). It may be damaged, cut short or of "
            "another type. Save or copy it again."
        ) from error
