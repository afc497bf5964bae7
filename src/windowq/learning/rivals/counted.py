"""Tables of plain counts, on window 0 and on the memories that predict best.

Counts are noisy, and planning further ahead than the actions matter only adds up that noise. So
on a found memory the discount to plan with is cross-validated, as Jiang et al. propose in "The
dependence of effective planning horizon on model accuracy".
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from windowq.core.arrays import Ints
from windowq.core.errors import LimitError
from windowq.core.memories import Tabulated, Window
from windowq.core.steps import BEGIN
from windowq.kernels.empirical_mdp import EmpiricalMdp, TransitionCounts, sums_by
from windowq.learning.counts import EdgeCounts
from windowq.learning.job import Job
from windowq.learning.rivals.record import Record
from windowq.learning.tables import Table

LATCH = "latch"


def memoryless_table(job: Job, record: Record) -> Table | None:
    """Return the table at window 0, unless it would be too large."""
    with suppress(LimitError):
        counts = EdgeCounts(job.source, Window(0, job.keeps_actions), job.max_rows).add(
            record.blocks
        )
        table = replace(counts.table(job.discount), lanes=0)
        return replace(table, choice=_choice(job, table))
    return None


def remembering_table(job: Job, record: Record, memory: Window | Tabulated) -> Table:
    """Plan on a random half of the steps with each discount, and judge by the other half."""
    counts, rng = EdgeCounts(job.source, memory, job.max_rows), np.random.default_rng(job.seed)
    edge = np.concatenate([counts.consume(block).edge.copy() for block in record.blocks])
    reward = np.concatenate([block.reward for block in record.blocks])
    (complete, whole), drawn = counts.transitions(), rng.integers(2, size=len(edge), dtype=bool)
    size, actions = len(whole.row), len(job.source.actions)
    planned, judging = (
        whole._replace(weight=sums_by(edge, half, size), reward=sums_by(edge, half * reward, size))
        for half in (drawn.astype(float), 1 - drawn.astype(float))
    )

    def choice(steps: TransitionCounts, discount: float) -> Ints:
        return _choice(job, Table.optimal(complete, steps, actions, discount))

    def value(discount: float) -> float:
        taken = (whole.action == choice(planned, discount)[whole.row]) | (whole.action == BEGIN)
        # A rare action may lie in the planning half alone, and that is no fault of the discount.
        judged = sums_by(whole.row, judging.weight * taken)[whole.row] > 0
        steps = TransitionCounts._make(
            np.where(judged, *both) for both in zip(judging, whole, strict=True)
        )
        mdp = EmpiricalMdp.of(steps.only(taken), complete.rows, actions, job.discount)
        return float(mdp.start @ mdp.optimal_values()) if len(mdp.rows) else -np.inf

    discount = max((job.discount, 1 - (1 - job.discount) ** 0.5, 0.0), key=value)
    table = Table.optimal(complete, whole, actions, job.discount)
    name = LATCH if isinstance(memory, Tabulated) else None
    return replace(table, choice=choice(whole, discount), memory_name=name)


def _choice(job: Job, table: Table) -> Ints:
    return table.policy(job.source, job.discount, {}).choice
