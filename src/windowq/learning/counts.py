"""The `counts` learner: estimate (12) and (13) by counting, then solve (14)."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from windowq.core.arrays import Floats, Ints, grown
from windowq.core.automaton import unpack
from windowq.core.labels import Label
from windowq.core.memories import Tabulated, Window
from windowq.core.steps import END, Block
from windowq.kernels.jit import lean_kernel
from windowq.kernels.mdp import NOWHERE, Tally
from windowq.learning.curve import Curve
from windowq.learning.exploration import Plan
from windowq.learning.job import Job
from windowq.learning.tables import Table
from windowq.learning.tracking import track
from windowq.learning.watch import Watch
from windowq.sources.source import ENDLESS, Source

_MOST_SHARDS = 64
_STEPS_PER_EDGE = 256  # a compiled shard must be long beside the table that it builds and merges


@dataclass(frozen=True)
class _Counted:
    """A shard's counts, in its own numbering."""

    spelling: list[tuple[Ints, ...]]
    key: Ints
    sums: Floats
    labels: list[Label] | None  # where a shard numbers observations as it meets them


class Counts:
    """The number of steps along each edge of a memory, and their total reward."""

    def __init__(self, source: Source, memory: Window | Tabulated, max_rows: int) -> None:
        self._source = source
        self.tracker = track(memory, len(source.actions), source.observations, max_rows)
        self.sums = np.zeros((0, 2))

    def consume(self, block: Block) -> None:
        edge = self.tracker.follow(block).edge
        self.sums = grown(self.sums, len(self.tracker.table))
        _count(edge, block.reward, self.sums)

    def tally(self) -> tuple[Tabulated, Tally]:
        """Return the complete memory, and the steps between its rows."""
        memory, new_row = self.tracker.freeze()
        node, action, symbol, target = self.tracker.table.edges
        row, next_row = (new_row[self.tracker.rows_of(nodes)] for nodes in (node, target))
        next_row[symbol == END] = NOWHERE
        return memory, Tally(row, action, next_row, *self.sums[: len(node)].T)

    def table(self, discount: float, threads: int = 1) -> Table:
        return Table.optimal(*self.tally(), len(self._source.actions), discount, threads)

    def export(self) -> _Counted:
        """Return what `absorb` needs, which is far less than the tracker holds."""
        edges, labels = len(self.tracker.table), self._source.observations
        key = self.tracker.table.arrays.key[:edges]
        return _Counted(
            self.tracker.spelling(), key, self.sums[:edges], list(labels) if labels.open else None
        )

    def absorb(self, other: _Counted) -> None:
        """Add the counts of another shard with the same memory."""
        known = np.array([self._source.observations.intern(each) for each in other.labels or ()])

        def translated(symbol: Ints) -> Ints:
            return (
                np.where(symbol < 0, symbol, known.take(symbol, mode="clip"))
                if len(known)
                else symbol
            )

        here = np.zeros(1 + sum(len(nodes) for nodes, *_ in other.spelling), np.int32)
        for nodes, parent, action, symbol in other.spelling:
            _, here[nodes] = self.tracker.step_each(here[parent], action, translated(symbol))
        node, action, symbol = unpack(other.key)
        edge, _ = self.tracker.step_each(
            here[node] if other.spelling else node, action, translated(symbol)
        )
        self.sums = grown(self.sums, len(self.tracker.table))
        _add(edge, other.sums, self.sums)


def count(job: Job, plan: Plan, memory: Window | Tabulated) -> Table:
    """Learn by counting. The result is the same wherever the shards run."""
    total = Counts(job.source, memory, job.max_rows)
    work = partial(_count_shard, plan, memory, job.max_rows, job.discount, job.curve)
    done = 0
    while done < len(plan.segments) and not (done and job.watch.over):
        shards = _next_round(plan, done, len(total.tracker.table))
        for counted, shard in zip(job.run(work, shards), shards, strict=False):
            total.absorb(counted)
            steps = min(shard.stop * plan.segment_steps, job.watch.steps)
            job.curve.offer(steps, partial(total.table, job.discount))
        done = shards[-1].stop
    return total.table(job.discount, job.threads)


def _next_round(plan: Plan, done: int, edges: int) -> list[range]:
    """Two segments show how large the table is. Later shards are long enough to repay theirs."""
    left = len(plan.segments) - done
    segments = min(left, max(done, 2)) if done == 0 or plan.steps == ENDLESS else left
    repaid = _STEPS_PER_EDGE * edges if plan.source.compiled else 0
    pairs = segments * plan.segment_steps // max(2 * repaid, 1)
    shards = min(segments, _MOST_SHARDS, 2 * max(pairs, 1))
    return [
        range(*ends) for ends in pairwise(done + segments * i // shards for i in range(shards + 1))
    ]


def _count_shard(
    plan: Plan,
    memory: Window | Tabulated,
    max_rows: int,
    discount: float,
    curve: Curve,
    watch: Watch,
    segments: range,
) -> _Counted:
    counts, steps = Counts(plan.source, memory, max_rows), 0
    for block in watch.through(plan.blocks(segments)):
        counts.consume(block)
        steps += block.steps
        if segments.start == 0:
            curve.offer(steps, partial(counts.table, discount))
    return counts.export()


@lean_kernel
def _count(edge: Any, reward: Floats, sums: Floats) -> None:
    for entry in range(len(edge)):
        number, paid = edge[entry], reward[entry]
        sums[number, 0] += 1.0
        sums[number, 1] += paid


@lean_kernel
def _add(edge: Any, more: Floats, sums: Floats) -> None:
    for entry in range(len(edge)):
        sums[edge[entry], 0] += more[entry, 0]
        sums[edge[entry], 1] += more[entry, 1]
