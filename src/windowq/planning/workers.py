"""Running the planner's kernels on threads, in slices, under a budget."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from windowq.core.budget import Budget, BudgetSpentError
from windowq.core.clock import clock
from windowq.kernels.threads import divided, side_by_side

SLICE_SECONDS = 0.01  # between looks at the clock
WORTH_SHARING = 0.0005  # seconds of work below which waking a thread costs more than it saves
MOST_RUNS = 16  # for each thread; items differ in cost, so with fewer a thread is left idle
LANE_OPERATIONS = 100_000  # the least work that is worth a lane of its own
COUNTED_LANES, MOST_LANES = 2, 4  # few, since each works on a copy and misses what the others find
CALL_OPERATIONS = 100_000  # what the Python around a job costs

Job = Callable[[int, int, int], object]  # (thread, first item, last item + 1)


class Workers:
    """Runs jobs in short slices, so that the deadline and Ctrl-C are seen in time."""

    def __init__(self, budget: Budget, threads: int) -> None:
        self.budget, self.threads = budget, threads
        # Under counted work the lanes do not depend on the threads, and so no result does.
        self.most_lanes = min(threads, MOST_LANES) if budget.total_work is None else COUNTED_LANES
        self._pace: dict[str, float] = {}  # seconds for an item of each kind of job

    @contextmanager
    def under(self, budget: Budget) -> Iterator[None]:
        """Run a block under another budget. If that is spent first, the block is abandoned."""
        usual, self.budget = self.budget, budget
        try:
            with suppress(BudgetSpentError):
                yield
        finally:
            self.budget = usual

    def run(self, kind: str, job: Job, items: int, cost: float) -> bool:
        """Do independent items of `cost` operations. Return False if the budget ran out."""
        worth = int(items * self._pace.get(kind, cost * 1e-9) / WORTH_SHARING)
        runs = self.threads * min(worth, MOST_RUNS) if worth and self.threads > 1 else 1
        return self.run_lanes(kind, [(job, run) for run in divided(items, runs)], cost)

    def lanes(self, items: int, cost: float, setup: float) -> list[range]:
        """Divide items that build on each other. Each lane costs `setup`, and works on a copy."""
        return divided(items, min(self.most_lanes, int(items * cost / (LANE_OPERATIONS + setup))))

    def run_lanes(self, kind: str, lanes: Sequence[tuple[Job, range]], cost: float) -> bool:
        """Do each lane's items in order, on any one thread. Return False if the budget ran out."""
        budget, work = self.budget, sum(len(items) for _, items in lanes) * (math.ceil(cost) + 1)
        left = math.inf if budget.total_work is None else max(budget.total_work - budget.work, 0)
        share, waiting = left / work if left < work else 1, iter(lanes)

        def serve(thread: int) -> None:
            for job, items in waiting:
                first, last = items.start, items.start + math.ceil(share * len(items))
                while first < last and not budget.over:
                    first = self._slice(kind, job, thread, first, last)

        side_by_side(serve, range(min(self.threads, len(lanes))))
        budget.add_work(CALL_OPERATIONS + min(work, left))
        return not budget.over

    def _slice(self, kind: str, job: Job, thread: int, first: int, last: int) -> int:
        began, pace = clock(), self._pace.get(kind, SLICE_SECONDS)
        size = min(last - first, math.ceil(SLICE_SECONDS / pace))
        job(thread, first, first + size)
        # Items differ in cost, so a run of cheap ones lengthens the slices only gradually.
        self._pace[kind] = max((clock() - began) / size, pace / 4, 1e-9)
        return first + size
