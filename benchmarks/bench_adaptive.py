"""`learn` with its defaults on public models: exact values, the median of five seeds."""

from collections.abc import Iterator
from statistics import median

import windowq as wq
from benchmarks.harness import Figure, models_folder, reference_rows

_TARGETS = {
    "tiger.95": 19.0,
    "4x3.95": 1.85,
    "cheese.95": 3.48,
    "shuttle.95": 32.8,
    "paint.95": 3.25,
    "network": 290,
    "hallway": 0.85,
    # The method's constants were chosen without these.
    "hallway2": None,
    "tiger-grid": None,
    "marking": None,
    "saci-s100-a10-z31": None,
    "query.s2": None,
    "mit": None,
}
_SHARED = {"steps": 1e8, "threads": 1, "bound_seconds": 0}


def run() -> Iterator[Figure]:
    sarsop = {row["file"]: row["sarsop_low"] for row in reference_rows()}
    for name, target in _TARGETS.items():
        file = f"cassandra/{name}.POMDP"
        model = wq.load(models_folder() / file)
        runs = [wq.learn(model, seed=seed, **_SHARED) for seed in range(5 if target else 1)]
        yield _value(name, runs, target, f"; SARSOP {sarsop[file]}")
    runs = [wq.learn("example:tiger", seed=seed, max_rows=1200, **_SHARED) for seed in range(5)]
    yield _value("tiger.95, at most 1,200 rows", runs, 19.0)
    yield from pace()


def pace() -> Iterator[Figure]:
    for name, target in _TARGETS.items():
        if target and name != "hallway":  # whose time goes on fitting
            model = wq.load(models_folder() / f"cassandra/{name}.POMDP")
            ours, uniform = (
                max(wq.learn(model, **options, **_SHARED).steps_per_second for _ in range(3))
                for options in ({}, {"window": 2, "explore": "uniform"})
            )
            detail = f"{ours / 1e6:.0f} and {uniform / 1e6:.0f} million steps/s"
            yield Figure(f"{name}: pace", ours / uniform, "× uniform", 1 / 3, detail=detail)


def _value(name: str, runs: list, target: float | None, more: str = "") -> Figure:
    values = [each.value for each in runs]
    detail = (
        f"{min(values):.4g} to {max(values):.4g}; {median(each.rows for each in runs):,} rows{more}"
    )
    return Figure(name, median(values), at_least=target, detail=detail)
