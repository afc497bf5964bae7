"""Default `learn` where steps are scarce, or a cue must be held for long. Medians of five seeds."""

import sys
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import windowq as wq
from benchmarks.harness import Figure, UnavailableError, models_folder

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from fleets import FLEETS
from hidden_systems import bakker_maze, heaven_and_hell

_SMALL = "tiger.95", "4x3.95", "cheese.95", "shuttle.95", "paint.95", "network"
_MAZES = {"hallway": 0.92, "tiger-grid": 1.5}
_SEEDS = range(5)


def run() -> Iterator[Figure]:
    yield from small_models()
    yield from cues()
    yield from mazes()
    yield from cards()
    yield from aims()


def small_models() -> Iterator[Figure]:
    models = {name: _public(name) for name in _SMALL}
    for name, model in (models | {name: each.model() for name, each in FLEETS.items()}).items():
        low, high = wq.bounds(model, seconds=1).optimum
        optimum = low if model.sense == "reward" else high  # which some policy is known to reach
        yield _near(name, model, 1e5, optimum, 0.01)


def cues() -> Iterator[Figure]:
    """The optimal policies walk straight, so their values have closed forms."""
    yield _near("T-maze of length 50", bakker_maze(50), 3e6, 4 * 0.98**51, 0.03)
    yield _near(
        "Heaven and hell, arms of 5", heaven_and_hell(5), 3e6, 0.99**22 / (1 - 0.99**23), 0.03
    )


def mazes() -> Iterator[Figure]:
    for name, target in _MAZES.items():
        yield _figure(name, _public(name), 1e7, "value", at_least=target)


def cards(seeds: range = _SEEDS) -> Iterator[Figure]:
    for name in "RepeatFirstEasy", "RepeatPreviousEasy":
        source = f"gym:popgym:popgym-{name}-v0"
        yield _figure(name, source, 1e6, "mean_return", seeds, at_least=0.95)


def aims() -> Iterator[Figure]:
    """These are slow, so they get one seed."""
    yield _figure("Acrobot", "gym:Acrobot-v1", 1e6, "mean_return", range(1), at_least=-100)
    if find_spec("minigrid") is None:
        raise UnavailableError("minigrid is not installed")
    memory = "gym:minigrid:MiniGrid-MemoryS7-v0"
    yield _figure(
        "MemoryS7", memory, 1e6, "mean_return", range(1), {"observation": "image"}, at_least=0.9
    )


def _public(name: str) -> wq.Model:
    return wq.load(models_folder() / f"cassandra/{name}.POMDP")


def _near(name: str, model: wq.Model, steps: float, optimum: float, share: float) -> Figure:
    name, margin = f"{name} (optimum {optimum:.5g})", share * abs(optimum)
    if model.sense == "reward":
        return _figure(name, model, steps, "value", at_least=optimum - margin)
    return _figure(name, model, steps, "value", at_most=optimum + margin)


def _figure(
    name: str,
    source: object,
    steps: float,
    score: str,
    seeds: range = _SEEDS,
    options: dict | None = None,
    **target: float,
) -> Figure:
    began = time.process_time()
    shared = {"steps": steps, "threads": 1, "bound_seconds": 0} | (options or {})
    runs = [wq.learn(source, seed=seed, **shared) for seed in seeds]
    seconds, scores = (time.process_time() - began) / len(runs), [getattr(r, score) for r in runs]
    memories = sorted({each.settings.get("memory", "tree") for each in runs})
    detail = f"{min(scores):.5g} to {max(scores):.5g}; {', '.join(memories)}; {seconds:.0f} s a run"
    return Figure(f"{name}, {steps:,.0f} steps", median(scores), detail=detail, **target)
