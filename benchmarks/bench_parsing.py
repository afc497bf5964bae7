"""How fast model files load, and in how much memory."""

import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.harness import Figure, best_seconds, models_folder
from windowq.formats.model_files import read_model


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        ring = Path(folder, "ring.pomdp")
        ring.write_text(ring_of(50_000))
        yield from cost_of_loading(ring, "50,000 states", most_megabytes=1000)
    models = models_folder()
    yield against_splitting(models / "cassandra/fourth.POMDP", at_most=3)
    yield against_splitting(models / "cassandra/aloha.30.POMDP")
    yield against_splitting(models / "sarsop/TagAvoid.pomdp")
    rocks = models / "sarsop/RockSample_11_11.pomdpx"
    yield from cost_of_loading(rocks, rocks.name, most_seconds=60, most_megabytes=2000)


def against_splitting(path: Path, at_most: float | None = None) -> Figure:
    """The baseline is handed the text, told which words are numbers, and uses its faster way."""
    text = path.read_text()
    numbers = [word for word in text.split() if word.lstrip("-").replace(".", "", 1).isdigit()]
    conversions = (lambda: list(map(float, numbers)), lambda: np.array(numbers, float))
    baseline = best_seconds(text.split, 9) + min(best_seconds(each, 9) for each in conversions)
    loading = best_seconds(lambda: read_model(path), 9)
    return Figure(
        f"{path.name}: loading over splitting and converting",
        loading / baseline,
        "×",
        at_most=at_most,
        detail=f"{loading * 1e3:.0f} ms against {baseline * 1e3:.0f} ms",
    )


def cost_of_loading(
    path: Path, name: str, most_megabytes: float, most_seconds: float | None = None
) -> Iterator[Figure]:
    with ProcessPoolExecutor(1, get_context("forkserver")) as fresh_process:
        seconds, megabytes, model = fresh_process.submit(load, path).result()
    yield Figure(f"{name}: time to load", seconds, "s", at_most=most_seconds, detail=model)
    yield Figure(f"{name}: peak memory of the process", megabytes, "MB", at_most=most_megabytes)


def load(path: Path) -> tuple[float, float, str]:
    began = time.perf_counter()
    model = read_model(path)
    seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, repr(model).strip("<>")


def ring_of(size: int) -> str:
    """Two successors for each state and action, and a reward that depends on the outcome."""
    lines = [f"discount: 0.95 states: {size} actions: 2 observations: 4"]
    for state in range(size):
        for action, step in enumerate((-1, 1)):
            lines.append(f"T: {action} : {state} : {state} 0.25")
            lines.append(f"T: {action} : {state} : {(state + step) % size} 0.75")
        lines.append(f"O: * : {state} : {state % 4} 1.0")
    return "\n".join([*lines, "R: * : * : 0 : 0 1.0"])
