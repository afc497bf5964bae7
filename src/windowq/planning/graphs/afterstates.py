"""A window or the user's φ as a policy graph, whose nodes are afterstates (Sutton and Barto, 6.8).

An afterstate is what a memory still knows once it has acted. After an action, a window of N steps
has no more use for its oldest observation and action, so many of its rows share one afterstate, and
their values. A graph on afterstates is smaller than one on rows by the number of observations.

Its actions are fixed, and a choice of action for each row decides where its edges lead.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from windowq.core.arrays import Bools, Csr, Floats, Ints
from windowq.core.automaton import ROOT, Automaton
from windowq.core.limits import Limits
from windowq.core.steps import BEGIN
from windowq.evaluation.sharing import edge_owners
from windowq.kernels.automata import advance_each
from windowq.kernels.jit import lean_kernel
from windowq.planning.graphs.evaluator import Evaluator
from windowq.planning.graphs.graph import Graph


@dataclass(frozen=True, eq=False)
class Excerpt(Graph):
    """A policy's graph, whose tables hold only some afterstates. No edge leaves those.

    The successors are the memory's nodes, numbered after the afterstates. Each stands for the
    afterstate that it has `taken`, so all policies share one table of successors.
    """

    low: Ints  # the states from here to `high` hold all that an afterstate can meet
    high: Ints
    taken: Ints
    held: Bools

    @cached_property
    def order(self) -> Ints:
        """Short histories come before the longer ones that they lead to."""
        return np.flatnonzero(self.held)

    @property
    def nodes(self) -> int:
        return 1 + len(self.order)

    @cached_property
    def offset(self) -> Ints:
        return np.append(0, np.cumsum((self.high - self.low) * self.held))

    @cached_property
    def base(self) -> Ints:
        own = self.offset[:-1] - self.low
        return np.append(own, own[self.taken])

    def carried(self, table: Floats, other: "Excerpt", missing: float = 0.0) -> Floats:
        """Return another excerpt's table as one of ours."""
        ours = np.full(self.offset[-1], missing)
        ours[self._entries_in(other)] = table[other._entries_in(self)]
        return ours

    def _entries_in(self, other: "Excerpt") -> Bools:
        order = self.order
        return np.repeat(other.held[order], self.high[order] - self.low[order])


class Afterstates:
    """All the afterstates of a memory. Number 0 is the graph's root."""

    def __init__(self, evaluator: Evaluator, automaton: Automaton, limits: Limits) -> None:
        problem, self.row = evaluator.problem, automaton.row
        self._partition, symbols = problem.partition, len(problem.model.observations)
        owner = edge_owners(automaton, len(problem.model.actions))
        own = owner == np.arange(automaton.nodes)[:, np.newaxis]
        self.of_node = np.take_along_axis(np.cumsum(own).reshape(own.shape), owner, axis=0)
        node, action = (np.append(ROOT, each) for each in np.nonzero(own))
        limits.check("entries", len(node) * symbols, "the edges of the memory")
        low, high = (ends[node] for ends in _spans(evaluator, automaton))
        first, last = self._partition.part[low], self._partition.part[high - 1]
        part = np.where(first == last, first, len(self._partition.sizes))
        self._action, self._part, self._span = action, part, (low, high)

        edges = evaluator.followers(action[1:], part[1:])
        source, opening = 1 + edges.tocoo().row, problem.first_symbols
        target = advance_each(
            automaton,
            np.append(0 * opening + ROOT, node[source]),
            np.append(0 * opening + BEGIN, action[source]),
            np.append(opening, edges.indices),
        )
        ends = np.append(0, len(opening) + edges.indptr)
        self._edges = Csr(ends.astype(np.uint32), target.astype(np.uint32), np.empty(0))
        column = np.append(np.arange(len(opening)), edges.indices)
        successor = len(node) + target.astype(np.int32), column, ends
        self._successor = sparse.csr_array(successor, (len(node), symbols)).toarray()

    def reached(self, choice: Ints) -> tuple[Excerpt, Bools]:
        """Return the graph that an action for each row reaches, and the rows that it meets."""
        taken = self.of_node[np.arange(len(self.row)), choice[self.row]]
        found, arrives = self._following(taken, np.full(1, ROOT))
        met = np.zeros(len(choice), bool)
        met[self.row[arrives]] = True
        return found, met

    def options(self, reached: Excerpt, met: Bools) -> tuple[Excerpt, Excerpt]:
        """Return the graph that follows any action in some rows, and that with those actions."""
        tried = np.zeros(len(reached.held), bool)
        tried[self.of_node[met[self.row]]] = True
        live, _ = self._following(reached.taken, np.append(ROOT, np.flatnonzero(tried)))
        return live, replace(live, held=live.held | tried)

    def _following(self, taken: Ints, sources: Ints) -> tuple[Excerpt, Bools]:
        """Return the graph that one step or more lead to from `sources`, and its memory's nodes."""
        held, arrives = np.zeros(len(self._action), bool), np.zeros(len(taken), bool)
        _mark_following(self._edges, taken, sources, held, arrives, np.empty(len(held), np.int64))
        graph = self._partition, self._action, self._successor, self._part
        return Excerpt(*graph, *self._span, taken, held), arrives


def _spans(evaluator: Evaluator, automaton: Automaton) -> tuple[Ints, Ints]:
    """Return the first state, and one past the last, that can give each node's observations."""
    model, (symbols, beliefs) = evaluator.problem.model, evaluator.observation_beliefs
    state, symbol, _ = model.first_step
    state, symbol = (
        np.append(state, beliefs.indices),
        np.append(symbol, symbols[beliefs.tocoo().row]),
    )
    *_, seen, target = automaton.edges
    ends = []
    for extreme, none in (np.minimum, len(model.states)), (np.maximum, -1):
        by_symbol = np.full(len(model.observations) + 1, none)  # START is the last
        by_node = np.full(automaton.nodes, none)
        extreme.at(by_symbol, symbol, state)
        extreme.at(by_node, target, by_symbol[seen])
        ends.append(by_node)
    anywhere = ends[0] > ends[1]
    anywhere[ROOT] = True
    return np.where(anywhere, 0, ends[0]), np.where(anywhere, len(model.states), ends[1] + 1)


@lean_kernel
def _mark_following(
    edges: Csr, taken: Ints, sources: Ints, held: Bools, arrives: Bools, waiting: Ints
) -> None:
    count = 0
    for source in sources:
        while True:
            for node in edges.column[edges.first[source] : edges.first[source + 1]]:
                arrives[node] = True
                if not held[taken[node]]:
                    held[taken[node]], waiting[count] = True, taken[node]
                    count += 1
            if count == 0:
                break
            count -= 1
            source = waiting[count]
