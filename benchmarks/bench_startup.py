"""What a user waits for before any work: the help, a warm command, a cold one, a controller."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from pathlib import Path

import windowq as wq
from benchmarks.harness import PROGRAM, Figure, best_seconds

_FLOOR = """
import numba, numpy, scipy.sparse
@numba.njit(cache=True)
def total(numbers):
    return numbers.sum()
total(numpy.ones(3))
"""
_LEARN = "learn example:tiger --window 2 --explore uniform --steps 1e6 --bound-seconds 0"


class _OneLookup:
    def __init__(self) -> None:
        self.table = {"tiger-left": "listen"}

    def step(self, observation: str) -> str:
        return self.table[observation]


def run() -> Iterator[Figure]:
    def seconds(*command: str) -> float:
        return best_seconds(lambda: subprocess.run(command, check=True, capture_output=True), 5)

    yield Figure("windowq --help", seconds(PROGRAM, "--help"), "s", at_most=0.3)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "floor.py").write_text(_FLOOR)
        floor, warm = (
            seconds(sys.executable, f"{folder}/floor.py"),
            seconds(PROGRAM, *_LEARN.split()),
        )
        detail = f"{warm:.2f} s; SciPy and one cached kernel {floor:.2f} s"
        yield Figure("a warm learn", warm / floor, "×", at_most=1.5, detail=detail)
        wq.simulate("example:tiger", steps=1e5, out=f"{folder}/log.csv")
        for name, words in (
            ("that", _LEARN),
            ("default learn", "learn example:tiger"),
            ("default solve", "solve example:tiger"),
            ("default learn from a log", f"learn {folder}/log.csv --discount 0.95"),
        ):
            with tempfile.TemporaryDirectory() as cache:
                began = time.perf_counter()
                environment = os.environ | {"WINDOWQ_CACHE": cache}
                subprocess.run(
                    [PROGRAM, *words.split()], env=environment, check=True, capture_output=True
                )
                yield Figure(f"{name}, the first time", time.perf_counter() - began, "s")

    controller = wq.solve(
        "example:tiger", window=3, explore="uniform", bound_seconds=0
    ).policy.controller()
    controller.reset()
    ours, lookup = (
        min(timeit.repeat("it.step('tiger-left')", globals={"it": it}, number=10**6))
        for it in (controller, _OneLookup())
    )
    yield Figure(
        "controller.step", ours / lookup, "× a lookup", at_most=5, detail=f"{1000 * ours:.0f} ns"
    )
