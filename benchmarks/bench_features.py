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
from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb
import numpy as np

import windowq as wq
from benchmarks.harness import PROGRAM, Figure, best_seconds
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
    model, log, text, policy = (f"{size}.{kind}" for kind in ("pomdp", "parquet", "csv", "npz"))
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
        "`solve --horizon`, 1 s": ("solve", [model], {"horizon": 10 * size, "seconds": 1}),
        "`solve --report`": ("solve", [model], {"window": 1, "report": "page.html", **_FIXED}),
        "`simulate` to CSV": ("simulate", [model], {"steps": size * 10**5, "out": text}),
        "`info` on a CSV log": ("info", [text], {}),
        "`fit`": ("fit", [text], {}),
        "`evaluate` on a log": ("evaluate", [text, policy], {}),
        "`act`, by a policy": ("act", [policy, text], {"out": "today.csv"}),
        "`act`, by a model, 1 s": ("act", [model, text], {"out": "today.csv", "seconds": 1}),
        "`export` to C": ("export", [policy], {"out": "table.c"}),
    }


def _functions(size: int, folder: str) -> dict[str, Callable[[], object]]:
    """Return the public functions that are not commands."""
    rng, steps = np.random.default_rng(0), size * 10**5
    model, few_states = wq.load(f"{folder}/{size}.pomdp"), sparse_model(20 * size, 2, 4)
    run = wq.solve(model, window=1, **_FIXED)
    graph = wq.solve(model, max_rows=4 * size, rounds=5, bound_seconds=0)
    symbols = rng.choice(list(model.observations), steps).tolist()
    history = wq.simulate(model, steps=steps // 10, restart=0, out=f"{folder}/one.csv")
    seen, done = _history(history.out)

    def controlled() -> None:
        controller = run.policy.controller()
        controller.reset()
        for symbol in symbols:
            controller.step(symbol)

    def learned() -> None:
        learner = wq.Learner(4, window=1)
        learner.reset(symbols[0])
        for symbol in symbols:
            learner.step(symbol, reward=1.0)
        learner.policy()

    def stepped() -> None:
        environment = wq.ModelEnv(model)
        environment.reset(seed=0)
        for _ in range(steps // 10):
            environment.step(0)

    return {
        "load": lambda: wq.load(f"{folder}/{size}.pomdp"),
        "write_model": lambda: wq.write_model(model, f"{folder}/copy.pomdp"),
        "load_policy": lambda: wq.load_policy(f"{folder}/{size}.npz"),
        "rule": lambda: wq.rule(model, lambda _: model.actions[0]),
        "Controller.step": controlled,
        "Policy.predict": lambda: run.policy.predict(symbols),
        "Learner.step": learned,
        "ModelEnv.step": stepped,
        "bayes_filter": lambda: wq.bayes_filter(model, seen, done),
        "invariant_law": lambda: wq.invariant_law(model),
        "alpha": lambda: wq.alpha(model),
        "filter_loss": lambda: wq.filter_loss(few_states, 2),
        "check_aggregation": lambda: wq.check_aggregation(model, lambda state: hash(state) % 10),
        "plot_graph": lambda: wq.plot_graph(graph.policy),
        "write_page": lambda: wq.write_page(graph, f"{folder}/graph.html"),
    }


def _history(log: str) -> tuple[list, list]:
    columns = duckdb.read_csv(log).filter("episode = 0").fetchnumpy()
    return columns["next_observation"].tolist(), columns["action"].tolist()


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
        calls = [_functions(size, folder) for size in (1, 10)]
        for name in calls[0]:
            small, large = (best_seconds(each[name], 1) for each in calls)
            detail = f"{small:.2g} s; {large:.2g} s"
            yield Figure(
                f"`{name}`: ten times the size", large / small, "× the time", detail=detail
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
