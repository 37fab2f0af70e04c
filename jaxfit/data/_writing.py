"""Writing files so that nothing is lost: not by overwriting, and not by an interruption."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from jaxfit._errors import InputError
from jaxfit.data._claim import claimed
from jaxfit.data._options import listed

PathLike = str | os.PathLike[str]

# The names and digests of the files that jaxfit last wrote in a folder.
MANIFEST = ".jaxfit-files.json"


def check_file(path: PathLike, overwrite: bool) -> Path:
    """Refuse a file that `write_file` would refuse. This creates nothing."""
    path = Path(path).expanduser()
    _check_targets(path.parent, [path.name], overwrite)
    return path


def write_file(path: PathLike, content: bytes, overwrite: bool) -> Path:
    """Write one file, which appears whole or not at all."""
    path = check_file(path, overwrite)
    with claimed(path, overwrite):
        _replace(path.parent, {path.name: content})
    return path


def check_folder(folder: PathLike, names: Iterable[str], overwrite: bool) -> Path:
    """Refuse a folder that holds earlier results or any of `names`. This creates nothing."""
    folder = Path(folder).expanduser()
    _check_targets(folder, sorted({*names, *_recorded(folder)}), overwrite)
    return folder


def write_folder(folder: PathLike, files: Mapping[str, bytes], overwrite: bool) -> Path:
    """Replace the earlier results in `folder`. A file of ours that was edited is the user's."""
    folder = check_folder(folder, files, overwrite)
    earlier = {folder / name: digest for name, digest in _recorded(folder).items()}
    digests = {name: _digest(content) for name, content in files.items()}
    with claimed(folder / next(iter(files)), overwrite):
        _replace(folder, {**files, MANIFEST: json.dumps(digests, indent=1).encode()})
    for path, digest in earlier.items():
        if path.name not in files and path.is_file() and _digest(path.read_bytes()) == digest:
            path.unlink()
    return folder


def _check_targets(folder: Path, names: list[str], overwrite: bool) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is not a folder, so nothing can be written in it.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"You may not write in {nearest}. Choose another folder.")
    for name in (name for name in names if (folder / name).is_dir()):
        raise InputError(f"{folder / name} is a folder, and a file must go there. Choose another.")
    if not overwrite and (taken := [name for name in names if os.path.lexists(folder / name)]):
        raise InputError(
            f"The folder {folder} already holds {listed(taken, 3)}. Write somewhere else, or add "
            "--overwrite (overwrite=True in Python)."
        )


def _recorded(folder: Path) -> dict[str, str]:
    try:
        recorded = json.loads((folder / MANIFEST).read_bytes())
        return {name: d for name, d in recorded.items() if Path(name).name == name and name}
    except (OSError, ValueError, AttributeError):
        return {}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _replace(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write every file aside, then rename each into place. On any failure, put the old back."""
    folder.mkdir(parents=True, exist_ok=True)
    with _naming(folder / next(iter(files))):
        aside = tempfile.TemporaryDirectory(prefix=".jaxfit-", dir=folder)
        new, old = Path(aside.name, "new"), Path(aside.name, "old")
        new.mkdir()
        old.mkdir()
    with aside:
        for name, content in files.items():
            with _naming(folder / name):
                _write_through(new / name, content)
                if (folder / name).exists():
                    shutil.copy2(folder / name, old / name)
        try:
            for name in files:
                with _naming(folder / name):
                    (new / name).replace(folder / name)
        except BaseException:
            _restore(folder, old, [name for name in files if not (new / name).exists()])
            raise


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Put `path` in a failure. A full disk would name no file, and others the copy aside."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def _write_through(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _restore(folder: Path, old: Path, names: list[str]) -> None:
    for name in names:
        if (old / name).exists():
            (old / name).replace(folder / name)
        else:
            (folder / name).unlink()
