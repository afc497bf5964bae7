"""How near `solve` comes to the optimum, on one core and with no tuning.

A score is (value - random) / (reference - random). The reference is SARSOP's lower bound after
10 s where that is recorded, and otherwise the lower bound of `bounds`.
"""

from collections.abc import Iterator
from statistics import median

import windowq as wq
from benchmarks.harness import Figure, models_folder, reference_rows
from windowq.tasks.solved import Solved

SECONDS, LONG_SECONDS = 10, 60
LEAST_VALUE = {"cassandra/tiger.95.POMDP": 19.37}
LONG_RUNS = {"cassandra/hallway.POMDP": 0.96, "cassandra/hallway2.POMDP": 0.46}
UNDISCOUNTED_AT = 0.95


def run() -> Iterator[Figure]:
    rows = reference_rows()
    wq.solve("example:tiger", bound_seconds=0)  # loads the kernels
    yield from against_sarsop([row for row in rows if row["sarsop_low"] and row["random_value"]])
    for file, least in LONG_RUNS.items():
        result = solved(file, seconds=LONG_SECONDS)
        yield Figure(f"{file}, {LONG_SECONDS} s", result.value, at_least=least, detail=size(result))
    for row in rows:
        if "RockSample" in row["file"]:
            yield score(row["file"], solved(row["file"], seconds=SECONDS), float(row["sarsop_low"]))
    yield from against_bounds([row["file"] for row in rows if row["discount"] == "1.0"])


def against_sarsop(rows: list[dict[str, str]]) -> Iterator[Figure]:
    scores = []
    for row in rows:
        file, result = row["file"], solved(row["file"], seconds=SECONDS)
        figure = score(file, result, float(row["sarsop_low"]))
        scores.append(figure.value)
        yield figure
        if file in LEAST_VALUE:
            yield Figure(f"{file}: value", result.value, at_least=LEAST_VALUE[file])
    yield Figure("median score", median(scores), at_least=0.995)
    share = sum(each >= 0.95 for each in scores) / len(scores)
    yield Figure("share of models that score 0.95", share, at_least=0.9)


def against_bounds(files: list[str]) -> Iterator[Figure]:
    """Files without a discount, with no other option."""
    scores = []
    for file in files:
        result = solved(file, discount=UNDISCOUNTED_AT)
        low, high = wq.bounds(models_folder() / file, discount=UNDISCOUNTED_AT, seconds=2).optimum
        figure = score(file, result, low if result.sense == "reward" else high)
        scores.append(figure.value)
        yield figure
    yield Figure(f"least score of {len(files)} undiscounted files", min(scores))


def solved(file: str, **options: float) -> Solved:
    return wq.solve(wq.load(models_folder() / file), threads=1, bound_seconds=0, **options)


def score(file: str, result: Solved, reference: float) -> Figure:
    share = (result.value - result.random_value) / (reference - result.random_value)
    detail = f"{result.value:.6g} against {reference:.6g}; {size(result)}"
    return Figure(f"{file}: score", share, detail=detail)


def size(result: Solved) -> str:
    return f"{result.rows:,} rows in {result.seconds:.1f} s"
