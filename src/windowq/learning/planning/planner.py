"""Planning a table: how climbs share the budget, and what is kept."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from windowq.core.memories import Tabulated, Window
from windowq.core.model import Model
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
from windowq.learning.planning.starts import limit_policy, seedling
from windowq.learning.tables import Table

DEFAULT_WORK = 5e9  # a few seconds
_TEACHER_ROUNDS = 80  # a second or two
_TEACHER_SHARE = 0.15  # of the seconds, if that is the only budget
_TRIMMING_SHARE = 0.15  # of the work, on top of it

# How often each climb's first rounds are relieved, as a multiple of 1 - β.
_RELIEFS = (2.5, 0.0, 8.0)
_RELIEVED_ROUNDS, _RELIEVED_SHARE = 6, 0.4
_NEAR = 30  # tolerances from the teacher's upper bound, within which one climb is enough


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
    effort = Effort(job.watch, job.limits, rounds or math.inf, work)
    layout = Layout.of(model, job.discount, job.limits)
    seen_q = observed_q(model, job.discount, job.threads)
    if memory is None:
        memory, choice = seedling(job, model, seen_q)
        teacher = _teacher(job, model, timed=rounds is None)
    else:
        (memory, choice), teacher = limit_policy(job, model, memory), None
    forks = Forks.of(layout, memory.automaton, job.limits)
    start = Controller(layout, memory.automaton, forks, choice, effort).afresh()

    run = _Run(job, start, Guide(seen_q.max(axis=1)[layout.order], teacher, job.max_rows))
    converged, began, effort.stoppable = False, job.watch.elapsed, True
    with suppress(SpentError):
        for _ in run.rounds():
            effort.rounds += 1
            job.curve.offer(effort.rounds, lambda: table_of(run.best, memory.row_labels))
            job.watch.show(effort.fraction)
            effort.reserve, began = 1.5 * (job.watch.elapsed - began), job.watch.elapsed
            if effort.rounds == rounds:
                break
        else:
            converged = True
    best = run.best
    if teacher is not None:
        effort.most_work, effort.reserve = (1 + _TRIMMING_SHARE) * work, effort.reserve / 2
        best = trimmed(best, tolerance(best))
    effort.stoppable = False
    best = settled(best)
    return Planned(table_of(best, memory.row_labels), best.value, teacher, effort.rounds, converged)


class _Run:
    """Climbs from the same start, each by another route, until one is as good as can be.

    A reward at the end of a long, noisy way gives no gain to any short branch. So a climb may
    begin on a relieved model, which pays for every step toward it.
    """

    def __init__(self, job: Job, start: Evaluated, guide: Guide) -> None:
        self.discount, self.start, self.guide = job.discount, start, guide
        self.settled, self.climb = start, Climb(start)

    @property
    def best(self) -> Evaluated:
        """The best policy so far. A later climb must gain something, or else be smaller."""
        found, known = self.climb.best, self.settled
        if found.controller.layout is not known.controller.layout:
            return known
        margin = math.copysign(tolerance(known) / 4, found.nodes - known.nodes)
        return found if found.value > known.value + margin else known

    def rounds(self) -> Iterator[None]:
        layout, effort = self.start.controller.layout, self.start.controller.effort
        teacher = self.guide.teacher
        for relief in P["reliefs"]:
            self.climb = Climb(self.start) if teacher is None else Growth(self.start, self.guide)
            if relief:
                self.climb.move_to(layout.relieved(self.guide.ceiling, 1 - self.discount**relief))
                last = effort.fraction + _RELIEVED_SHARE * (1 - effort.fraction)
                while self.climb.rounds < P["relr"] and effort.fraction + 1 / effort.most_rounds < last:
                    self.climb.round()
                    yield
                self.climb.move_to(layout)
            while not self.climb.converged:
                self.climb.round()
                yield
            self.settled = self.best
            if teacher and self.best.value > teacher.high - _NEAR * tolerance(self.best):
                return


def _teacher(job: Job, model: Model, timed: bool) -> Optimum:
    """Search on the clock only if the run is timed anyway: counted work is reproducible."""
    if "teacher" in P:
        return P["teacher"]
    watch = job.watch
    on_the_clock = timed and watch.seconds is not None

    def stop() -> bool:
        watch.show(watch.fraction)
        return watch.over or watch.fraction > (_TEACHER_SHARE if on_the_clock else 0.5)

    threads, rounds = (job.threads, None) if on_the_clock else (1, _TEACHER_ROUNDS)
    return bound_optimum(
        model, job.discount, seconds=math.inf, threads=threads, rounds=rounds, stop=stop
    )
