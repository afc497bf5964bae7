"""Whether `solve --seconds` ends on time, with no warning and no NaN, on every public model."""

import math
import warnings
from collections.abc import Iterator
from itertools import product

import windowq as wq
from benchmarks.harness import UNDISCOUNTED_AT, Figure, models_folder, reference_rows
from windowq.core.clock import clock

SECONDS, NEAR_ONE = (1, 3, 10), 0.9999


def run() -> Iterator[Figure]:
    models = {row["file"]: wq.load(models_folder() / row["file"]) for row in reference_rows()}
    for seconds, near_one in product(SECONDS, (False, True)):
        yield from timed(models, seconds, near_one)


def timed(models: dict[str, wq.Model], seconds: float, near_one: bool) -> Iterator[Figure]:
    """The clock leaves out compiling."""
    took, inexact = {}, []
    for file, model in models.items():
        own = model.discount if model.discount < 1 else UNDISCOUNTED_AT
        with warnings.catch_warnings(action="error"):
            began = clock()
            result = wq.solve(
                model, seconds=seconds, discount=NEAR_ONE if near_one else own, threads=1
            )
            took[file] = clock() - began
        assert all(map(math.isfinite, [result.value or 0, result.gap or 0, *result.optimum])), file
        assert result.optimum[0] <= result.optimum[1], file
        if result.stderr != 0:
            inexact.append(f"{file} ({'not measured' if result.value is None else 'sampled'})")
    name, slowest = (
        f"{seconds} s at {NEAR_ONE if near_one else 'its own discount'}",
        max(took, key=took.get),
    )
    yield Figure(
        f"{name}: longest run", took[slowest], "s", at_most=1.2 * seconds + 0.5, detail=slowest
    )
    yield Figure(f"{name}: values that are not exact", len(inexact), detail=", ".join(inexact))
