"""Certainty equivalence, the `counts` learner: estimate (12) and (13) by counting, then solve (14).

It has Q-learning's limit, and reaches it sooner, since every step informs every value. Counts add
up, so ours takes a run in shards that can go anywhere.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from windowq.core.arrays import Floats, Ints, grown
from windowq.core.budget import Budget
from windowq.core.memories import Tabulated, Window
from windowq.core.steps import END, START, UNSEEN, Block
from windowq.kernels.edges import Path
from windowq.kernels.empirical_mdp import NOWHERE, TransitionCounts
from windowq.kernels.intrinsics import IN_CACHE, prefetch
from windowq.kernels.jit import lean_kernel
from windowq.kernels.threads import divided
from windowq.learning.curve import Curve
from windowq.learning.exploration import Schedule
from windowq.learning.job import Job
from windowq.learning.tables import Table
from windowq.memory.tracking import track
from windowq.sources.source import ENDLESS, Source

_AHEAD = 48  # entries between a prefetch and its use
_MOST_SHARDS = 64
_STEPS_PER_EDGE = 48  # a compiled shard must be long beside the table that it builds and merges


class EdgeCounts:
    """The number of steps along each edge of a memory, and their total reward."""

    def __init__(self, source: Source, memory: Window | Tabulated, max_rows: int) -> None:
        self._actions, self._observations = len(source.actions), source.observations
        self.tracker = track(memory, self._actions, self._observations, max_rows)
        self.sums, self.lanes = np.zeros((0, 2)), 0

    def consume(self, block: Block) -> Path:
        path, self.lanes = self.tracker.follow(block), block.lanes
        self.sums = grown(self.sums, len(self.tracker.table))
        _count(path.edge, block.reward, self.sums)
        return path

    def add(self, blocks: Iterable[Block]) -> Self:
        """Consume all of these blocks."""
        for block in blocks:
            self.consume(block)
        return self

    def transitions(self) -> tuple[Tabulated, TransitionCounts]:
        """Return the complete memory, and the steps between its rows."""
        memory, new_row = self.tracker.freeze()
        node, action, symbol, target = self.tracker.table.edges
        row, next_row = (new_row[self.tracker.rows_of(nodes)] for nodes in (node, target))
        next_row[symbol == END] = NOWHERE
        return memory, TransitionCounts(row, action, next_row, *self.sums[: len(node)].T)

    def table(self, discount: float, threads: int = 1) -> Table:
        table = Table.optimal(*self.transitions(), self._actions, discount, threads)
        return replace(table, lanes=self.lanes)

    def likely_edges(self) -> float:
        """Estimate how many edges a longer run would find, from those met once and twice (Chao)."""
        met = self.sums[:, 0]
        once, twice = np.count_nonzero(met == 1), np.count_nonzero(met == 2)
        return len(self.tracker.table) + once * (once - 1) / (2 * (twice + 1))

    def merged(self, other: "EdgeCounts") -> "EdgeCounts":
        """Return the sum with another shard's counts. This uses up both."""
        labels = self._observations
        if len(other.tracker.table) > len(self.tracker.table) and not labels.open:
            return other.merged(self)
        # A shard in another process numbers open labels in the order in which it meets them.
        symbols = [labels.intern(each) for each in list(other._observations)] if labels.open else []

        def own(symbol: Ints) -> Ints:
            return (
                np.append(symbols, [UNSEEN, END, START]).astype(np.int32)[symbol]
                if symbols
                else symbol
            )

        node, action, symbol, _ = other.tracker.table.edges
        if spelling := other.tracker.spelling():
            here = np.zeros(other.tracker.rows, np.int32)
            for nodes, parent, last_action, last_symbol in spelling:
                _, here[nodes] = self.tracker.step_each(here[parent], last_action, own(last_symbol))
            node = here[node]
        edge, _ = self.tracker.step_each(node, action, own(symbol))
        self.lanes = max(self.lanes, other.lanes)
        self.sums = grown(self.sums, len(self.tracker.table))
        _add(edge, other.sums, self.sums)
        return self


def count(job: Job, schedule: Schedule, memory: Window | Tabulated) -> Table:
    """Learn by counting. The result is the same wherever the shards run."""
    total, schedule = EdgeCounts(job.source, memory, job.max_rows), schedule.with_start_ups(memory)
    work = partial(_count_shard, schedule, memory, job.max_rows, job.discount, job.curve)
    if job.curve.checkpoints:  # they lie along one sequence of steps, so there is one shard
        return work(job.budget, schedule.segments).table(job.discount, job.threads)
    done = 0
    while done < len(schedule.segments) and not (done and job.budget.over):
        shards = _next_round(schedule, done, total.likely_edges())
        for counted, shard in zip(job.run(work, shards), shards, strict=False):
            total = total.merged(counted)
            steps = min(shard.stop * schedule.segment_steps, job.budget.steps)
            job.curve.offer(steps, partial(total.table, job.discount))
        done = shards[-1].stop
    return total.table(job.discount, job.threads)


def _next_round(schedule: Schedule, done: int, edges: float) -> list[range]:
    """One segment shows how large the table is. Later shards are long enough to repay theirs."""
    left = len(schedule.segments) - done
    segments = min(left, max(done, 1)) if done == 0 or schedule.steps == ENDLESS else left
    repaid = (
        segments
        * schedule.segment_steps
        / (_STEPS_PER_EDGE * edges if schedule.source.compiled and edges else 1)
    )
    # Two shards already halve the time. More only serve more cores, so they must cost far less.
    shards = min(_MOST_SHARDS, 1 if repaid < 2 else 2 * max(1, int(repaid / 32)))
    return divided(segments, shards, first=done)


def _count_shard(
    schedule: Schedule,
    memory: Window | Tabulated,
    max_rows: int,
    discount: float,
    curve: Curve,
    budget: Budget,
    segments: range,
) -> EdgeCounts:
    counts = EdgeCounts(schedule.source, memory, max_rows)
    blocks = budget.through(schedule.blocks(segments))
    return counts.add(
        blocks if segments.start else curve.along(blocks, partial(counts.table, discount))
    )


@lean_kernel
def _count(edge: Any, reward: Floats, sums: Floats) -> None:
    pairs, far = sums.flat, len(sums) > IN_CACHE // 8
    for entry in range(len(edge)):
        if far and entry + _AHEAD < len(edge):
            prefetch(sums, np.uint64(2) * edge[entry + _AHEAD])
        pair, paid = np.uint64(2) * edge[entry], reward[entry]
        pairs[pair] += 1.0
        pairs[pair + np.uint64(1)] += paid


@lean_kernel
def _add(edge: Any, more: Floats, sums: Floats) -> None:
    for entry in range(len(edge)):
        sums[edge[entry], 0] += more[entry, 0]
        sums[edge[entry], 1] += more[entry, 1]
