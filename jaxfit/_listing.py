"""Long lists of labels, cut down to fit in a sentence."""

from collections.abc import Sequence

_LONGEST_LABEL, _LONGEST_LIST = 40, 60  # characters


def first_few(labels: Sequence[object], most: int = 8) -> list[str]:
    """Long labels are cut, and fewer of them are shown."""
    words = [_shortened(str(label)) for label in labels[:most]]
    while len(words) > 2 and len("".join(words)) > _LONGEST_LIST:
        words.pop()
    return words


def _shortened(label: str) -> str:
    """In the middle, since labels often share their start, as lineages do, or their end."""
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[: half - 1]}…{label[-half:]}"
