"""The folder that a study writes to."""

from argparse import ArgumentParser
from pathlib import Path


def require_empty(out: Path, parser: ArgumentParser) -> None:
    """Make the folder, or exit with a usage error if that fails or it already holds anything."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        used = any(out.iterdir())
    except OSError as error:
        parser.error(f"cannot use {out} as a folder ({error.strerror}); name another")
    if used:
        parser.error(f"{out} is not empty, and results are never overwritten; name a new folder")
