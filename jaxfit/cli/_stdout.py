"""Standard output that says what it is when it fails, as in `jaxfit ... > file` on a full disk."""

import os
from collections.abc import Callable
from typing import Any


class NamedOutput:
    """`stream`, with "standard output" as the file in its failures."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        return self._named(self._stream.write, text)

    def flush(self) -> None:
        self._named(self._stream.flush)

    def _named(self, action: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return action(*arguments)
        except OSError as error:
            # Python flushes standard output again as it exits, which must not raise a second time.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            error.filename = "standard output"
            raise
