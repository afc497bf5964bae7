"""The distinct ways in which a memory can go on: its forks.

A node with no edge for an action goes wherever its fallback goes, so the two share that action's
values in every hidden state. A *fork* is a node and action that shares with no shorter node.
Values and occupancies are solved on forks alone, which makes a tree's leaves free.
"""

from typing import NamedTuple

import numpy as np

from windowq.core.arrays import Ints
from windowq.core.automaton import ROOT, Automaton
from windowq.core.limits import Limits
from windowq.core.steps import BEGIN, START
from windowq.kernels.automata import advance
from windowq.kernels.jit import lean_kernel
from windowq.learning.planning.layout import EVERYWHERE, Layout

OPENING = 0  # the fork of the root and the action `begin`


class Stretches(NamedTuple):
    """Where each of many vectors lies in one flat array: state s of item i is at base[i] + s."""

    low: Ints
    high: Ints
    base: Ints
    size: int

    @classmethod
    def of(cls, layout: Layout, span: Ints) -> "Stretches":
        low, high = layout.low[span], layout.high[span]
        end = np.cumsum(high - low)
        return cls(low, high, end - high, int(end[-1]))


class Forks(NamedTuple):
    """Forks in the order of their nodes, so a sweep carries news along a whole branch."""

    of_node: Ints  # [node, action]
    node: Ints
    action: Ints
    outcome: Ints  # the first of each fork's outcomes in the layout
    first: Ints  # fork f leads to the nodes target[first[f] : first[f + 1]], one for each outcome
    target: Ints
    by_fork: Stretches
    by_node: Stretches

    @classmethod
    def of(cls, layout: Layout, automaton: Automaton, limits: Limits) -> "Forks":
        """Raise `LimitError` if their vectors would be too large."""
        source, letter, symbol, reached = automaton.edges
        span = np.full(automaton.nodes, EVERYWHERE)
        entered = layout.span_of[symbol - START]
        span[reached] = entered
        span[reached[span[reached] != entered]] = span[ROOT] = EVERYWHERE

        own = np.zeros((automaton.nodes, layout.begin), bool)
        own[ROOT] = True
        if automaton.keeps_actions:
            own[source[letter >= 0], letter[letter >= 0]] = True
        else:
            own[source] = True
        node, action = np.nonzero(own)
        node, action = np.append(ROOT, node), np.append(layout.begin, action)
        of_node = np.where(own, np.cumsum(own).reshape(own.shape), -1).astype(np.int32)

        line = action * len(layout.low) + span[node]
        outcome = layout.outcomes.first[line]
        first = np.append(0, np.cumsum(layout.outcomes.first[line + 1] - outcome))
        by_fork, by_node = Stretches.of(layout, span[node]), Stretches.of(layout, span)
        size = _COPIES * by_fork.size + by_node.size + int(first[-1])
        limits.check("entries", size, "the values of each memory and hidden state")
        target = np.empty(first[-1], np.uint32)
        forks = cls(of_node, node, action, outcome, first, target, by_fork, by_node)
        _link(layout.outcomes.symbol, automaton, forks)
        return forks

    def chosen(self, choice: Ints) -> Ints:
        """Return the fork that each node takes, given its action."""
        return self.of_node[np.arange(len(choice)), choice].astype(np.int64)


_COPIES = 10  # of each fork's vector, while it is being solved


@lean_kernel
def _link(symbols: Ints, automaton: Automaton, forks: Forks) -> None:
    for node in range(len(forks.of_node)):
        for action in range(forks.of_node.shape[1]):
            if forks.of_node[node, action] < 0:
                forks.of_node[node, action] = forks.of_node[automaton.fallback[node], action]
    for fork in range(len(forks.node)):
        action = BEGIN if fork == OPENING else forks.action[fork]
        for edge in range(forks.first[fork], forks.first[fork + 1]):
            symbol = symbols[forks.outcome[fork] + edge - forks.first[fork]] + START
            forks.target[edge] = advance(automaton, forks.node[fork], action, symbol)
