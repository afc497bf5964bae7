"""Sorting a vector environment's entries into blocks.

A reset adds an entry to one lane only, so lanes that step together hold unequal numbers of entries.
"""

from typing import Any, NamedTuple

import numpy as np

from windowq.core.arrays import Bools, Floats, Ints, grown
from windowq.core.automaton import ROOT
from windowq.core.steps import BEGIN, Block
from windowq.kernels.draws import counter_from, random_bits
from windowq.kernels.jit import lean_kernel
from windowq.sources.behaviour import Actor, choose, observe


class _Waiting(NamedTuple):
    action: Ints
    symbol: Ints
    reward: Floats


class LaneQueue:
    """Each lane's node, and its entries until every lane before it has caught up."""

    def __init__(self, lanes: int, seed: np.random.SeedSequence) -> None:
        self.node = np.full(lanes, ROOT, np.uint64)
        self.length = np.zeros(lanes, np.int64)  # of the episode so far
        self._slot = np.arange(lanes)  # where a lane's next entry goes
        self.ready, self._furthest = 0, lanes  # the entries that can be taken, and the room needed
        self._counter = counter_from(seed)
        self._entries = _Waiting(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0))

    def choose(self, actor: Actor) -> Ints:
        """Draw each lane's action."""
        action = np.empty(len(self.node), np.int64)
        _choose_each(actor, self.node, self._counter, action)
        return action

    def add(self, actor: Actor, lanes: Bools, action: Ints, symbol: Ints, reward: Floats) -> None:
        """Add an entry to each of the marked lanes."""
        if self._furthest > len(self._entries.action):
            self._entries = _Waiting(*(grown(part, self._furthest) for part in self._entries))
        own = self.node, self.length, self._slot, self._entries
        self.ready, self._furthest = _add(actor, *own, lanes, action, symbol, reward)

    def take(self, steps: int) -> Block:
        """Remove the entries that are ready, up to this many steps."""
        count = self.ready
        if count > steps:
            (stepping,) = np.nonzero(self._entries.action[:count] != BEGIN)
            count = int(stepping[steps - 1]) + 1 if len(stepping) >= steps else count
        action, symbol, reward = (part[:count].copy() for part in self._entries)
        for part in self._entries:
            rest = part[count : self._furthest]
            part[: len(rest)] = rest
        self._slot -= count
        self.ready, self._furthest = self.ready - count, self._furthest - count
        return Block.of(action, symbol, reward, len(self.node))


@lean_kernel
def _choose_each(actor: Actor, node: Any, counters: Any, action: Any) -> None:
    counter = counters[0]
    for lane in range(len(node)):
        counter, bits, _ = random_bits(counter)
        action[lane] = choose(actor, node[lane], bits)
    counters[0] = counter


@lean_kernel
def _add(
    actor: Actor,
    node: Any,
    length: Any,
    slot: Any,
    entries: _Waiting,
    lanes: Any,
    action: Any,
    symbol: Any,
    reward: Any,
) -> tuple[int, int]:
    """Return the first slot that is empty, and the room that the next entries need."""
    ready, furthest = slot[0] + len(node), 0
    for lane in range(len(node)):
        if lanes[lane]:
            opens, at = action[lane] == BEGIN, slot[lane]
            entries.action[at], entries.symbol[at] = action[lane], symbol[lane]
            entries.reward[at] = 0.0 if opens else reward[lane]
            node[lane] = observe(actor, node[lane], action[lane], symbol[lane])
            length[lane] = 0 if opens else length[lane] + 1
            slot[lane] += len(node)
        ready, furthest = min(ready, slot[lane]), max(furthest, slot[lane] + 1)
    return ready, furthest
