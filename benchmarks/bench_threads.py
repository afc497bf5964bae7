"""How much sooner two threads finish the same counted work than one."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial

import windowq as wq
from benchmarks.harness import Figure, models_folder
from benchmarks.problems import sparse_model
from windowq.core.budget import Budget
from windowq.planning.point_based.search import bound_optimum


def run() -> Iterator[Figure]:
    files = "cassandra/hallway2.POMDP", "sarsop/TagAvoid.pomdp", "sarsop/RockSample_7_8.pomdpx"
    models = {file: wq.load(models_folder() / file) for file in files}
    models["1,000 random states"] = sparse_model(1000, 4, 10)
    for name, model in models.items():
        yield compared(f"`solve`, {name}", partial(solved, model))
        yield compared(f"`bounds`, {name}", partial(bounded, model))
    with tempfile.TemporaryDirectory() as folder:
        sources = {"Hallway2": models[files[0]], "20 random states": sparse_model(20, 3, 6)}
        for name, model in sources.items():
            for steps in 10**5, 10**6:
                wq.simulate(model, steps=steps, out=f"{folder}/log.parquet")
                yield compared(f"`fit`, {name}, {steps:,} rows", partial(fitted, folder))


def solved(model: wq.Model, threads: int) -> float:
    """The last second of bounds is timed and not counted, so it is left out."""
    return wq.solve(model, threads=threads, bound_seconds=0).value


def bounded(model: wq.Model, threads: int) -> float:
    found = bound_optimum(model, model.discount, Budget(total_work=5e9), threads)
    return found.high - found.low


def fitted(folder: str, threads: int) -> float:
    return wq.fit(f"{folder}/log.parquet", threads=threads).log_likelihood


def compared(name: str, work: Callable[[int], float]) -> Figure:
    """The first run also loads the kernels, so two threads have a second turn."""
    seconds, results = {}, {}
    for threads in 2, 1, 2:
        began = time.perf_counter()
        results[threads] = work(threads)
        seconds[threads] = time.perf_counter() - began
    detail = "; ".join(f"{results[each]:.6g} in {seconds[each]:.2f} s" for each in (1, 2))
    return Figure(name, seconds[1] / seconds[2], "×", at_least=1.6, detail=detail)
