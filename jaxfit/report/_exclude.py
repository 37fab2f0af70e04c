"""The flag, and the keyword, that leave out the samples which stand out."""

import csv
import io
import shlex

from jaxfit._labelled._slices import PLAIN_NAMES
from jaxfit._labelled._tensor import Mode
from jaxfit.cp import Diagnosis, Result
from jaxfit.data import Preprocessed


def exclusion(
    result: Result, diagnosis: Diagnosis, n: int, preprocessing: Preprocessed | None
) -> tuple[str, str] | None:
    """`None` if none stands out in mode `n`, or if their labels would take other samples too."""
    mode, levels = result.modes[n], {o.level for o in diagnosis.outliers if o.mode == n}
    labels = list(dict.fromkeys(mode.label(level) for level in sorted(levels)))
    if not labels or sum(mode.label(i) in labels for i in range(result.shape[n])) > len(levels):
        return None
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(labels)
    name = mode.name if _can_be_typed(mode, result.modes) else n
    # In Python the keyword replaces the earlier one, where on the command line flags add up.
    selection = preprocessing and preprocessing.selection
    earlier = selection.dropped(n) if selection else []
    keyword = {name: [*earlier, *labels]}
    return f"--exclude {shlex.quote(f'{name}={line.getvalue()}')}", f"exclude={keyword!r}"


def _can_be_typed(mode: Mode, modes: tuple[Mode, ...]) -> bool:
    is_unique = [other.name for other in modes].count(mode.name) == 1
    # Unnamed slices get their modes' names only once they are read, which is too late for a flag.
    return is_unique and mode.name.isidentifier() and mode.name not in PLAIN_NAMES
