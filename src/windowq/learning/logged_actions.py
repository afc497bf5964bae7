"""The batch constraint: from a log, take only actions that it took after the same observation.

The log says nothing of any other action, which may not even be possible there. A window or a tree
knows its last observation, so its learner keeps to the constraint by itself. This module covers
the memories that can forget it: a user's φ, and a tree with fewer rows than observations.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from windowq.core.arrays import Bools
from windowq.core.automaton import ROOT, Automaton, unpack
from windowq.core.errors import LimitError
from windowq.core.memories import Tabulated, Window
from windowq.core.steps import ANY, START
from windowq.kernels.automata import advance_each
from windowq.learning.counts import EdgeCounts
from windowq.learning.exploration import Schedule
from windowq.learning.job import Job
from windowq.learning.tables import Table

Memory = Window | Tabulated | None


def within_logged_actions(
    job: Job, schedule: Schedule, memory: Memory, learn: Callable[[Memory], Table]
) -> Table:
    """Return `learn(memory)`, held to the actions that the log took after each observation."""
    if job.source.allowed is not None:
        return _without_forbidden(job, schedule, _within_logged(job, schedule, memory, learn))
    return _within_logged(job, schedule, memory, learn)


def _without_forbidden(job: Job, schedule: Schedule, table: Table) -> Table:
    """Solve a table's memory again, without the steps whose actions are not allowed any more."""
    source, rows = job.source, table.memory.rows
    assert source.allowed is not None
    memory, steps = EdgeCounts(source, table.memory, rows).add(schedule.blocks()).transitions()
    offered = source.allowed.in_rows(memory.automaton, rows)
    legal = (steps.action < 0) | offered[steps.row, steps.action]
    if legal.all():
        return table
    found = Table.optimal(memory, steps.only(legal), len(source.actions), job.discount, job.threads)
    return replace(table, q=found.q, visits=found.visits, choice=None)


def _within_logged(
    job: Job, schedule: Schedule, memory: Memory, learn: Callable[[Memory], Table]
) -> Table:
    if isinstance(memory, Tabulated):
        memory, allowed = _split_rows(job, memory, _logged(job, schedule))
        return replace(learn(memory), allowed=allowed)
    table = learn(memory)
    if memory is None and len(job.source.observations) + 2 > job.max_rows:
        logged = _logged(job, schedule)
        symbol = np.arange(len(logged)) + START
        row = advance_each(table.memory.automaton, 0 * symbol, 0 * symbol + ANY, symbol)
        choice = table.policy(job.source, job.discount, {}).choice
        if not logged[symbol - START, choice[row]].all():
            raise LimitError(
                f"with {job.max_rows:,} rows, some observations would share an action that the log "
                f"never took after them; raise --max-rows to {len(logged) + 1}"
            )
    return table


def _logged(job: Job, schedule: Schedule) -> Bools:
    """Return [symbol - START, action]. After a symbol that was never acted on, all are allowed."""
    source = job.source
    counts = EdgeCounts(source, Window(0), len(source.observations) + 1).add(schedule.blocks())
    memory, steps = counts.transitions()
    steps = steps.only(steps.action >= 0)
    _, _, symbol = unpack(memory.automaton.key[steps.row - 1])
    logged = np.zeros((len(source.observations) - START, len(source.actions)), bool)
    logged[symbol - START, steps.action] = True
    if source.allowed is not None:
        logged &= source.allowed.after(np.arange(START, len(source.observations)))
    return logged | ~logged.any(axis=1, keepdims=True)


def _split_rows(job: Job, phi: Tabulated, logged: Bools) -> tuple[Tabulated, Bools]:
    """Make φ also remember which actions the last observation allows. Return those of each row."""
    assert phi.row_labels is not None
    node, action, symbol, target = phi.automaton.edges
    sets, set_of = np.unique(logged, axis=0, return_inverse=True)
    # A new node is an old one with a set of actions, and so is a new row. The root stays first.
    nodes, new_target = np.unique(
        target * np.int64(len(sets)) + set_of.ravel()[symbol - START], return_inverse=True
    )
    old_node, node_set = np.divmod(np.append(ROOT, nodes), len(sets))
    rows, new_row = np.unique(
        phi.automaton.row[old_node] * np.int64(len(sets)) + node_set, return_inverse=True
    )
    old_row, row_set = np.divmod(rows, len(sets))

    first, degree = phi.automaton.first[old_node], np.diff(phi.automaton.first)[old_node]
    job.limits.check("entries", int(degree.sum()), "the memory, split by the log's actions")
    node = np.repeat(np.arange(len(old_node)), degree)
    edge = np.arange(len(node)) + np.repeat(first + degree - degree.cumsum(), degree)
    edges = node, action[edge], symbol[edge], 1 + new_target[edge]

    labels, allowed = [phi.row_labels[row] for row in old_row], sets[row_set]
    allowed[ROOT] = True
    for row in np.flatnonzero(np.bincount(old_row)[old_row] > 1):
        names = (str(job.source.actions[each]) for each in np.flatnonzero(allowed[row]).tolist())
        labels[row] = f"{labels[row]}, where the log takes {' or '.join(names)}"
    return Tabulated(Automaton.of(edges, 0 * old_node, new_row), tuple(labels)), allowed
