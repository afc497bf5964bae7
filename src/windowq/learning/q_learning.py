"""Watkins's Q-learning on the rows of a memory: iteration (11) of Kara and Yüksel.

    Q(s, a) ← Q(s, a) + α [r + β max Q(s', ·) - Q(s, a)],    from Q = 0

Under fixed exploration it converges to the fixed point (14). Ours differs in two ways. The default
step α is rescaled by 1 - β, which is much faster than the paper's 1/n. From a log, the maximum
runs only over the actions that the log takes in s', since the others would stay at 0 for ever.
"""

from typing import Any, NamedTuple

import numpy as np

from windowq.core.allowed import Allowed
from windowq.core.arrays import Floats, Ints, grown
from windowq.core.automaton import ROOT
from windowq.core.errors import WindowqError
from windowq.core.memories import Tabulated, Window
from windowq.core.steps import BEGIN, END, Block
from windowq.kernels.edges import begins
from windowq.kernels.empirical_mdp import EmpiricalMdp
from windowq.kernels.intrinsics import IN_CACHE, prefetch
from windowq.kernels.jit import inline, lean_kernel
from windowq.learning.counts import EdgeCounts
from windowq.learning.exploration import Schedule
from windowq.learning.job import Job
from windowq.learning.tables import Table
from windowq.memory.tracking import track

_Q, _VISITS = range(2)
_MOST_UNROLLED = 8
_AHEAD = np.uint64(24)  # entries between a prefetch and its use


class Rate(NamedTuple):
    """The step size at the n-th visit is (1 + slope (n - 1)) ^ -power."""

    slope: float
    power: float

    @classmethod
    def named(cls, rate: str | float, discount: float) -> "Rate":
        """`harmonic` is the paper's 1/n, whose error shrinks only like n^-(1-β)."""
        if rate in ("rescaled", "harmonic"):
            return cls(1 - discount if rate == "rescaled" else 1.0, 1.0)
        try:
            power = float(rate)
        except ValueError:
            power = np.nan
        if not 0.5 < power <= 1:
            raise WindowqError(
                f"--rate must be rescaled, harmonic, or a power W above 0.5 and at most 1, for "
                f"which the step n^-W converges; not {rate!r}"
            )
        return cls(1.0, power)


class QLearner:
    """Q-values that start at 0, and consume blocks in order."""

    def __init__(
        self, job: Job, schedule: Schedule, memory: Window | Tabulated, rate: Rate
    ) -> None:
        actions = len(job.source.actions)
        self._pairs = np.zeros((0, 1 + actions, 2))  # column 0 counts the episodes that begin here
        if job.source.recorded:
            memory, first_q = _logged_start(job, schedule, memory)
            self._pairs = grown(self._pairs, memory.rows)
            self._pairs[:, 1:, _Q] = first_q
        self._tracker = track(memory, actions, job.source.observations, job.max_rows)
        # A tuple's length is part of its type, so the kernel is unrolled for a few actions.
        self._width = (0,) * actions if actions <= _MOST_UNROLLED else ()
        self._discount, self._rate, self._lanes = job.discount, rate, 0
        self._source, self._offered = job.source, np.zeros((0, actions), bool)

    def consume(self, block: Block) -> None:
        rows = self._tracker.rows_of(self._tracker.follow(block).node).view(np.uint32)
        self._pairs, self._lanes = grown(self._pairs, self._tracker.rows), block.lanes
        if self._source.allowed is not None:
            self._rule_out(self._source.allowed, rows, block)
        slope, power = self._rate
        # Numba compiles the branches for None away.
        ahead = _AHEAD if self._pairs.size > 2 * IN_CACHE else None
        rate = slope, None if power == 1 else power
        _update(block, rows, self._pairs, self._width, self._discount, *rate, ahead)

    def _rule_out(self, allowed: Allowed, rows: Ints, block: Block) -> None:
        """Keep out of the maximum the actions that no observation of a row has allowed."""
        self._offered = offered = grown(self._offered, self._tracker.rows)
        offered[ROOT] = True
        row, kind = allowed.pairs(rows[block.lanes :], block.symbol)
        np.logical_or.at(offered, row, allowed.sets[kind])
        (taken,) = np.nonzero(block.action != BEGIN)  # a mask may have been wider before
        offered[rows[taken], block.action[taken]] = True
        row = np.append(row, rows[: block.lanes])
        q = np.nan_to_num(self._pairs[row, 1:, _Q], neginf=0.0)
        self._pairs[row, 1:, _Q] = np.where(offered[row], q, -np.inf)

    def table(self) -> Table:
        memory, new_row = self._tracker.freeze()
        old_row = np.empty_like(new_row)
        old_row[new_row] = np.arange(len(new_row))
        pairs = grown(self._pairs, len(old_row)).take(old_row, axis=0)
        q, visits = pairs[:, :, _Q], pairs[:, :, _VISITS]
        return Table(memory, q[:, 1:], visits[:, 1:], visits[:, 0], lanes=self._lanes)


