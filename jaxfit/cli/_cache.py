"""Keeping compiled code between runs of the command."""

import contextlib
import os
import sys
import warnings
from pathlib import Path
from typing import Any

_MOST_BYTES = 256 * 10**6


def keep_compiled_code() -> None:
    """Switch on JAX's persistent cache, and replace any entry that turns out to be damaged.

    JAX warns of an entry that it cannot read, such as one that a full disk cut short, and compiles
    afresh. But it never overwrites an entry, so without help it would do both on every run.
    """
    import jax

    folder = _cache_folder()
    # A folder that the user chose may hold other programs' code, so it is theirs to limit.
    if folder and "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        _trim(Path(folder))
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_persistent_cache_min_entry_size_bytes", -1)
    show = warnings.showwarning

    def mend_or_show(message: Any, category: Any, filename: str, *rest: Any) -> None:
        from_jax = Path(jax.__file__).parent in Path(filename).parents
        if not (folder and from_jax and _remove_entries(Path(folder), str(message))):
            show(message, category, filename, *rest)

    warnings.showwarning = mend_or_show


def _trim(folder: Path) -> None:
    """Remove the entries that were used longest ago, until the rest are within the limit.

    JAX's own limit would not do: it stores nothing more once it meets an entry that was written
    without it, as all those of earlier releases were.
    """
    with contextlib.suppress(OSError):  # Another run is trimming it too.
        entries = {path: path.stat() for path in folder.glob("*-cache")}
        excess = sum(entry.st_size for entry in entries.values()) - _MOST_BYTES
        for path in sorted(entries, key=lambda path: entries[path].st_atime):
            if excess <= 0:
                break
            path.unlink()
            excess -= entries[path].st_size


def _remove_entries(folder: Path, warning: str) -> bool:
    """Remove the entries of the function that the warning names. Returns whether it names one."""
    named = [path for path in folder.glob("*-cache") if repr(path.name.split("-")[0]) in warning]
    for path in named:
        path.unlink(missing_ok=True)
    return bool(named)


def _cache_folder() -> str | None:
    """Where compiled code is kept between runs, or `None` if it cannot be kept."""
    chosen = os.environ.get("JAX_COMPILATION_CACHE_DIR")
    if chosen is not None and (not chosen or "://" in chosen):
        return chosen or None
    try:
        folder = Path(chosen) if chosen else _user_cache() / "jaxfit"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # RuntimeError: the user has no home folder
        return None
    return str(folder) if os.access(folder, os.W_OK) else None


def _user_cache() -> Path:
    if named := os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME"):
        return Path(named)
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
