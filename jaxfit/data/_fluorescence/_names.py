"""What the names of files say: which are blanks, and which sample a companion file belongs to."""

import re
from collections.abc import Sequence

from jaxfit._labelled._tensor import Mode
from jaxfit.data._tabular._processing import SUBTRACTED

_BLANK = re.compile(r"(?i:blank(?!et)s?)(?![a-z])|BEM$|(?i:[-_. ]bem)$")
_PURE_WATER = re.compile(r"(?<![a-z])(nano(pure)?|mill?i[-_ ]?q|mq)(?![a-z])", re.IGNORECASE)
_KIND = "abs|absorbance|uv|eem|sem|bem|pem|blank"
_TAG = re.compile(rf"^({_KIND})[-_. ]+|[-_. ]+({_KIND})$", re.IGNORECASE)
# An Aqualog's queue joins a code to each name, and its manual export adds the graph's title.
_AQUALOG_TAG = re.compile(
    r"[-_. ]*(?:[PSB]EM|ABS"
    r"|(?i:Waterfall Plot (?:Sample|Blank)|Sample - Blank Waterfall Plot|Abs Spectra Graphs))$"
)
_SPELLINGS = (
    str,
    lambda name: _TAG.sub("", name).casefold(),
    lambda name: _TAG.sub("", _AQUALOG_TAG.sub("", name)).casefold(),
)


def names_of(mode: Mode, size: int) -> list[str]:
    return [mode.label(level) for level in range(size)]


def blank_levels(names: Sequence[str]) -> list[int]:
    """Those called blank or, if none is, those called after pure water."""
    files = [SUBTRACTED.sub("", name.rpartition("/")[2]) for name in names]
    found = ([n for n, name in enumerate(files) if p.search(name)] for p in (_BLANK, _PURE_WATER))
    return next((levels for levels in found if levels), [])


def has_aqualog_tag(name: str) -> bool:
    return bool(_AQUALOG_TAG.search(name))


def companion(sample: str, names: Sequence[str]) -> int | None:
    """Which name is the sample's: the same, or the same but for a tag, as `a_abs` is `a_eem`'s."""
    for spelling in _SPELLINGS:
        wanted = spelling(sample)
        found = [n for n, name in enumerate(names) if spelling(name) == wanted]
        if len(found) == 1:
            return found[0]
    return None
