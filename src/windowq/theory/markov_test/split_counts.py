"""One pass over the steps, which keeps all that the tests need.

For each split it counts the steps along each edge of the memory, by context and kind of reward,
with the mean and spread of their rewards. Any table's residuals follow from those afterwards.
"""

from typing import Any, NamedTuple

import numpy as np

from windowq.core.arrays import Floats, Ints, grown
from windowq.core.errors import LimitError
from windowq.core.limits import MAX_NODES
from windowq.core.memories import Tabulated, Window
from windowq.core.steps import BEGIN, Block
from windowq.kernels.edges import Edges, EdgeTable, Path, number_of
from windowq.kernels.jit import inline, lean_kernel
from windowq.learning.counts import EdgeCounts
from windowq.sources.source import Source
from windowq.theory.markov_test.splits import CONTEXTS, Past, Split, splits_beyond
from windowq.theory.markov_test.tuning import TUNING

VISITS, MEAN, SQUARES, LOW, HIGH = range(5)  # SQUARES sums the squared distances from the mean

# The first few distinct rewards after a row and action are its cuts. A reward's kind is the cut
# that it equals, or else how many lie below it, so discrete and continuous rewards both work.
_CUTS = 4
REWARD_KINDS = 2 * _CUTS + 1


class Entries(NamedTuple):
    """What one split has counted."""

    split: Split
    edge: Ints
    reward_kind: Ints
    context: Ints
    moments: Floats  # [entry, VISITS to SQUARES] of the reward


class SplitCounts(EdgeCounts):
    """Counts that are also split by older history and by time."""

    def __init__(self, source: Source, memory: Window | Tabulated, max_rows: int) -> None:
        super().__init__(source, memory, max_rows)
        self.actions = len(source.actions)
        self.splits = splits_beyond(memory)
        self._past = Past(self.splits)
        self._counters = [_Counter() for _ in self.splits]
        self._cuts = np.zeros((0, self.actions, _CUTS + 1), np.float32)  # the last counts them
        self._rewards = np.zeros((0, HIGH + 1))

    @property
    def rewards(self) -> Floats:
        """[edge, VISITS to HIGH] of the reward, with edges numbered as in `transitions`."""
        return self._rewards[: len(self.tracker.table)]

    def consume(self, block: Block) -> Path:
        path = super().consume(block)
        edges, rows = len(self.tracker.table), self.tracker.rows_of(path.node)
        if edges > MAX_NODES:
            raise LimitError(f"the test is limited to {MAX_NODES:,} distinct steps; remember less")
        self._cuts = grown(self._cuts, self.tracker.rows)
        self._rewards = grown(self._rewards, edges)
        kind, above = np.zeros((2, len(block.action)), np.int32)
        _read_rewards(block, rows, path.edge, self._cuts, self._rewards, kind, above)
        for counter, context in zip(self._counters, self._past.contexts(block, above), strict=True):
            if len(counter.table) < max(TUNING.most_entries, TUNING.entries_per_edge * edges):
                counter.add(block, path.edge, kind, context)
        return path

    def entries(self, split: int) -> Entries:
        counter = self._counters[split]
        edge, kind, context, _ = counter.table.edges
        return Entries(self.splits[split], edge, kind, context, counter.moments[: len(edge)])


class _Counter:
    def __init__(self) -> None:
        self.table = EdgeTable(REWARD_KINDS)
        self.moments = np.zeros((0, SQUARES + 1))

    def add(self, block: Block, edge: Ints, kind: Ints, context: Ints) -> None:
        self.table.reserve(len(edge), MAX_NODES, CONTEXTS)
        self.moments = grown(self.moments, len(self.table) + len(edge))
        _count(block, edge, kind, context, self.table.arrays, self.moments)


@inline
def _welford(moments: Floats, line: Any, value: float) -> None:
    visits, surprise = moments[line, VISITS] + 1, value - moments[line, MEAN]
    moments[line, VISITS] = visits
    if surprise != 0:
        moments[line, MEAN] += surprise / visits
        moments[line, SQUARES] += surprise * (value - moments[line, MEAN])


@inline
def _kind_of(reward: Any, cuts: Any) -> Any:
    known, below = np.int64(cuts[_CUTS]), 0
    for cut in range(known):
        if cuts[cut] == reward:
            return cut
        below += cuts[cut] < reward
    if known == _CUTS:
        return _CUTS + below
    cuts[known], cuts[_CUTS] = reward, known + 1
    return known


@lean_kernel
def _read_rewards(
    block: Block, rows: Any, edges: Any, cuts: Any, rewards: Floats, kind: Any, above: Any
) -> None:
    for entry in range(len(edges)):
        action, edge, reward = block.action[entry], edges[entry], block.reward[entry]
        if action == BEGIN:
            continue
        # Single precision, so that a rounding error is not a different reward.
        kind[entry] = _kind_of(np.float32(reward), cuts[rows[entry], action])
        if rewards[edge, VISITS] == 0:
            rewards[edge, LOW] = rewards[edge, HIGH] = reward
        rewards[edge, LOW] = min(rewards[edge, LOW], reward)
        rewards[edge, HIGH] = max(rewards[edge, HIGH], reward)
        _welford(rewards, edge, reward)
        above[entry] = reward > rewards[edge, MEAN]


@lean_kernel
def _count(block: Block, edges: Any, kind: Any, context: Any, table: Edges, moments: Any) -> None:
    for entry in range(len(edges)):
        if block.action[entry] != BEGIN:
            edge, seen = np.int64(edges[entry]), np.int64(context[entry])
            line = number_of(table, edge, np.int64(kind[entry]), seen, np.int64(0))
            _welford(moments, line, block.reward[entry])
