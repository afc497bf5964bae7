"""Q-learning on the rows of a memory: iteration (11) of Kara and Yüksel."""

from typing import Any, NamedTuple

import numpy as np

from windowq.core.arrays import Floats, grown
from windowq.core.errors import WindowqError
from windowq.core.memories import Tabulated, Window
from windowq.core.steps import BEGIN, END, Block
from windowq.kernels.jit import lean_kernel
from windowq.learning.exploration import Plan
from windowq.learning.job import Job
from windowq.learning.tables import Table
from windowq.learning.tracking import track

_Q, _VISITS = range(2)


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

    def __init__(self, job: Job, memory: Window | Tabulated, rate: Rate) -> None:
        actions = len(job.source.actions)
        self._tracker = track(memory, actions, job.source.observations, job.max_rows)
        self._discount, self._rate = job.discount, rate
        self._cells, self._start = np.zeros((0, actions, 2)), np.zeros(0)

    def consume(self, block: Block) -> None:
        rows = self._tracker.rows_of(self._tracker.follow(block).node).view(np.uint32)
        self._cells = grown(self._cells, self._tracker.rows)
        self._start = grown(self._start, self._tracker.rows)
        _update(block, rows, self._discount, self._rate, self._cells, self._start)

    def table(self) -> Table:
        memory, new_row = self._tracker.freeze()
        old_row = np.empty_like(new_row)
        old_row[new_row] = np.arange(len(new_row))
        cells, start = (grown(part, len(old_row))[old_row] for part in (self._cells, self._start))
        return Table(memory, cells[:, :, _Q], cells[:, :, _VISITS], start)


def q_learn(job: Job, plan: Plan, memory: Window | Tabulated, rate: Rate) -> Table:
    """Learn by (11). Each update needs the last, so this runs on one thread."""
    learner = QLearner(job, memory, rate)
    for block in job.watch.through(plan.blocks()):
        learner.consume(block)
        job.curve.offer(job.watch.steps, learner.table)
    return learner.table()


@lean_kernel
def _update(
    block: Block, rows: Any, discount: float, rate: Rate, cells: Floats, start: Floats
) -> None:
    lanes = np.uint64(block.lanes)
    for entry in range(np.uint64(len(block.action))):
        row, next_row = rows[entry], rows[entry + lanes]
        if block.action[entry] == BEGIN:
            start[next_row] += 1
            continue
        action = np.uint32(block.action[entry])
        best = cells[next_row, 0, _Q]
        for other in range(np.uint64(1), np.uint64(cells.shape[1])):
            best = cells[next_row, other, _Q] if cells[next_row, other, _Q] > best else best
        target = block.reward[entry] + (0.0 if block.symbol[entry] == END else discount) * best
        q, earlier_visits = cells[row, action, _Q], cells[row, action, _VISITS]
        step = 1 / (1 + rate.slope * earlier_visits)
        if rate.power != 1:
            step **= rate.power
        cells[row, action, _Q] = (1 - step) * q + step * target  # (11)
        cells[row, action, _VISITS] = earlier_visits + 1
