"""The time and the threads that a search may use."""

import math
from collections.abc import Callable
from itertools import pairwise

from windowq.kernels.jit import clock
from windowq.kernels.threads import side_by_side

SLICE_SECONDS = 0.01  # between looks at the clock
WORTH_SHARING = 0.001  # seconds of work below which waking a thread costs more than it saves
PIECES_PER_THREAD = 2

Job = Callable[[int, int, int], object]  # (thread, first item, last item + 1)


class Budget:
    """Runs jobs in short slices, so that the deadline and Ctrl-C are seen in time."""

    def __init__(self, seconds: float, threads: int) -> None:
        self.deadline = clock() + seconds
        self.threads = threads
        self._pace: dict[str, float] = {}  # seconds for an item, by the job's name

    @property
    def spent(self) -> bool:
        """Whether the time is up."""
        return clock() >= self.deadline

    def run(self, job: Job, items: int) -> bool:
        """Do the items, in order if there is one thread. Return whether time was left over."""
        short = items * self._pace.get(job.__name__, 0.0) < WORTH_SHARING
        threads = 1 if short else self.threads
        parts = 1 if threads == 1 else PIECES_PER_THREAD * threads
        pieces = iter(list(pairwise(items * part // parts for part in range(parts + 1))))

        def work(thread: int) -> None:
            for first, last in pieces:
                self._in_slices(job, thread, first, last)

        try:
            side_by_side(work, range(threads))
        except BaseException:
            self.deadline = -math.inf  # stops the other threads
            raise
        return not self.spent

    def _in_slices(self, job: Job, thread: int, first: int, last: int) -> None:
        while first < last and (began := clock()) < self.deadline:
            pace = self._pace.get(job.__name__, SLICE_SECONDS)
            size = min(last - first, math.ceil(SLICE_SECONDS / pace))
            job(thread, first, first + size)
            # Items differ in cost, so a run of cheap ones lengthens the slices only gradually.
            self._pace[job.__name__] = max((clock() - began) / size, pace / 4)
            first += size
