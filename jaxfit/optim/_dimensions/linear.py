"""Exact linear algebra on exponents."""

from collections.abc import Iterable
from fractions import Fraction

# A linear combination of unknowns: hyperparameters by name, loop variables by node number.
Form = dict[str | int, Fraction]
ONE = ""  # The key of the constant term.
LOSS: Form = {ONE: Fraction(1)}


def combine(*terms: tuple[Fraction | int, Form]) -> Form:
    """The sum of multiples of forms."""
    total: Form = {}
    for factor, form in terms:
        for key, coefficient in form.items():
            total[key] = total.get(key, Fraction(0)) + factor * coefficient
    return {key: coefficient for key, coefficient in total.items() if coefficient}


def unknown(key: str | int) -> Form:
    return {key: Fraction(1)}


def simple_fraction(x: float, tolerance: float, denominator: int = 12) -> Fraction | None:
    """The nonzero fraction with a small denominator that x stands for, if there is one."""
    if not abs(x) < 1e6:
        return None
    fraction = Fraction(x).limit_denominator(denominator)
    return fraction if fraction and abs(fraction - x) <= tolerance else None


class System:
    """Equations `form = 0`, kept solved as they arrive."""

    def __init__(self) -> None:
        self._solved: dict[str | int, Form] = {}

    def reduce(self, form: Form) -> Form:
        """`form` in terms of the unknowns that are still free."""
        return combine(*((k, self._solved.get(key, unknown(key))) for key, k in form.items()))

    def add(self, form: Form) -> bool:
        """Impose `form = 0`, or return False and change nothing if that is a contradiction."""
        form = self.reduce(form)
        pivot = next((key for key in form if key != ONE), None)
        if pivot is None:
            return not form
        zero = combine((-1 / form[pivot], form))
        for key, value in self._solved.items():
            if pivot in value:
                self._solved[key] = combine((1, value), (value[pivot], zero))
        self._solved[pivot] = combine((1, zero), (1, unknown(pivot)))
        return True

    def preferring_zero(self, keys: Iterable[str]) -> "System":
        """A copy with each unknown in turn set to zero, where the equations leave that choice."""
        copy = System()
        copy._solved = dict(self._solved)
        for key in keys:
            copy.add(unknown(key))
        return copy

    def value(self, form: Form) -> Fraction:
        """The value of `form`, with every free unknown at zero."""
        return self.reduce(form).get(ONE, Fraction(0))
