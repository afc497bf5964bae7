"""A table's exact occupancy and action values, on (node, hidden state) pairs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from windowq.core.arrays import Floats, Ints
from windowq.core.automaton import Automaton
from windowq.learning.planning.effort import Effort
from windowq.learning.planning.fixed_point import fixed_point
from windowq.learning.planning.forks import OPENING, Forks, Stretches
from windowq.learning.planning.layout import Layout
from windowq.learning.planning.sweeps import add_each, back_up, dot_each, push

P = dict(tries=2, lost=1, fade=0.8, doubt=2, grow=0.3, swork=30, pp=0.6, v=0, imp=1, minw=3e6,
  reliefs=(2.5,0,8), rough=(1e-2,1e-9,48), alike=1e-3, af=0.1, relr=6, race=6, boost=2, stall=6, opn=1, split=0, gp=4, hopef=4)
ROUGH, TIGHT = None, (0.0, 1e-11, 20000)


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
        return self.forks.chosen(self.choice)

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

    def occupancy(self, guess: Floats | None, precision: Any = ROUGH) -> tuple[Floats, Floats]:
        """Return the discounted visits to each state, by fork and by node. `guess` is by node."""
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
        fixed_point(sweep, returning, *(precision or P["rough"]))
        by_node = np.zeros(forks.by_node.size)
        self._push(forks.by_node.base, np.maximum(mass, 0, out=mass), by_node, by_node)
        return mass, by_node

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
        self, occupancy: tuple[Floats, Floats], values: Floats, precision: Any = ROUGH
    ) -> "Evaluated":
        """Solve for the values, starting from `values`, which this overwrites."""
        mass, by_node = occupancy
        fixed_point(lambda point: self._back_up(self.live, point, point), values, *(precision or P["rough"]))
        q = np.empty_like(values)
        self._back_up(np.arange(len(self.forks.node)), values, q)
        # With this correction, the error is the product of those of occupancy and values.
        start = self.layout.start
        value = np.einsum("i,i", start, values[: len(start)]) + np.einsum("i,i", mass, q - values)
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
        by_node = self.controller.forks.by_node
        return np.add.reduceat(self.occupancy, by_node.base + by_node.low)

    @cached_property
    def worth(self) -> Floats:
        """[node, action]: the node's occupancy times its action values."""
        forks = self.controller.forks
        return self.weigh(forks.by_node, self.occupancy, forks.of_node)

    def expected(self, table: Floats, line: Ints) -> Floats:
        """Return each node's occupancy times its `line` of a table [line, state]."""
        out, base = np.empty((self.nodes, 1)), table.shape[1] * line[:, np.newaxis]
        dot_each(self.controller.forks.by_node, self.occupancy, base, table.ravel(), out)
        return out[:, 0]

    def weigh(self, stretches: Stretches, mass: Floats, forks: Ints) -> Floats:
        """Return [item, k]: each item's mass times the values of forks[item, k]."""
        out = np.empty(forks.shape)
        base = np.ascontiguousarray(self.controller.forks.by_fork.base[forks])
        dot_each(stretches, mass, base, self.q, out)
        return out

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
