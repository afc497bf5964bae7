"""`learn` with adaptive exploration on Gymnasium tasks: 3e6 steps, the median of five seeds."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median

import windowq as wq
from benchmarks.harness import Figure

_POPGYM = "popgym:popgym-{}Easy-v0"
# The environment, its options, the figure, its target, and the episodes that measure it.
_TASKS = [
    ("CartPole-v1", {}, "mean_return", 475, 200),
    ("MountainCar-v0", {}, "mean_return", -120, 500),
    (_POPGYM.format("PositionOnlyCartPole"), {}, "mean_length", 195, 300),
    (_POPGYM.format("RepeatFirst"), {"discount": 0.9}, "mean_return", 0.95, 1000),
    ("FrozenLake-v1", {}, "mean_return", 0.72, 5000),
    ("Taxi-v4", {}, "mean_return", 7.5, 1000),
]


def run() -> Iterator[Figure]:
    with ProcessPoolExecutor() as pool:
        pending = [
            pool.map(partial(_score, name, options | {"episodes": episodes}, figure), range(5))
            for name, options, figure, _, episodes in _TASKS
        ]
        for (name, options, figure, target, _), results in zip(_TASKS, pending, strict=True):
            scores, rows = zip(*results, strict=True)
            given = " ".join(f"--{option} {value}" for option, value in options.items())
            detail = f"{min(scores):.4g} to {max(scores):.4g}; {median(rows):,} rows {given}"
            yield Figure(
                f"{name.rpartition(':')[2]}: {figure}",
                median(scores),
                at_least=target,
                detail=detail,
            )


def _score(name: str, options: dict, figure: str, seed: int) -> tuple[float, int]:
    result = wq.learn(f"gym:{name}", steps=3e6, seed=seed, **options)
    return getattr(result, figure), result.rows
