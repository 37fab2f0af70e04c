"""A progress bar that is updated between compiled steps."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Progress:
    """Tells the bar, if there is one, what is about to run."""

    def __init__(self, bar: Any = None) -> None:
        self._bar = bar

    def note(self, stage: str) -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(stage, refresh=False)
            self._bar.update(
                max(1.0, (self._bar.total - self._bar.n) / 8) if self._bar.n < 98 else 0
            )


@contextmanager
def progress_bar(shown: bool, title: str) -> Iterator[Progress]:
    if not shown:
        yield Progress()
        return
    from tqdm import tqdm

    with tqdm(total=100, desc=title, leave=False) as bar:
        yield Progress(bar)