def q_learn(job: Job, schedule: Schedule, memory: Window | Tabulated, rate: Rate) -> Table:
    """Learn by (11). Each update needs the last, so this runs on one thread."""
    learner = QLearner(job, schedule, memory, rate)
    blocks = job.budget.through(schedule.with_start_ups(memory).blocks())
    for block in job.curve.along(blocks, learner.table):
        learner.consume(block)
    return learner.table()


def _logged_start(
    job: Job, schedule: Schedule, memory: Window | Tabulated
) -> tuple[Tabulated, Floats]:
    """Return a log's complete memory, and first Q-values by which the untried attracts nothing."""
    memory, steps = (
        EdgeCounts(job.source, memory, job.max_rows).add(schedule.blocks()).transitions()
    )
    logged = EmpiricalMdp.of(steps, memory.rows, len(job.source.actions), job.discount)
    q = np.repeat(logged.untried[:, np.newaxis], len(job.source.actions), axis=1)
    q[logged.rows] = np.where(logged.visits[logged.rows] > 0, 0.0, -np.inf)
    return memory, q


@inline
def updated_q(q: float, step: float, reward: float, discount: float, best_next: float) -> float:
    """Equation (11)."""
    return q + step * (reward + discount * best_next - q)


@inline
def _step_size(earlier_visits: float, slope: float, power: float | None) -> float:
    step = 1 / (1 + slope * earlier_visits)
    return step if power is None else step**power


@lean_kernel
def _update(
    block: Block,
    rows: Any,
    table: Floats,
    width: Any,
    discount: float,
    slope: float,
    power: float | None,
    ahead: Any,
) -> None:
    """Apply (11) to each entry. Flat, unsigned indices spare Numba its checks."""
    actions, two = np.uint64(len(width) or table.shape[1] - 1), np.uint64(2)
    stride, lanes, pairs = two * actions + two, np.uint64(block.lanes), table.flat
    entries = np.uint64(len(block.action))
    for entry in range(entries):
        if ahead is not None:
            coming = rows[min(entry + ahead, entries - np.uint64(1)) + lanes] * stride
            prefetch(table, coming)
            prefetch(table, coming + stride - np.uint64(1))
        row, next_row, action = rows[entry], rows[entry + lanes], np.int64(block.action[entry])
        following = next_row * stride + two
        best = pairs[following]
        for other in range(np.uint64(1), actions):
            best = pairs[following + two * other] if pairs[following + two * other] > best else best
        best = 0.0 if block.symbol[entry] == END else best
        # BEGIN is counted in the row that it leads to. The mask chooses that without a branch.
        counted_in = np.uint64(row ^ ((row ^ next_row) & begins(action)))
        pair = counted_in * stride + two * np.uint64(action - BEGIN)
        earlier_visits = pairs[pair + np.uint64(_VISITS)]
        step = _step_size(earlier_visits, slope, power)
        pairs[pair] = updated_q(pairs[pair], step, block.reward[entry], discount, best)
        pairs[pair + np.uint64(_VISITS)] = earlier_visits + 1
