"""The gap between the bounds on the optimum, against SARSOP's after 10 s on one core."""

import time
from collections.abc import Iterator
from statistics import geometric_mean

from benchmarks.harness import Figure, models_folder, reference_rows
from windowq.core.budget import Budget
from windowq.core.model import Model
from windowq.core.objective import own_interval
from windowq.examples import tiger
from windowq.formats.model_files import read_model
from windowq.planning.point_based.search import bound_optimum

SECONDS = 10
PRECISION = 0.001


def run() -> Iterator[Figure]:
    rows = [row for row in reference_rows() if row["sarsop_low"]]
    bound_optimum(tiger.make(), 0.95, Budget(SECONDS))  # compiles
    ratios, closings, closed_gaps, overruns, apart = [], [], [], [], 0
    for row in rows:
        model = read_model(models_folder() / row["file"])
        their_low, their_high = float(row["sarsop_low"]), float(row["sarsop_high"])
        digit = 5e-6 * max(abs(their_low), abs(their_high))  # they are printed to six digits
        low, high, seconds = timed(model, SECONDS)
        apart += low > their_high + digit or high < their_low - digit
        overruns.append(seconds - SECONDS)
        if their_high - their_low <= PRECISION + 2 * digit:
            closings.append(seconds)
            closed_gaps.append(high - low)
        else:
            ratios.append((high - low) / (their_high - their_low))
            detail = f"{low:.6g} to {high:.6g}, against {their_low:g} to {their_high:g}"
            yield Figure(f"{row['file']}: gap over SARSOP's", ratios[-1], detail=detail)
    yield Figure("Intervals apart from SARSOP's", apart, at_most=0, detail=f"of {len(rows)}")
    closed = f"of the {len(closings)} models that SARSOP closed"
    yield Figure("Widest gap", max(closed_gaps), at_most=PRECISION, detail=closed)
    yield Figure("Longest time to close", max(closings), "s", at_most=SECONDS, detail=closed)
    others = f"of the other {len(ratios)}"
    no_wider = 100 * sum(ratio <= 1 for ratio in ratios) / len(ratios)
    yield Figure("Gap no wider than SARSOP's", no_wider, "%", at_least=80, detail=others)
    yield Figure("Geometric mean ratio", geometric_mean(ratios), at_most=0.8, detail=others)
    yield Figure("Longest overrun of the budget", max(overruns), "s")


def timed(model: Model, seconds: float) -> tuple[float, float, float]:
    began = time.perf_counter()
    found = bound_optimum(model, model.discount, Budget(seconds), threads=1)
    low, high = own_interval(model.sense, found.low, found.high)
    return low, high, time.perf_counter() - began
