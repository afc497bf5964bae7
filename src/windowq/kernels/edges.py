"""A hash table that numbers (node, action, symbol) edges in the order in which they appear."""

from typing import Any, NamedTuple

import numpy as np

from windowq.core.arrays import Ints, grown
from windowq.core.automaton import pack, unpack
from windowq.core.steps import ANY, BEGIN, UNSEEN
from windowq.kernels.automata import advance
from windowq.kernels.intrinsics import IN_CACHE, folded_product, prefetch
from windowq.kernels.jit import inline, lean_kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_DIRECT_SLOTS = 1 << 22  # up to this size, or if it is not too sparse, a table is direct
_DIRECT_SLOTS_PER_EDGE = 24


class Edges(NamedTuple):
    """The table as kernels take it. Its owner makes room; kernels only ask if there is some.

    A direct table has a slot for every possible edge, so it compares no keys. Its slots go by
    letter first: letters that never occur then never touch memory.
    """

    slots: Ints  # (number + 1) << 32 | target, or 0
    key: Ints  # by number
    target: Ints
    size: Ints  # one element
    direct: bool
    action_stride: np.uint64
    symbol_stride: np.uint64
    shift: np.uint64  # from a hash to a slot


class EdgeTable:
    """Owns an `Edges`, and rebuilds it as it fills."""

    def __init__(self, actions: int) -> None:
        self._actions = actions - ANY
        self._nodes = self._symbols = 0
        nothing, zero = np.zeros(0, np.int64), np.uint64(0)
        size = np.zeros(1, np.int64)
        self.arrays = Edges(nothing, nothing, np.zeros(0, np.int32), size, True, zero, zero, zero)

    def __len__(self) -> int:
        return int(self.arrays.size[0])

    @property
    def edges(self) -> tuple[Ints, Ints, Ints, Ints]:
        """The (node, action, symbol, target) arrays, by number."""
        return (*unpack(self.arrays.key[: len(self)]), self.arrays.target[: len(self)])

    def reserve(self, more: int, nodes: int, symbols: int) -> None:
        """Make room for `more` edges, among this many nodes and symbols."""
        old, wanted = self.arrays, len(self) + more
        fits = not old.direct or (nodes <= self._nodes and symbols <= self._symbols)
        if fits and wanted <= len(old.key):
            return
        room = max(len(old.key), 1 << (wanted - 1).bit_length())
        self.arrays = old._replace(key=grown(old.key, room), target=grown(old.target, room))
        if fits and old.direct:
            return
        if symbols > self._symbols:
            self._symbols = max(symbols, 2 * self._symbols)
        self._nodes = max(nodes, self._nodes) | 8  # a power of two would crowd a few cache sets
        action_stride = self._nodes * (self._symbols - UNSEEN)
        slots = self._actions * action_stride
        direct = slots <= max(_DIRECT_SLOTS, _DIRECT_SLOTS_PER_EDGE * room)
        self.arrays = self.arrays._replace(
            slots=np.zeros(slots if direct else 4 * room, np.int64),
            direct=direct,
            action_stride=np.uint64(action_stride),
            symbol_stride=np.uint64(self._nodes),
            shift=np.uint64(65 - (4 * room).bit_length()),
        )
        _refill(self.arrays)

    def __getstate__(self) -> dict[str, Any]:
        """The slots stay behind. The next `reserve` rebuilds them."""
        unslotted = self.arrays._replace(slots=np.zeros(0, np.int64), direct=True)
        return vars(self) | {"arrays": unslotted, "_nodes": 0}


@inline
def _direct_slot(edges: Edges, node: Any, action: Any, symbol: Any) -> Any:
    plane = np.uint64(action - ANY) * edges.action_stride
    return plane + np.uint64(symbol - UNSEEN) * edges.symbol_stride + np.uint64(node)


@inline
def find(edges: Edges, node: Any, action: Any, symbol: Any) -> Any:
    """Return the slot that holds an edge, or the empty one where it belongs."""
    if edges.direct:
        return _direct_slot(edges, node, action, symbol)
    key = pack(node, action, symbol)
    slot = (folded_product(np.uint64(key), _GOLDEN) * _GOLDEN) >> edges.shift
    while not is_empty(edges, slot) and edges.key[np.uint64(number_at(edges, slot))] != key:
        slot = (slot + np.uint64(1)) & np.uint64(len(edges.slots) - 1)
    return slot


