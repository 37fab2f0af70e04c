"""What the names of files say: which are blanks, and which sample a companion file belongs to."""

import re
from collections.abc import Sequence

from jaxfit._labelled._tensor import Mode

_BLANK = re.compile(r"(?i:blank(?!et)s?)(?![a-z])")
_PURE_WATER = re.compile(r"(?<![a-z])(nano(pure)?|mill?i[-_ ]?q|mq)(?![a-z])", re.IGNORECASE)
_KIND = "abs|absorbance|uv|eem|sem|bem|pem|blank"
_TAG = re.compile(rf"^({_KIND})[-_. ]+|[-_. ]+({_KIND})$", re.IGNORECASE)


def names_of(mode: Mode, size: int) -> list[str]:
    return [mode.label(level) for level in range(size)]


def blank_levels(names: Sequence[str]) -> list[int]:
    """Those called blank or, if none is, those called after pure water."""
    files = [name.rpartition("/")[2] for name in names]
    found = ([n for n, name in enumerate(files) if p.search(name)] for p in (_BLANK, _PURE_WATER))
    return next((levels for levels in found if levels), [])


def companion(sample: str, names: Sequence[str]) -> int | None:
    """Which name is the sample's: the same, or the same but for a tag, as `a_abs` is `a_eem`'s."""
    for spelling in (str, lambda name: _TAG.sub("", name).casefold()):
        found = [n for n, name in enumerate(names) if spelling(name) == spelling(sample)]
        if len(found) == 1:
            return found[0]
    return None
