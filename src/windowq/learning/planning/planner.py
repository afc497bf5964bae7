"""Planning a table: where climbs start, how they share the budget, and what is kept."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from windowq.core.arrays import Floats, Ints
from windowq.core.automaton import Automaton
from windowq.core.memories import Tabulated, Window
from windowq.core.model import Model
from windowq.core.steps import ANY, BEGIN, START
from windowq.exact.limit import limit_tally
from windowq.exact.optimum.search import Optimum, bound_optimum
from windowq.exact.value import observed_q
from windowq.learning.job import Job
from windowq.learning.planning.climbs import Climb, Growth, Guide, tolerance
from windowq.learning.planning.effort import Effort, SpentError
from windowq.learning.planning.evaluation import P, Controller, Evaluated
from windowq.learning.planning.forks import Forks
from windowq.learning.planning.frozen import settled, table_of
from windowq.learning.planning.layout import Layout
from windowq.learning.planning.pruning import trimmed
from windowq.learning.tables import Table, greedy
from windowq.learning.tree import grow, sapling

DEFAULT_WORK = 5e9  # a few seconds
_TEACHER_SHARE = 0.25
_TRIMMING_SHARE = 0.15


@dataclass(frozen=True)
class Planned:
    """A table with its exact value, in maximised units."""

    table: Table
    value: float
    optimum: Optimum | None  # the teacher's bounds
    rounds: int
    converged: bool


def plan(job: Job, model: Model, memory: Window | Tabulated | None, rounds: int | None) -> Planned:
    """Improve a policy on this memory, or on one that is grown for it.

    The run ends when it converges, or after its `rounds` or seconds, or else a default of work.
    """
    work = DEFAULT_WORK if rounds is None and job.watch.seconds is None else math.inf
    effort = Effort(job.watch, job.limits, work)
    layout = Layout.of(model, job.discount, job.limits)
    seen_q = observed_q(model, job.discount, job.threads)
    ceiling = seen_q.max(axis=1)[layout.order]

    def first(automaton: Automaton, choice: Ints) -> Evaluated:
        forks = Forks.of(layout, automaton, job.limits)
        return Controller(layout, automaton, forks, choice.astype(np.int64), effort).afresh()

    teacher = labels = None
    if memory is None:
        teacher = _teacher(job, model, timed=rounds is None)
        guide = Guide(ceiling, teacher, job.max_rows)
        climb: Climb = Growth(first(*_seedling(job, model, seen_q)), guide)
    else:
        memory, choice = _limit_policy(job, model, memory)
        climb, labels = Climb(first(memory.automaton, choice)), memory.row_labels

    best, done, effort.stoppable = climb.best, 0, True
    with suppress(SpentError):
        began = job.watch.elapsed
        for done, real in enumerate(_rounds(climb, layout, ceiling), 1):
            if real and climb.best.value > best.value:
                best = climb.best
            job.curve.offer(done, lambda: table_of(best, labels))
            job.watch.show(max(job.watch.fraction, effort.work / work, done / (rounds or math.inf)))
            effort.reserve, began = 1.5 * (job.watch.elapsed - began), job.watch.elapsed
            if done == rounds:
                break
    if climb.best.controller.layout is layout and climb.best.value > best.value:
        best = climb.best
    if memory is None:
        effort.most_work, effort.reserve = (1 + _TRIMMING_SHARE) * work, effort.reserve / 2
        best = trimmed(best, tolerance(best))
    effort.stoppable = False
    best = settled(best)
    return Planned(table_of(best, labels), best.value, teacher, done, climb.converged)


def _rounds(climb: Climb, layout: Layout, ceiling: Floats) -> Iterator[bool]:
    for reliefs in P["kicks"]:
        for chance in reliefs:
            climb.move_to(layout.relieved(ceiling, chance))
            for _ in range(P["relr"]):
                climb.round()
                yield False
        if reliefs:
            climb.move_to(layout)
        while not climb.converged:
            climb.round()
            yield True


def _teacher(job: Job, model: Model, timed: bool) -> Optimum:
    if "teacher" in P:
        return P["teacher"]
    seconds = job.watch.seconds
    if timed and seconds is not None:
        return bound_optimum(model, job.discount, seconds=_TEACHER_SHARE * seconds, threads=job.threads)
    return bound_optimum(model, job.discount, seconds=math.inf, rounds=8)


def _seedling(job: Job, model: Model, seen_q: Floats) -> tuple[Automaton, Ints]:
    """Remember the last symbol if there is room, and act as if the state would soon be visible."""
    channel = sum(model.observation)
    symbol = np.flatnonzero(channel.sum(axis=0))
    tree, opening = sapling(job.keeps_actions), greedy((model.start @ seen_q)[np.newaxis])
    if 2 * (len(symbol) + 2) > job.max_rows:
        return tree, opening
    tree, _ = grow(tree, 0 * symbol, np.full(len(symbol), ANY), symbol)
    choice = np.append(opening, greedy((channel.T @ seen_q)[symbol]))
    if model.observed_start:
        return tree, choice
    tree, origin = grow(tree, *np.array([[0], [BEGIN], [START]]))
    return tree, choice[origin]


def _limit_policy(job: Job, model: Model, memory: Window | Tabulated) -> tuple[Tabulated, Ints]:
    """Return the complete memory, and each node's action in the limit of uniform exploration."""
    actions, restart = len(model.actions), 1 - job.discount
    uniform = np.full(actions, 1 / actions)
    memory, tally = limit_tally(model, memory, uniform, restart, None, job.max_rows, job.limits)
    table = Table.optimal(memory, tally, actions, job.discount, job.threads)
    return memory, greedy(table.q)[memory.automaton.row]
