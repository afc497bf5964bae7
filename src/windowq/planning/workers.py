"""Running the planner's kernels on threads, in slices, under a budget."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise

from windowq.core.budget import Budget, BudgetSpentError
from windowq.core.clock import clock
from windowq.kernels.threads import side_by_side

SLICE_SECONDS = 0.01  # between looks at the clock
WORTH_SHARING = 0.0005  # seconds of work below which waking a thread costs more than it saves
MOST_RUNS = 16  # for each thread; items differ in cost, so with fewer a thread is left idle
CALL_OPERATIONS = 100_000  # what the Python around a job costs

Job = Callable[[int, int, int], object]  # (thread, first item, last item + 1)


class Workers:
    """Runs jobs in short slices, so that the deadline and Ctrl-C are seen in time."""

    def __init__(self, budget: Budget, threads: int) -> None:
        self.budget, self.threads = budget, threads
        self._pace: dict[str, float] = {}  # seconds for an item of each kind of job

    @contextmanager
    def under(self, budget: Budget, threads: int | None = None) -> Iterator[None]:
        """Run a block under another budget. If that is spent first, the block is abandoned."""
        usual = self.budget, self.threads
        self.budget, self.threads = budget, threads or self.threads
        try:
            with suppress(BudgetSpentError):
                yield
        finally:
            self.budget, self.threads = usual

    def run(self, kind: str, job: Job, items: int, cost: float, unbroken: bool = False) -> bool:
        """Do items of `cost` operations. Threads take runs of them in turn, or one `unbroken` each.

        Return False if the budget ran out, perhaps with items left undone.
        """
        budget, each = self.budget, math.ceil(cost) + 1
        if budget.total_work is not None:
            items = min(items, math.ceil(max(budget.total_work - budget.work, 0) / each))
        worth = int(items * self._pace.get(kind, each * 1e-9) / WORTH_SHARING)
        threads = self.threads if worth else 1
        count = threads if threads == 1 or unbroken else threads * min(worth, MOST_RUNS)
        runs = iter(list(pairwise(items * run // count for run in range(count + 1))))

        def work(thread: int) -> None:
            for first, last in runs:
                while first < last and not budget.over:
                    first = self._slice(kind, job, thread, first, last)

        side_by_side(work, range(threads))
        budget.add_work(CALL_OPERATIONS + items * each)
        return not budget.over

    def _slice(self, kind: str, job: Job, thread: int, first: int, last: int) -> int:
        began, pace = clock(), self._pace.get(kind, SLICE_SECONDS)
        size = min(last - first, math.ceil(SLICE_SECONDS / pace))
        job(thread, first, first + size)
        # Items differ in cost, so a run of cheap ones lengthens the slices only gradually.
        self._pace[kind] = max((clock() - began) / size, pace / 4, 1e-9)
        return first + size
