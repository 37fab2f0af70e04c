"""Lists within a sentence."""

from collections.abc import Sequence

_LONGEST_LABEL, _LONGEST_LIST = 40, 60  # characters


def listed(noun: str, items: Sequence[object], most: int = 8) -> str:
    """Such as 'term 2' or 'terms 0, 1 and 3'. Long labels are cut, and fewer of them are shown."""
    words = [_shortened(str(item)) for item in items[:most]]
    while len(words) > 2 and len("".join(words)) > _LONGEST_LIST:
        words.pop()
    if len(items) > len(words):
        words.append(f"{len(items) - len(words)} more")
    if len(words) == 1:
        return f"{noun} {words[0]}"
    return f"{noun}s {', '.join(words[:-1])} and {words[-1]}"


def _shortened(label: str) -> str:
    """In the middle, since labels often share their start, as lineages do, or their end."""
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[: half - 1]}…{label[-half:]}"
