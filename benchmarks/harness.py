"""What the benchmarks share: figures with targets, timers, and the public models."""

import csv
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PROGRAM = str(Path(sys.executable).with_name("windowq"))
UNDISCOUNTED_AT = 0.95  # the discount for a public model that has none below 1


@dataclass(frozen=True)
class Figure:
    """One measurement, with its target if it has one."""

    name: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and not self.value >= self.at_least
        return too_low or (self.at_most is not None and not self.value <= self.at_most)

    def __str__(self) -> str:
        targets = [
            f"{sign} {bound:g}"
            for sign, bound in (("≥", self.at_least), ("≤", self.at_most))
            if bound is not None
        ]
        verdict = ", ".join(targets) + (" MISSED" if self.missed else "")
        return f"| {self.name} | {self.value:.5g} {self.unit} | {verdict} | {self.detail} |"


class UnavailableError(Exception):
    """A benchmark cannot run here. The message says why."""


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """Return the shortest of several timings, after a run that warms every cache."""
    timings = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        work()
        timings.append(time.perf_counter() - began)
    return min(timings[1:])


@contextmanager
def one_core() -> Iterator[None]:
    """Pin this thread, and any that a peer starts, to one core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def models_folder() -> Path:
    if not os.environ.get("WINDOWQ_MODELS"):
        raise UnavailableError("WINDOWQ_MODELS does not name the folder of public model files")
    return Path(os.environ["WINDOWQ_MODELS"])


def reference_rows(table: str = "expected.tsv") -> list[dict[str, str]]:
    with (models_folder() / table).open(encoding="utf-8") as lines:
        return list(csv.DictReader(lines, delimiter="\t"))
