"""The exponents that an optimiser's computation asks for, before any run confirms them."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxfit.optim._dimensions import blame, literals
from jaxfit.optim._dimensions.facts import Facts, is_scale_free
from jaxfit.optim._dimensions.graph import Graph
from jaxfit.optim._dimensions.linear import LOSS, System, combine, unknown
from jaxfit.optim._dimensions.rules import Equation, Kind, Rules
from jaxfit.optim._probe import Probe
from jaxfit.optim._settings import Settings, is_number, is_schedule

Exponents = dict[str, Fraction]


class Proposal(NamedTuple):
    """Exponents, what contradicts them, and the guards against zero that they ignore."""

    exponents: Exponents
    conflicts: list[str]
    guards: list[str]


class Derivation:
    """The equations of one optimiser on one probe."""

    def __init__(self, probe: Probe, settings: Settings) -> None:
        self._probe, self._given = probe, settings.values()
        self._settings = self._continuous(settings)
        numbers = {k: v for k, v in self._settings.values().items() if is_number(v)}
        self._zeros = [name for name, value in numbers.items() if not np.any(value)]
        others = [name for name, value in numbers.items() if not is_scale_free(value)]
        # The last are the first to be left alone, when there is a choice.
        self._names = sorted(others, key=lambda name: _is_whole(self._given[name]))
        self._names += [k for k in self._settings.changes if k not in numbers]
        directions = {name: {name: 1} for name in self._names}
        self._graph = probe.trace(self._settings)
        self._rules = self._equations(self._graph, self._settings, directions)
        # As given, since a whole number that became a float can widen a schedule.
        as_given = Facts(probe.trace(settings)) if self._settings.changes else self._rules.facts
        self.coarsest = as_given.coarsest_dtype()

    def propose(self, keep_guards: bool) -> Proposal:
        system, failed = self._solve(self._rules, keep_guards)
        failed.sort(key=lambda equation: equation.kind != Kind.CONSTANT)
        causes = {blame.explain(e, self._rules, system): e.kind == Kind.GUARD for e in failed}
        return Proposal(
            self._exponents(system),
            [cause for cause, is_guard in causes.items() if not is_guard],
            [cause for cause, is_guard in causes.items() if is_guard],
        )

    def of_leaf(self, position: int) -> Exponents | None:
        """The exponents that one leaf's steps ask for, whatever else is against them.

        None if its steps follow the scale of the loss by design, as those of SGD do: only a
        negative exponent could cancel that, or nothing can.
        """
        count = len(jax.tree.leaves(self._probe.start(self._probe.shapes)))
        facts = self._rules.facts.of_outputs(self._graph.outputs[position::count])
        system, failed = self._solve(Rules(facts, self._rules.dependences), keep_guards=False)
        exponents, kinds = self._exponents(system), {equation.kind for equation in failed}
        negative = any(p < 0 for p in exponents.values()) and Kind.OPERATION not in kinds
        return None if negative or Kind.STEP in kinds else exponents

    def python_branches(
        self, exponents: Exponents, scales: Sequence[float], keep_guards: bool
    ) -> list[str]:
        """How the scaled optimiser departs from the original, where a nudge showed no branch."""
        system, _ = self._solve(self._rules, keep_guards)
        for c in scales:
            scaled = self._probe.try_trace(self._settings.scaled(exponents, c))
            if scaled and (cause := blame.departure(self._graph, scaled, c, self._rules, system)):
                return [cause]
        return []

    def _solve(self, rules: Rules, keep_guards: bool) -> tuple[System, list[Equation]]:
        """The solution of as many equations as can hold, and the others."""
        system, failed = System(), []
        for equation in sorted(rules.equations, key=lambda equation: equation.kind):
            skipped = equation.kind == Kind.GUARD and not keep_guards
            if not skipped and not system.add(equation.form):
                failed.append(equation)
        if any(equation.kind < Kind.STEP for equation in failed):  # The step's fault follows.
            failed = [equation for equation in failed if equation.kind != Kind.STEP]
        choices = (system.preferring_zero(names) for names in (self._names[::-1], self._names))
        return min(choices, key=self._awkwardness), failed

    def _exponents(self, system: System) -> Exponents:
        return {name: p for name in self._names if (p := system.value(unknown(name)))}

    def _awkwardness(self, system: System) -> tuple[int, int]:
        """Of several solutions, prefer to change few hyperparameters, and to raise them with c."""
        powers = [system.value(unknown(name)) for name in self._names]
        return sum(p != 0 for p in powers), sum(p < 0 for p in powers)

    def unused(self) -> list[str]:
        """The fractional hyperparameters of which no trace was found in the computation."""
        used = {name for found in self._rules.dependences.values() for name in found.names}
        return [k for k in self._names if k not in used and not _is_whole(self._given[k])]

    def with_zeros(self, exponents: Exponents) -> Exponents:
        """Add the exponent that each hyperparameter at zero would need if it were switched on."""
        found = exponents | {name: self._exponent_of_zero(name, exponents) for name in self._zeros}
        return {name: found[name] for name in self._given if found.get(name)}

    def _exponent_of_zero(self, name: str, exponents: Exponents) -> Fraction:
        opened = self._settings.replace({name: self._settings.values()[name] + 0.3})
        if (graph := self._probe.try_trace(opened)) is None:
            return Fraction(0)
        others = "the others"
        rules = self._equations(graph, opened, {name: {name: 1}, others: exponents})
        forms = [equation.form for equation in rules.equations if equation.kind != Kind.GUARD]
        system = System()
        holds = all(map(system.add, [combine((1, unknown(others)), (-1, LOSS)), *forms]))
        return system.preferring_zero([name]).value(unknown(name)) if holds else Fraction(0)

    def _continuous(self, settings: Settings) -> Settings:
        """Give schedules a factor to nudge, and make floats of the integers that may be floats."""
        for name, value in self._given.items():
            if is_schedule(value):
                trial = settings.scaled({name: 1}, 0.75)
            elif is_number(value) and _is_whole(value):
                trial = settings.scaled({name: 1}, 1.0)
            else:
                continue
            settings = trial if self._probe.try_trace(trial) else settings
        return settings

    def _equations(
        self, graph: Graph, settings: Settings, directions: Mapping[str, Mapping[str, Any]]
    ) -> Rules:
        nudged = {name: self._nudge(graph, settings, way) for name, way in directions.items()}
        found = literals.dependences(graph, {name: pair for name, pair in nudged.items() if pair})
        return Rules(Facts(graph), found)

    def _nudge(
        self, graph: Graph, settings: Settings, direction: Mapping[str, Any]
    ) -> tuple[float, Graph] | None:
        """A move in this direction that shows, and stays on one side of every Python branch."""
        for factor in (*literals.NUDGES, literals.SHOVE):
            other = self._probe.try_trace(settings.scaled(direction, factor))
            if other and graph.same_steps(other) and not graph.same_constants(other):
                return factor, other
        return None


def _is_whole(value: Any) -> bool:
    return np.issubdtype(np.asarray(value).dtype, np.integer)
