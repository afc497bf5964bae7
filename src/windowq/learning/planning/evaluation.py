"""A table's exact occupancy and action values, on (node, hidden state) pairs."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from windowq.core.arrays import Floats, Ints
from windowq.core.automaton import Automaton
from windowq.learning.planning.effort import Effort
from windowq.learning.planning.fixed_point import Precision, fixed_point, inner
from windowq.learning.planning.forks import OPENING, Forks
from windowq.learning.planning.layout import Layout
from windowq.learning.planning.sweeps import add_each, back_up, dot_each, push

ROUGH = Precision(shrink=1e-2, accuracy=1e-12, sweeps=48)  # from a guess that is itself close

_TOLERANCE = 1e-5  # of the stakes


class Occupancy(NamedTuple):
    """Discounted visits to each hidden state."""

    by_fork: Floats
    by_node: Floats


@dataclass(frozen=True)
class Controller:
    """A memory with an action for each node."""

    layout: Layout
    automaton: Automaton
    forks: Forks
    choice: Ints
    effort: Effort

    def on(self, automaton: Automaton, choice: Ints) -> "Controller":
        """Return a controller for the same model, with another memory."""
        forks = Forks.of(self.layout, automaton, self.effort.limits)
        return Controller(self.layout, automaton, forks, choice, self.effort)

    @cached_property
    def taken(self) -> Ints:
        """The fork that each node takes."""
        return self.forks.of_node[np.arange(len(self.choice)), self.choice]

    @cached_property
    def place(self) -> Ints:
        """Where that fork's vector begins."""
        return self.forks.by_fork.base[self.taken]

    @cached_property
    def live(self) -> Ints:
        """The forks that some node takes."""
        return np.flatnonzero(np.bincount(np.append(OPENING, self.taken)))

    @cached_property
    def sweep_work(self) -> float:
        """The cost of one sweep. Vector operations are cheap beside scattered ones."""
        layout, forks, live = self.layout, self.forks, self.live
        low, high = forks.by_fork.low[live], forks.by_fork.high[live]
        lines, outcomes = forks.action[live] * len(layout.start), layout.outcomes
        moves = layout.moves.first[lines + high] - layout.moves.first[lines + low]
        seen = np.append(0, np.cumsum(outcomes.high - outcomes.low + 30))
        sights = seen[forks.outcome[live] + np.diff(forks.first)[live]] - seen[forks.outcome[live]]
        return float(moves.sum() + sights.sum() / 4 + 6 * forks.by_fork.size)

    def occupancy(self, guess: Floats | None, precision: Precision = ROUGH) -> Occupancy:
        """Solve for the occupancy, given a guess by node. The unknown is the flow backward."""
        forks, states = self.forks, len(self.layout.start)
        mass, returning = np.zeros((2, forks.by_fork.size))

        def sweep(returning: Floats) -> None:
            mass[:] = returning
            mass[:states] = self.layout.start
            returning[:] = 0
            self._push(self.place, mass, mass, returning)

        if guess is not None:
            add_each(forks.by_node, self.place, mass, forks.by_node.base, guess)
            mass[:states] = self.layout.start
            self._push(self.place, mass, np.zeros_like(mass), returning)
        fixed_point(sweep, returning, precision)
        by_node = np.zeros(forks.by_node.size)
        self._push(forks.by_node.base, np.maximum(mass, 0, out=mass), by_node, by_node)
        return Occupancy(mass, by_node)

    def reached(self) -> Floats:
        """Return, by node and state, a number that is positive exactly where the policy can be."""
        forks, found = self.forks, -1
        mass, returning = np.zeros((2, forks.by_fork.size))
        mass[: len(self.layout.start)] = self.layout.start
        while found < (found := np.count_nonzero(mass)):
            self._push(self.place, mass, mass, returning)
            mass[:] = (mass + returning) > 0
        by_node = np.zeros(forks.by_node.size)
        self._push(forks.by_node.base, mass, by_node, by_node)
        return by_node

    def afresh(self) -> "Evaluated":
        """Evaluate this controller with nothing to start from."""
        return self.evaluated(self.occupancy(None), np.zeros(self.forks.by_fork.size))

    def evaluated(
        self, occupancy: Occupancy, values: Floats, precision: Precision = ROUGH
    ) -> "Evaluated":
        """Solve for the values, starting from `values`, which this overwrites."""
        mass, by_node = occupancy
        fixed_point(lambda point: self._back_up(self.live, point, point), values, precision)
        q = np.empty_like(values)
        self._back_up(np.arange(len(self.forks.node)), values, q)
        # With this correction, the error is the product of those of occupancy and values.
        start = self.layout.start
        value = inner(start, values[: len(start)]) + inner(mass, q - values)
        return Evaluated(self, by_node, q, float(value))

    def _push(self, place: Ints, mass: Floats, onward: Floats, back: Floats) -> None:
        halfway = np.empty(len(self.layout.start))
        push(self.layout, self.forks, self.live, place, self.taken, mass, onward, back, halfway)
        self.effort.spend(self.sweep_work)

    def _back_up(self, which: Ints, values: Floats, out: Floats) -> None:
        ahead = np.empty(len(self.layout.start))
        back_up(self.layout, self.forks, which, self.place, values, out, ahead)
        self.effort.spend(self.sweep_work)


