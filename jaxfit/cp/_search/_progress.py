"""A progress bar that moves between compiled steps."""

from collections.abc import Collection, Iterable
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Progress(NamedTuple):
    shown: bool = False
    title: str = ""

    def track(self, items: Collection[T], stage: str) -> Iterable[T]:
        """`items`, counted on standard error while they are worked through."""
        if not self.shown:
            return items
        from tqdm import tqdm

        return tqdm(items, desc=f"{self.title}: {stage}", leave=False)
