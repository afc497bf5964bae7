"""Spreading a kernel over cores. Kernels release the GIL, so threads are enough."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def all_cores() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def divided(items: int, parts: int, first: int = 0) -> list[range]:
    """Divide the items from `first` on evenly, into at least one part."""
    parts = max(min(parts, items), 1)
    ends = (first + items * part // parts for part in range(parts + 1))
    return [range(*pair) for pair in pairwise(ends)]


def side_by_side(work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """Return `work` of each item, with one thread for each. The first runs on this thread."""
    others = [_pool(os.getpid()).submit(work, item) for item in items[1:]]
    return [work(items[0]), *(other.result() for other in others)]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process: threads do not survive a fork."""
    return ThreadPoolExecutor(all_cores(), "windowq")
