"""Taking a sweep's runs: one for each size and seed, here or on an executor."""

from collections.abc import Callable
from concurrent.futures import Executor
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from windowq.core.budget import Budget
from windowq.core.clock import clock
from windowq.core.errors import Interrupted, LimitError, SourceError
from windowq.learning.shards import run_shards
from windowq.sources.source import Source
from windowq.tasks.check import Checked
from windowq.tasks.progress import showing_progress
from windowq.tasks.solved import Solved
from windowq.tasks.sweep_result import Trial
from windowq.tasks.task import enclosing_budget


@dataclass(frozen=True)
class Runs:
    """`learn` or `solve` with its options, and the source for each size."""

    task: Callable[..., Solved]
    sources: dict[int, Source]
    window: int | None  # the window, if sizes are cells
    seeds: range
    exact: bool
    check: Callable[..., Checked]  # for a log, which gives no true value

    def all(
        self, threads: int, executor: Executor | None, progress: bool
    ) -> tuple[list[tuple[Trial, Solved]], BaseException | None]:
        """Return each finished size with its first run, and whatever stopped the next size."""
        source, shards = next(iter(self.sources.values())), list(product(self.sources, self.seeds))
        executor = executor if source.portable else None
        # The longest exact window outweighs all the others, in time and in memory.
        at_once = min(threads, len(shards)) if source.compiled and not self.exact else 1
        work = partial(self._run, 1 if executor else threads // at_once)
        budget, finished, runs = Budget(), [], []
        try:
            with showing_progress(budget, "sweeping", progress):
                outcomes = run_shards(work, shards, budget, at_once, executor)
                for done, (run, verdict) in enumerate(outcomes):
                    budget.show((done + 1) / len(shards))
                    runs.append(run)
                    if len(runs) == len(self.seeds):
                        cells = None if self.window is None else shards[done][0]
                        finished.append((Trial.of(runs, cells, verdict), runs[0]))
                        runs = []
        except (LimitError, SourceError, KeyboardInterrupt) as error:
            budget.fail(error)
            vars(error).pop("result", None)  # half a run is not a sweep's result
            interrupted = isinstance(error, KeyboardInterrupt)
            return finished, Interrupted("interrupted") if interrupted else error
        return finished, budget.failure

    def with_curve(self, size: int, threads: int) -> Solved:
        """Take a size's first run again, so that measuring a curve is in none of the timings."""
        source, window = self.sources[size], self._window_of(size)
        return self.task(source, window=window, seed=self.seeds[0], threads=threads, curve=True)

    def _run(
        self, threads: int, budget: Budget, shard: tuple[int, int]
    ) -> tuple[Solved, str | None]:
        """Take one run, with a log's verdict. Its time leaves out compiling."""
        (size, seed), began = shard, clock()
        source, window = self.sources[size], self._window_of(size)
        context = copy_context()
        context.run(enclosing_budget.set, budget)
        run = context.run(self.task, source, window=window, seed=seed, threads=threads)
        if budget.over:  # the sweep was stopped, and half a run is no result
            raise Interrupted("interrupted")
        run = replace(run, seconds=clock() - began)
        return run, self.check(source, window=window).verdict if source.recorded else None

    def _window_of(self, size: int) -> int:
        return size if self.window is None else self.window
