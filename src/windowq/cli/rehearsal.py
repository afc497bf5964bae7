"""Compiling on an idle core, during a command's first run.

Numba compiles one kernel at a time, when it is first called. So a second process runs the command's
later stages on Tiger, and the command finds their kernels in the cache when it gets there.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

import windowq

if TYPE_CHECKING:
    from windowq.planning.point_based.search import BoundSearch

_TIGER = "example:tiger"


@contextmanager
def rehearsed(command: str, threads: str | None) -> Iterator[None]:
    """Rehearse a command from its first compilation, if it has one, to the end of the block."""
    with ExitStack() as stack:

        def begin() -> None:
            with suppress(OSError):  # the command compiles whatever it does not find
                words, nothing = [sys.executable, "-P", "-m", __name__, command], subprocess.DEVNULL
                process = subprocess.Popen(words, stdin=nothing, stdout=nothing, stderr=nothing)
                stack.enter_context(process)
                stack.callback(process.kill)

        if command in STAGES and threads != "1":
            from windowq.kernels import jit  # slow to import
            from windowq.kernels import threads as cores

            if cores.all_cores() > 1:
                jit.before_compiling.append(begin)
                stack.callback(jit.before_compiling.remove, begin)
        yield


def _search() -> "BoundSearch":
    from windowq.core.budget import Budget
    from windowq.planning.point_based.search import BoundSearch
    from windowq.planning.problem import Problem

    return BoundSearch(Problem(windowq.load(_TIGER), 0.95, Budget()))


def _upper_bound() -> None:
    search = _search()
    search.upper.extend(search.lower.vectors, 1.0)


def _sampling() -> None:
    search = _search()
    search.lower.explore(search.lower.vectors, search.upper.upper_q, 1.0, 1)


def _lower_bound() -> None:
    search = _search()
    search.lower.extend(search.upper.upper_q, search.upper.recent, 1.0)
    search.lower.iterate(search.upper.upper_q, 1.0)


def _evaluation() -> None:
    windowq.evaluate(_TIGER, windowq.rule(_TIGER, lambda seen: "listen"))


def _finite_mdp() -> None:
    windowq.solve(_TIGER, window=1, explore="uniform", bound_seconds=0)


def _everything_else() -> None:
    windowq.solve(_TIGER)


STAGES: dict[str, tuple[Callable[[], None], ...]] = {
    "solve": (_sampling, _evaluation, _lower_bound, _upper_bound),
    "bounds": (_lower_bound,),
    "learn": (_finite_mdp, _lower_bound, _upper_bound, _everything_else),
}

if __name__ == "__main__":
    if sys.platform != "win32":
        os.nice(19)  # if no core is idle after all, the command comes first
    for stage in STAGES[sys.argv[1]]:
        stage()
