"""Time and peak memory of every feature, through Python and the command line, at two sizes.

Each measurement is a fresh process with a warm kernel cache. Python's time is that of a second
call; the command's includes start-up.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import windowq as wq
from benchmarks.harness import PROGRAM, Figure
from benchmarks.problems import sparse_model

_USERS_FILE = """
import windowq as wq
phi = wq.Memory(lambda y: (y,), lambda node, action, y: (node[-1], y))
def step(level, action, rng):
    level = min(max(level + action - rng.random(), 0.0), 9.0)
    return level, int(level), -abs(level - 5), False
tank = wq.Simulator(lambda rng: (0.0, 0), step, 2, 10, horizon=50)
"""
_CALL = """
import json, sys, time, windowq
task, arguments, options = json.loads(sys.argv[1])
for _ in range(2):
    began = time.perf_counter()
    getattr(windowq, task)(*arguments, **options)
print(time.perf_counter() - began)
"""
_FIXED = {"explore": "uniform", "bound_seconds": 0}


def _features(size: int) -> dict[str, tuple[str, list[str], dict]]:
    model, log, policy = f"{size}.pomdp", f"{size}.parquet", f"{size}.npz"
    fast, slow = {"steps": size * 10**7}, {"steps": size * 3 * 10**4, "episodes": 10}
    cells = {"window": 0, "steps": size * 10**6, "episodes": 100, **_FIXED}
    return {
        "read a model, `info`": ("info", [model], {}),
        "counts, window 1": ("learn", [model], {"window": 1, **fast, **_FIXED}),
        "Q-learning, window 1": (
            "learn",
            [model],
            {"window": 1, "rate": "rescaled", **fast, **_FIXED},
        ),
        "counts, own φ": ("learn", [model], {"memory": "user.py:phi", **fast, **_FIXED}),
        "adaptive, learned tree": ("learn", [model], {**fast, "bound_seconds": 0}),
        "jitted simulator, grid": ("learn", ["example:rover"], cells),
        "jitted simulator, quantiles": (
            "learn",
            ["example:rover"],
            {"quantiser": "quantiles", **cells},
        ),
        "jitted simulator, nearest": (
            "learn",
            ["example:rover"],
            {"quantiser": "nearest", **cells},
        ),
        "Python simulator": ("learn", ["user.py:tank"], {"window": 1, **slow, **_FIXED}),
        "Gymnasium": ("learn", ["gym:Acrobot-v1"], {"window": 0, **slow, **_FIXED}),
        "`simulate` to Parquet": ("simulate", [model], {"steps": size * 10**6, "out": log}),
        "log, window 1, with no estimate": ("learn", [log], {"window": 1, "episodes": 0}),
        "log, with the defaults": ("learn", [log], {}),
        "`solve`, window 1, and save": ("solve", [model], {"window": 1, "out": policy, **_FIXED}),
        "`solve`, default budget": ("solve", [model], {"bound_seconds": 0}),
        "load, exact value": ("evaluate", [model, policy], {}),
        "`export`": ("export", [policy], {"out": "table.csv"}),
        "`bounds`, 1 s": ("bounds", [model], {"seconds": 1}),
        "`sweep`": ("sweep", [model], {"windows": "0..1", **fast, **_FIXED}),
        "`check`": ("check", [model], {"window": 0, "steps": size * 10**6}),
    }


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "user.py").write_text(_USERS_FILE)
        for size in (1, 10):
            wq.write_model(sparse_model(300 * size, 4, 10, seed=size), f"{folder}/{size}.pomdp")
        for name in _features(1):
            small, large = (_measure(folder, *_features(size)[name]) for size in (1, 10))
            detail = "; ".join(
                f"{call:.3g} s, {command:.2g} s, {peak:,.0f} MB"
                for call, command, peak in (small, large)
            )
            yield Figure(
                f"{name}: ten times the size", large[0] / small[0], "× the time", detail=detail
            )


def _measure(folder: str, task: str, arguments: list[str], options: dict) -> tuple[float, ...]:
    """Return the seconds through Python and through the command, and the command's peak MB."""
    call = [sys.executable, "-c", _CALL, json.dumps([task, arguments, options])]
    in_python = float(subprocess.check_output(call, cwd=folder))
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    began = time.perf_counter()
    with subprocess.Popen(
        [PROGRAM, task, *arguments, *flags], cwd=folder, stdout=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"windowq {task} failed")
    return in_python, time.perf_counter() - began, usage.ru_maxrss / 1024
