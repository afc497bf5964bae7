"""`sweep`: how much memory, or how many cells, is enough."""

import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from windowq.core.budget import Budget
from windowq.core.errors import (
    Interrupted,
    LimitError,
    SourceError,
    WindowqError,
    import_extra,
    located,
)
from windowq.core.files import PathLike
from windowq.core.limits import DEFAULT_MAX_ROWS
from windowq.core.model import Model
from windowq.core.objective import Objective, own_interval
from windowq.core.simulator import Simulator
from windowq.sources.options import ReadingOptions
from windowq.sources.source import Source
from windowq.tasks import options
from windowq.tasks.check import check
from windowq.tasks.learn import learn
from windowq.tasks.load import SourceLike, open_source, resolve
from windowq.tasks.objectives import choose_objective
from windowq.tasks.outcome import BOUND_SECONDS, Ending
from windowq.tasks.parsing import MOST_SETTINGS, whole
from windowq.tasks.solve import solve
from windowq.tasks.sweep_result import Swept
from windowq.tasks.sweep_runs import Runs
from windowq.tasks.task import task
from windowq.tasks.workers import choose_executor

_WINDOWS, _SEEDS = range(6), 3


@task
def sweep(
    source: SourceLike,
    *,
    windows: str | int | Iterable[int] | None = None,
    cells: str | int | Iterable[int] | None = None,
    seeds: int | None = None,
    exact: bool = False,
    tolerance: float | None = None,
    window: int | None = None,
    no_actions: bool = False,
    explore: str | Sequence[float] | None = None,
    method: str | None = None,
    rate: str | float | None = None,
    restart: float | None = None,
    steps: float | None = None,
    seed: int = 0,
    discount: float | None = None,
    episodes: int | None = None,
    bound_seconds: float = BOUND_SECONDS,
    report: PathLike | None = None,
    max_rows: float = DEFAULT_MAX_ROWS,
    threads: int | None = None,
    processes: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    limits: dict[str, float] | None = None,
    progress: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Swept:
    """Compare windows, or `cells` in each dimension, and recommend the smallest that is enough.

    Each setting is a `learn` for each of `seeds` seeds from `seed` on, or one `solve` if `exact`.
    A log gives no true values, so there the smallest that passes `check` is recommended.

    If a limit refuses a setting, the smaller ones are returned. After Ctrl-C, or a failure of the
    source, the exception carries the finished ones as `.result`.

    >>> sweep("example:tiger", windows="0..4", exact=True, bound_seconds=0).recommended
    3
    """
    began = Ending(source, None, report, None, bound_seconds).began  # it checks the report's path
    sizes, window = _choose_sizes(windows, cells, window, reading.get("bins"))
    threads = options.choose_threads(threads)
    sampling = dict[str, Any](method=method, rate=rate, steps=steps, episodes=episodes)
    for name, value in (sampling | {"cells": cells, "seeds": seeds}).items():
        if exact and value is not None:
            raise WindowqError(f"--exact solves a model without sampling: drop --{name}")

    found, opening = resolve(source, {**reading, "seed": seed, "limits": limits})
    with ExitStack() as stack:
        if cells is None:
            sources = dict.fromkeys(sizes, stack.enter_context(open_source(found, **opening)))
        else:
            sources = {}
            for size in sizes:
                with located(f"--cells {size} stands for --bins {size}"):
                    sources[size] = stack.enter_context(open_source(found, bins=size, **opening))
        first = sources[sizes[0]]
        if first.recorded and tolerance is not None:
            raise WindowqError("a log takes no --tolerance: it gives no true values to compare")
        objective = choose_objective(first, discount)
        shared = dict[str, Any](
            no_actions=no_actions, discount=objective.discount, max_rows=max_rows, limits=limits
        )
        if first.recorded:  # one fit for each size would take far longer than the sweep
            sampling["episodes"] = 0
        run = partial(
            solve if exact else partial(learn, **sampling),
            explore=options.UNIFORM if explore is None and not first.recorded else explore,
            restart=restart,
            bound_seconds=0,
            **shared,
        )
        test = partial(check, steps=steps, seed=seed, **shared)
        runs = Runs(run, sources, window, _choose_seeds(seeds, seed, first, exact), exact, test)
        with choose_executor(executor, scheduler, processes) as workers:
            finished, failure = runs.all(threads, workers, progress)
        if failure is not None and not finished:
            raise failure
        result = Swept.of(finished, tolerance, first, runs.seeds)
        try:
            if failure is not None:
                stopped = f"at {result.axis} {sizes[len(finished)]}: {failure}"
                result = replace(result, stopped=stopped)
                if not isinstance(failure, LimitError):
                    raise failure
            optimum = _optimum(first.model or found, objective, bound_seconds, threads)
            result = replace(result, optimum=optimum)
            if report and result.recommended is not None and not exact:
                chosen = runs.with_curve(result.recommended, threads)
                result = replace(result, chosen=replace(chosen, optimum=optimum))
        except (SourceError, KeyboardInterrupt) as error:
            failure = error if isinstance(error, SourceError) else Interrupted("interrupted")
            failure.result = replace(result, seconds=time.perf_counter() - began)
            raise failure from error.__cause__
    result = replace(result, seconds=time.perf_counter() - began)
    if report:
        import_extra("windowq.report.page", "plot").write_page(result, report)
        result.saved.append(str(report))
    return result


def _optimum(
    system: Any, objective: Objective, seconds: float, threads: int
) -> tuple[float, float] | None:
    """Return bounds on the optimal value in the system's own units, where any can be had."""
    if seconds > 0 and isinstance(system, Simulator) and objective.discount == system.discount:
        return None if (known := system.optimum()) is None else (known, known)
    if seconds == 0 or not isinstance(system, Model):
        return None
    from windowq.planning.optimum import optimum  # slow to import

    found = optimum(system, objective, Budget(seconds), threads)
    return own_interval(system.sense, found.low, found.high)


def _choose_sizes(windows: Any, cells: Any, window: Any, bins: Any) -> tuple[list[int], int | None]:
    """Return the sizes to compare, and the window that they share if they are cells."""
    if cells is None:
        if window is not None:
            raise WindowqError("--window fixes the window of --cells; compare them with --windows")
        return windows or list(_WINDOWS), None
    if windows is not None:
        raise WindowqError("compare either --windows or --cells; --window N goes with --cells")
    if bins is not None:
        raise WindowqError("--cells chooses the bins: drop --bins")
    return cells, whole(window or 0, "--window", 0)


def _choose_seeds(count: int | None, first: int, source: Source, exact: bool) -> range:
    if exact and source.model is None:
        raise WindowqError("--exact needs a model; without it, sweep learns from samples")
    if source.recorded and count is not None:
        raise WindowqError("a log takes no --seeds: its steps are the same every time")
    if count is None:
        count = 1 if exact or source.recorded else _SEEDS
    if count > MOST_SETTINGS:
        raise LimitError(f"--seeds {count:,} is past the fixed limit of {MOST_SETTINGS:,}")
    return range(first, first + count)
