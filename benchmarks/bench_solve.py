"""How near `solve` comes to the best value that is known to be attainable, on one core.

That is the best of SARSOP's recorded lower bounds, of `bounds --seconds 5`, and of any graph that
these runs find. A shortfall is relative to it, since random play can be arbitrarily poor.
"""

from collections.abc import Iterator

import windowq as wq
from benchmarks.harness import UNDISCOUNTED_AT, Figure, models_folder, reference_rows

SECONDS, BOUND_SECONDS = 10, 5
TARGETS = {  # by (seconds, rows)
    (10, None): {
        "cassandra/hallway.POMDP": 1.016,
        "cassandra/hallway2.POMDP": 0.505,
        "cassandra/tiger-grid.POMDP": 2.315,
        "cassandra/mit.POMDP": 0.874,
        "cassandra/fourth.POMDP": 0.57,
        "sarsop/TagAvoid.pomdp": -6.05,
        "sarsop/RockSample_7_8.pomdpx": 21.5,
    },
    (30, None): {"sarsop/RockSample_11_11.pomdpx": 22},
    (60, 1000): {"cassandra/hallway2.POMDP": 0.515},
    (30, 40): {
        "cassandra/hallway.POMDP": 1.0,
        "cassandra/hallway2.POMDP": 0.46,
        "cassandra/tiger-grid.POMDP": 2.26,
        "cassandra/mit.POMDP": 0.868,
        "sarsop/TagAvoid.pomdp": -6.2,
        "cassandra/aloha.30.POMDP": 1220,
    },
}
WINDOWS = {  # what version 0.1.0 earns, by (file, window, seconds)
    ("cassandra/mit.POMDP", 1, 1): 0.7713,
    ("cassandra/hallway.POMDP", 0, None): 0.5838,
    ("cassandra/hallway.POMDP", 2, None): 0.8919,
    ("sarsop/RockSample_7_8.pomdpx", 1, None): 17.49,
}


def run() -> Iterator[Figure]:
    sarsop = {row["file"]: [row["sarsop_low"]] for row in reference_rows()}
    for row in reference_rows("sarsop_60s.tsv"):
        sarsop[row["file"]].append(row["low"])
    for file, recorded in sarsop.items():
        yield from default_run(file, [float(low) for low in recorded if low])
    for (seconds, rows), targets in list(TARGETS.items())[1:]:
        for file, least in targets.items():
            result = wq.solve(**problem(file), seconds=seconds, max_rows=rows)
            at_25 = max((value for size, value in result.frontier if size <= 25), default=None)
            name, detail = (
                f"{file}, {seconds} s, {rows} rows",
                f"{result.rows} rows; {at_25} with 25",
            )
            yield Figure(name, result.value, at_least=least, detail=detail)
    for (file, window, seconds), least in WINDOWS.items():
        result = wq.solve(**problem(file), window=window, seconds=seconds, bound_seconds=0)
        name, detail = f"{file}, window {window}", f"{result.seconds:.2f} s"
        yield Figure(name, result.value, at_least=least, detail=detail)


def default_run(file: str, recorded: list[float]) -> Iterator[Figure]:
    options = problem(file)
    result, sign = wq.solve(**options, seconds=SECONDS), options["source"].sign
    bound = min(sign * end for end in wq.bounds(**options, seconds=BOUND_SECONDS).optimum)
    value = sign * result.value
    best = max(bound, value, *recorded, *(sign * each for _, each in result.frontier))
    shortfall = 100 * (best - value) / max(abs(best), 1e-6)
    detail = (
        f"{result.value:.6g} with {result.rows} rows, stderr {result.stderr:.2g}; "
        f"gap {result.gap:.2g}; bound {sign * bound:.6g}; "
        f"best {sign * best:.6g}; {shortfall:.2f}% short"
    )
    least = max(bound - 0.005 * abs(bound) - 1e-9, TARGETS[SECONDS, None].get(file, -1e300))
    yield Figure(f"{file}, maximised", value, at_least=least, detail=detail)


def problem(file: str) -> dict:
    model = wq.load(models_folder() / file)
    discount = model.discount if model.discount < 1 else UNDISCOUNTED_AT
    return {"source": model, "discount": discount, "threads": 1}