@inline
def is_empty(edges: Edges, slot: Any) -> Any:
    return edges.slots[slot] == 0


@inline
def number_at(edges: Edges, slot: Any) -> Any:
    return (edges.slots[slot] >> 32) - 1


@inline
def target_at(edges: Edges, slot: Any) -> Any:
    return edges.slots[slot] & 0xFFFFFFFF


@inline
def room_in(edges: Edges) -> Any:
    return len(edges.key) - edges.size[0]


@inline
def insert(edges: Edges, slot: Any, key: Any, target: Any) -> None:
    """Give the next number to an edge, in the empty slot that `find` returned."""
    number = edges.size[0]
    edges.size[0] += 1
    edges.key[number], edges.target[number] = key, target
    edges.slots[slot] = ((number + 1) << 32) | target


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
def begins(action: Any) -> Any:
    """Return all ones for the int64 BEGIN, the only odd and negative action, and else 0.

    A comparison would compile to a branch, which each episode would mispredict.
    """
    return (action & (action << 63)) >> 63


@inline
def letter_at(path: Path, entry: Any) -> tuple[Any, Any, Any]:
    """Return the (node, action, symbol) of an entry's edge. BEGIN leaves from the root, 0."""
    action, node = np.int64(path.action[entry]), np.int64(path.node[entry])
    return node & ~begins(action), action, np.int64(path.symbol[entry])


@inline
def follow_known(edges: Edges, path: Path, start: int) -> Any:
    """Follow entries from `start`, and return the first whose edge is not in the table."""
    if edges.direct and edges.size[0] < IN_CACHE:
        return _follow_in_cache(edges, path, start)
    lanes = np.uint64(len(path.node) - len(path.action))
    entry, end = np.uint64(start), np.uint64(len(path.action))
    while entry < end:
        node, action, symbol = letter_at(path, entry)
        slot = find(edges, node, action, symbol)
        if is_empty(edges, slot):
            break
        number, target = number_at(edges, slot), target_at(edges, slot)
        path.edge[entry], path.node[entry + lanes] = number, target
        if edges.direct and entry + lanes < end:
            node, action, symbol = letter_at(path, entry + lanes)
            prefetch(edges.slots, _direct_slot(edges, node, action, symbol))
        entry += np.uint64(1)
    return np.int64(entry)


@inline
def _follow_in_cache(edges: Edges, path: Path, start: int) -> Any:
    """A stretch of slots is worked out at a time, in a loop that vectorises."""
    actions, symbols, nodes, numbers = path
    later, end = nodes[len(nodes) - len(actions) :], np.uint64(len(actions))
    by_action, by_symbol = np.int32(edges.action_stride), np.int32(edges.symbol_stride)
    origin, first, stretch = np.int32(_direct_slot(edges, 0, 0, 0)), np.uint64(start), np.uint64(8)
    while first < end:
        last = min(first + stretch, end)
        for entry in range(first, last):  # until its number is known, an entry holds its plane
            plane = np.int32(
                np.int32(actions[entry] * by_action) + np.int32(symbols[entry] * by_symbol)
            )
            numbers[entry] = np.int32(plane + origin) | np.int32(
                -(2**31) * (actions[entry] != BEGIN)
            )
        for entry in range(first, last):
            plane = np.int32(numbers[entry])
            found = edges.slots[np.uint32((plane & 0x7FFFFFFF) + (nodes[entry] & (plane >> 31)))]
            if found == 0:
                return np.int64(entry)
            numbers[entry], later[entry] = (found >> 32) - 1, found
        first, stretch = last, min(stretch * np.uint64(4), np.uint64(2048))
    return np.int64(end)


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
def _refill(edges: Edges) -> None:
    size = edges.size[0]
    edges.size[0] = 0
    for number in range(size):
        node, action, symbol = unpack(edges.key[number])
        number_of(edges, node, action, symbol, edges.target[number])
