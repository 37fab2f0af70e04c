"""What an instrument's software says, in a matrix's first column, that it has already done."""

import re
from collections.abc import Iterator, Sequence

from jaxfit.data._options import listed
from jaxfit.data._tabular._cells import as_text
from jaxfit.data._tabular._sheets import Sheet

PROCESSING = "instrument processing"  # its name in the samples' metadata
# An Aqualog writes the first in the corner, and the second two rows below it.
SUBTRACTED = re.compile(r"sample ?- ?blank", re.IGNORECASE)
NORMALISED = re.compile(r"normali[sz]ed by", re.IGNORECASE)
_HEADER_ROWS = 10


def processing_of(sheet: Sheet) -> str:
    """The cells that name such steps, or nothing."""
    cells = map(as_text, sheet.cells[:_HEADER_ROWS, :1].flat)
    return "; ".join(cell for cell in cells if SUBTRACTED.match(cell) or NORMALISED.match(cell))


def processing_notices(names: Sequence[str], steps: Sequence[str]) -> Iterator[str]:
    if done := [name for name, step in zip(names, steps, strict=True) if SUBTRACTED.search(step)]:
        yield f"The header 'Sample - Blank' says that a blank was subtracted from {listed(done)}."