@dataclass(frozen=True)
class Evaluated:
    """A controller with its value."""

    controller: Controller
    occupancy: Floats  # by node and state
    q: Floats  # by fork and state
    value: float

    @property
    def nodes(self) -> int:
        return self.controller.automaton.nodes

    @cached_property
    def mass(self) -> Floats:
        """The discounted visits to each node."""
        return self.controller.forks.by_node.totals(self.occupancy)

    @cached_property
    def worth(self) -> Floats:
        """[node, action]: the node's occupancy times its action values."""
        forks = self.controller.forks
        return self._weigh(forks, self.occupancy, forks.of_node)

    @cached_property
    def tolerance(self) -> float:
        """A change of value too small to matter.

        The stakes are how far the rewards that the policy meets lie from their mean.
        """
        reward, steps = self.controller.layout.reward[:-1], self.mass.sum()
        paid = self.expected(reward, self.controller.choice)
        stakes = np.abs(paid - self.mass * (paid.sum() / steps)).sum()
        largest = steps * (np.abs(reward).max() or 1.0)
        return float(_TOLERANCE * max(stakes, _TOLERANCE * largest))

    def expected(self, table: Floats, line: Ints) -> Floats:
        """Return each node's occupancy times its `line` of a table [line, state]."""
        out, base = np.empty((self.nodes, 1)), table.shape[1] * line[:, np.newaxis]
        dot_each(self.controller.forks.by_node, self.occupancy, base, table.ravel(), out)
        return out[:, 0]

    def advantage(self, forks: Forks, occupancy: Floats, taken: Ints, instead: Ints) -> Floats:
        """Return what the nodes of any memory gain, by taking one of our forks and not another."""
        worth = self._weigh(forks, occupancy, np.column_stack((taken, instead)))
        return worth[:, 0] - worth[:, 1]

    def moved(self, controller: Controller, origin: Ints, heir: Ints) -> "Evaluated":
        """Evaluate a controller like this one: each of its nodes has an `origin` here."""
        occupancy = controller.occupancy(self.occupancy_for(controller.forks, heir))
        return controller.evaluated(occupancy, self.values_for(controller.forks, origin))

    def values_for(self, forks: Forks, origin: Ints) -> Floats:
        """Return a guess at another memory's values, whose nodes stem from `origin`."""
        own = self.controller.forks
        stem = np.append(OPENING, own.of_node[origin[forks.node[1:]], forks.action[1:]])
        values = np.zeros(forks.by_fork.size)
        add_each(forks.by_fork, forks.by_fork.base, values, own.by_fork.base[stem], self.q)
        return values

    def occupancy_for(self, forks: Forks, heir: Ints) -> Floats:
        """Return a guess at another memory's occupancy, given the `heir` of each node here."""
        own, occupancy = self.controller.forks.by_node, np.zeros(forks.by_node.size)
        add_each(own, forks.by_node.base[heir], occupancy, own.base, self.occupancy)
        return occupancy

    def _weigh(self, forks: Forks, occupancy: Floats, ours: Ints) -> Floats:
        """Return [node, k]: any memory's occupancy, times the values of the fork ours[node, k]."""
        out = np.empty(ours.shape)
        base = np.ascontiguousarray(self.controller.forks.by_fork.base[ours])
        dot_each(forks.by_node, occupancy, base, self.q, out)
        return out
