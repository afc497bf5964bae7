"""Running a round's shards here, on threads, or on any executor. Results come in index order."""

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any, TypeVar

import cloudpickle

from windowq.core.errors import Interrupted
from windowq.learning.watch import Watch

Shard = TypeVar("Shard")
Outcome = TypeVar("Outcome")

_POLL_SECONDS = 0.1


def run_shards(
    work: Callable[[Watch, Shard], Outcome],
    shards: Sequence[Shard],
    watch: Watch,
    threads: int = 1,
    executor: Executor | None = None,
) -> Iterator[Outcome]:
    """Yield `work(watch, shard)` for each shard. `work` must be pure, and heed the watch."""
    if executor is not None:
        yield from _elsewhere(work, shards, watch, executor)
    elif threads == 1 or len(shards) == 1:
        yield from map(partial(work, watch), shards)
    else:
        with ThreadPoolExecutor(threads) as pool:
            try:
                yield from pool.map(partial(work, watch), shards)
            except (Exception, KeyboardInterrupt) as error:
                watch.fail(error)  # or leaving the pool would wait for the other shards
                raise


def _elsewhere(
    work: Callable[[Watch, Shard], Outcome],
    shards: Sequence[Shard],
    watch: Watch,
    executor: Executor,
) -> Iterator[Outcome]:
    parcel = cloudpickle.dumps(work)  # it may hold a user's lambdas and local classes
    deadline = None if watch.seconds is None else time.time() + watch.seconds - watch.elapsed
    futures = [executor.submit(_unpack_and_run, parcel, shard, deadline) for shard in shards]
    try:
        for future in futures:
            if not _finishes(future, watch):
                return
            outcome, steps, failure = future.result()
            watch.add_steps(steps)
            watch.failure = watch.failure or failure
            yield outcome
    finally:
        for future in futures:
            future.cancel()


def _finishes(future: Future[Any], watch: Watch) -> bool:
    while not wait([future], _POLL_SECONDS).done:
        if isinstance(watch.failure, Interrupted):
            return False
    return True


def _unpack_and_run(parcel: bytes, shard: Any, deadline: float | None) -> tuple[Any, int, Any]:
    watch = Watch(None if deadline is None else deadline - time.time())
    return pickle.loads(parcel)(watch, shard), watch.steps, watch.failure
