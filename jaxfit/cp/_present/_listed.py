"""Lists within a sentence."""

from collections.abc import Sequence


def listed(noun: str, items: Sequence[object], most: int = 8) -> str:
    """Such as 'term 2' or 'terms 0, 1 and 3'."""
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most} more")
    if len(words) == 1:
        return f"{noun} {words[0]}"
    return f"{noun}s {', '.join(words[:-1])} and {words[-1]}"
