"""Learning from logs: how fast, and in how much memory."""

import resource
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import duckdb

import windowq as wq
from benchmarks.harness import Figure, best_seconds

TIGER, DISCOUNT = "example:tiger", 0.95
ROWS = 20_000_000


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        yield from speed(Path(folder))


def speed(folder: Path) -> Iterator[Figure]:
    """DuckDB reads numbers several times faster than words, so both kinds of label are timed."""
    words, numbers, tenth = (folder / f"{name}.parquet" for name in ("words", "numbers", "tenth"))
    wq.simulate(TIGER, steps=ROWS, out=words)
    wq.simulate(TIGER, steps=ROWS // 10, out=tenth)
    with duckdb.connect() as database:
        database.read_parquet(str(words)).select(
            "* REPLACE ((observation = 'tiger-left')::BIGINT AS observation, "
            "(next_observation = 'tiger-left')::BIGINT AS next_observation, "
            "length(action) AS action)"
        ).write_parquet(str(numbers))
        database.read_parquet(str(words), file_row_number=True).select(
            "TIMESTAMP '2020-01-01' + to_seconds(file_row_number) AS timestamp, episode, "
            "observation, action, reward, hash(file_row_number) % 7 AS site"
        ).write_csv(str(folder / "text.csv"))
    seconds, megabytes = in_fresh_process(learn, folder / "text.csv", 3)
    name = f"{ROWS:,} rows of CSV with unused columns: peak memory"
    yield Figure(name, megabytes, "MB", at_most=1000, detail=f"{seconds:.1f} s")
    for log in (words, numbers):
        reading = in_fresh_process(read, log)
        for window in (3, "auto"):
            name = f"{ROWS:,} rows of {log.stem}, window {window}"
            seconds, megabytes = in_fresh_process(learn, log, window)
            detail = f"{seconds:.2f} s against {reading:.2f} s"
            most = None if window == "auto" else 3  # the default also fits and judges
            yield Figure(f"{name}: over reading", seconds / reading, "×", None, most, detail)
            yield Figure(f"{name}: peak memory", megabytes, "MB", at_most=1000)
            if log == words:
                fewer, _ = in_fresh_process(learn, tenth, window)
                yield Figure(f"{name}: over a tenth of them", seconds / fewer, "×", at_most=12)


def in_fresh_process(work, *arguments):
    with ProcessPoolExecutor(1, get_context("forkserver")) as process:
        return process.submit(work, *arguments).result()


def read(log: Path) -> float:
    return best_seconds(lambda: duckdb.read_parquet(str(log)).fetchnumpy(), 1)


def learn(log: Path, window: int | str) -> tuple[float, float]:
    seconds = best_seconds(lambda: wq.learn(log, window=window, discount=DISCOUNT, episodes=0), 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6
