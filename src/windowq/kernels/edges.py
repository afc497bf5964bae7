"""A hash table that numbers (node, action, symbol) edges in the order in which they appear."""

from typing import Any, NamedTuple

import numpy as np

from windowq.core.arrays import Ints, grown
from windowq.core.automaton import ROOT, pack, unpack
from windowq.core.steps import ANY, BEGIN, UNSEEN
from windowq.kernels.automata import advance
from windowq.kernels.jit import inline, lean_kernel

_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93)
_DIRECT_SLOTS = 1 << 21  # a table this small gives every possible edge a slot of its own


class Edges(NamedTuple):
    """The table as kernels take it. Its owner makes room; kernels only ask if there is some."""

    slots: Ints  # (key, number << 32 | target); no key is 0
    key: Ints  # by number
    target: Ints
    size: Ints  # one element
    hashing: Ints  # uint64: a multiplier for each part of a key, and the final shift


class EdgeTable:
    """Owns an `Edges`, and rebuilds it as it fills."""

    def __init__(self, actions: int) -> None:
        self._actions = actions - ANY
        self._nodes = self._symbols = 0
        nothing = np.zeros(0, np.int64)
        self.arrays = Edges(nothing, nothing, np.zeros(0, np.int32), np.zeros(1, np.int64), nothing)

    def __len__(self) -> int:
        return int(self.arrays.size[0])

    @property
    def edges(self) -> tuple[Ints, Ints, Ints, Ints]:
        """The (node, action, symbol, target) arrays, by number."""
        return (*unpack(self.arrays.key[: len(self)]), self.arrays.target[: len(self)])

    def reserve(self, more: int, nodes: int, symbols: int) -> None:
        """Make room for `more` edges, among this many nodes and symbols."""
        old, wanted = self.arrays, len(self) + more
        if wanted <= len(old.key) and nodes <= self._nodes and symbols <= self._symbols:
            return
        if symbols > self._symbols:
            self._symbols = max(symbols, 2 * self._symbols)
        room = max(len(old.key), _power_of_two(wanted))
        width = self._symbols - UNSEEN
        stride = self._actions * width
        direct = _power_of_two(nodes * stride) <= max(_DIRECT_SLOTS, 4 * room)
        slots = max(2 * room, _power_of_two(nodes * stride) if direct else 0)
        shift = 65 - slots.bit_length()
        multipliers = [part << shift for part in (stride, width, 1)] if direct else _MULTIPLIERS
        self._nodes = slots // stride if direct else np.iinfo(np.int64).max
        self.arrays = Edges(
            np.zeros((slots, 2), np.int64),
            grown(old.key, room),
            grown(old.target, room),
            old.size,
            np.array([*(part % 2**64 for part in multipliers), shift], np.uint64),
        )
        _rehash(self.arrays)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


@inline
def find(edges: Edges, node: Any, action: Any, symbol: Any) -> Any:
    """Return the slot that holds an edge, or the empty one where it belongs."""
    key, hashing = pack(node, action, symbol), edges.hashing
    mixed = np.uint64(node) * hashing[0] + np.uint64(action - ANY) * hashing[1]
    slot = (mixed + np.uint64(symbol - UNSEEN) * hashing[2]) >> hashing[3]
    while edges.slots[slot, 0] != key and edges.slots[slot, 0] != 0:
        slot = (slot + np.uint64(1)) & np.uint64(len(edges.slots) - 1)
    return slot


@inline
def is_empty(edges: Edges, slot: Any) -> Any:
    return edges.slots[slot, 0] == 0


@inline
def number_at(edges: Edges, slot: Any) -> Any:
    return edges.slots[slot, 1] >> 32


@inline
def target_at(edges: Edges, slot: Any) -> Any:
    return edges.slots[slot, 1] & 0xFFFFFFFF


@inline
def room_in(edges: Edges) -> Any:
    return len(edges.key) - edges.size[0]


@inline
def insert(edges: Edges, slot: Any, key: Any, target: Any) -> None:
    """Give the next number to an edge, in the empty slot that `find` returned."""
    number = edges.size[0]
    edges.size[0] += 1
    edges.key[number], edges.target[number] = key, target
    edges.slots[slot, 0], edges.slots[slot, 1] = key, (number << 32) | target


@inline
def number_of(edges: Edges, node: Any, action: Any, symbol: Any, target: Any) -> Any:
    """Return an edge's number, adding it with this target if it is new."""
    slot = find(edges, node, action, symbol)
    if is_empty(edges, slot):
        insert(edges, slot, pack(node, action, symbol), target)
    return number_at(edges, slot)


class Path(NamedTuple):
    """Letters on their way through a memory. Entry i leads from node[i] to node[i + lanes]."""

    action: Ints
    symbol: Ints
    node: Ints
    edge: Ints  # uint32: the number of each entry's edge


@inline
def letter_at(path: Path, entry: Any) -> tuple[Any, Any, Any]:
    """Return the (node, action, symbol) of an entry's edge."""
    action, node = np.int64(path.action[entry]), np.int64(path.node[entry])
    return ROOT if action == BEGIN else node, action, np.int64(path.symbol[entry])


@inline
def follow_known(edges: Edges, path: Path, start: int) -> int:
    """Follow entries from `start`, and return the first whose edge is not in the table."""
    lanes = np.uint64(len(path.node) - len(path.action))
    for entry in range(np.uint64(start), np.uint64(len(path.action))):
        node, action, symbol = letter_at(path, entry)
        slot = find(edges, node, action, symbol)
        if is_empty(edges, slot):
            return np.int64(entry)  # type: ignore[return-value]
        number, target = number_at(edges, slot), target_at(edges, slot)
        path.edge[entry], path.node[entry + lanes] = number, target
    return len(path.action)


@lean_kernel
def follow_automaton(automaton: Any, edges: Edges, path: Path, start: int) -> int:
    """Follow entries through a complete automaton, until they end or the table is full."""
    while True:
        start = follow_known(edges, path, start)
        if start == len(path.action) or room_in(edges) == 0:
            return start
        node, action, symbol = letter_at(path, start)
        number_of(edges, node, action, symbol, advance(automaton, node, action, symbol))


@lean_kernel
def _rehash(edges: Edges) -> None:
    size = edges.size[0]
    edges.size[0] = 0
    for number in range(size):
        node, action, symbol = unpack(edges.key[number])
        number_of(edges, node, action, symbol, edges.target[number])
