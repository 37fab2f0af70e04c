"""Lists within a sentence."""

from collections.abc import Sequence

from jaxfit._listing import first_few


def listed(noun: str, items: Sequence[object], most: int = 8) -> str:
    """Such as 'term 2' or 'terms 0, 1 and 3'."""
    words = first_few(items, most)
    if len(items) > len(words):
        words.append(f"{len(items) - len(words)} more")
    if len(words) == 1:
        return f"{noun} {words[0]}"
    return f"{noun}s {', '.join(words[:-1])} and {words[-1]}"
