"""What a result says when the time ran out."""

from dataclasses import replace
from typing import TYPE_CHECKING

from jaxfit.cp._divergence._finding import Verdict

if TYPE_CHECKING:
    from jaxfit.cp._present._result import Result

RAN_OUT = "The time limit of"


def cut_short(result: "Result") -> "Result":
    """A verdict that has its evidence stands, since it is about the solution that was found."""
    ran_out = f"{RAN_OUT} {result.options.time_limit:g} s ran out"
    if result.verdict == Verdict.UNDECIDED:
        reason = f"{ran_out} before there was evidence either way."
        return replace(result, reason=reason)
    notice = f"{ran_out}, so a better solution may have been missed."
    if result.limit is not None:
        notice += " The finite model returned may not be the best of its size."
    return replace(result, notices=(*result.notices, notice))
