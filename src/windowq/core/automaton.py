"""A memory as a deterministic automaton, with sparse edges and failure links.

Windows and trees are tries: a node is a string of actions and symbols, and the automaton is in
the longest string that ends the history (Aho-Corasick). A string opens with BEGIN if it is a
whole episode, and with ANY if the action before its first symbol is forgotten. A user's φ lists
its edges outright, and every failure link leads to the root.
"""

from typing import Any, NamedTuple

import numpy as np

from windowq.core.arrays import Ints
from windowq.core.limits import ACTION_BITS, SYMBOL_BITS
from windowq.core.steps import ANY, BEGIN, UNSEEN

ROOT = 0  # the node, and the row, that remembers nothing


def pack(node: Any, action: Any, symbol: Any) -> Any:
    """Make an edge's key. Keys sort by node, then action, then symbol. Arrays must be int64."""
    return (
        (node << (ACTION_BITS + SYMBOL_BITS)) | ((action - ANY) << SYMBOL_BITS) | (symbol - UNSEEN)
    )


def unpack(key: Any) -> tuple[Any, Any, Any]:
    """Return the node, action and symbol of a key, or of an array of keys."""
    action = ((key >> SYMBOL_BITS) & ((1 << ACTION_BITS) - 1)) + ANY
    return key >> (ACTION_BITS + SYMBOL_BITS), action, (key & ((1 << SYMBOL_BITS) - 1)) + UNSEEN


class Automaton(NamedTuple):
    """Nodes, `advance` and `row`. In a trie, edge i leads to node i + 1, and rows are nodes."""

    first: Ints  # node i owns the edges first[i] to first[i + 1]
    key: Ints  # sorted
    target: Ints
    fallback: Ints  # always an earlier node, but for the root's own
    row: Ints
    keeps_actions: bool

    @classmethod
    def of(
        cls, edges: tuple[Any, Any, Any, Any], fallback: Any, row: Any, keeps_actions: bool = True
    ) -> "Automaton":
        """Build one from the (node, action, symbol, target) arrays of its edges, in any order."""
        node, action, symbol, target = (np.asarray(part, np.int64) for part in edges)
        key = pack(node, action, symbol)
        order = np.argsort(key, kind="stable")
        first = np.concatenate(([0], np.bincount(node, minlength=len(row)).cumsum()))
        targets, fallback, row = (
            np.array(part, np.int32) for part in (target[order], fallback, row)
        )
        return cls(first, key[order], targets, fallback, row, keeps_actions)

    @classmethod
    def forgetful(cls) -> "Automaton":
        """Return the automaton that is only a root."""
        return cls.of(([], [], [], []), [ROOT], [ROOT])

    @property
    def nodes(self) -> int:
        return len(self.row)

    @property
    def edges(self) -> tuple[Ints, Ints, Ints, Ints]:
        """The (node, action, symbol, target) arrays."""
        return (*unpack(self.key), self.target)

    def string(self, node: int) -> list[tuple[int, int]]:
        """Return the (action, symbol) letters that a trie's node stands for, oldest first."""
        letters = []
        while node != ROOT:
            node, action, symbol = unpack(int(self.key[node - 1]))
            letters.append((action, symbol))
        return letters[::-1]


def advance(automaton: Automaton, node: int, action: int, symbol: int) -> int:
    """Return the node after an action and a symbol. Kernels compile this same function."""
    if action == BEGIN:
        node = ROOT
    elif not automaton.keeps_actions:
        action = ANY
    while True:
        wanted = pack(node, action, symbol)
        low, end = automaton.first[node], automaton.first[node + 1]
        high = end
        while low < high:
            middle = (low + high) >> 1
            if automaton.key[middle] < wanted:
                low = middle + 1
            else:
                high = middle
        if low < end and automaton.key[low] == wanted:
            return int(automaton.target[low])
        if node != ROOT:
            node = int(automaton.fallback[node])
        elif action != ANY:
            action = ANY
        else:
            return ROOT
