"""Simulators and Gymnasium environments: loss against cells, scores, and the cost of a step."""

import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import CellType, FunctionType

import gymnasium
import numpy as np
from numba.extending import is_jitted

import windowq as wq
from benchmarks.harness import Figure

PAPERS_METHOD = {"window": 0, "explore": "uniform", "threads": 1}
BINS = (2, 3, 4, 6, 8, 12, 16, 24, 32)
PLOT = Path(__file__).parents[1] / "docs" / "images" / "cells.svg"
REPEATS = 5


def run() -> Iterator[Figure]:
    yield from speed()
    yield from loss_against_cells()
    yield from scores()


def speed() -> Iterator[Figure]:
    """Each figure is the median over pairs of runs, so that both see the same load."""
    for name in ("FrozenLake-v1", "Taxi-v4", "CartPole-v1"):
        env = gymnasium.make(name)
        yield _ratio(f"{name}, against a bare loop", _bare_rate, env, 100_000, 0.75)
    for lanes in (16, 256, 4096):
        env = gymnasium.make_vec("CartPole-v1", lanes, "vector_entry_point")
        name = f"{lanes} native CartPole lanes, against a bare loop"
        yield _ratio(name, _bare_vector_rate, env, 4000 * min(lanes, 1000), 0.5)
    for name, options in (("regulator", {}), ("rover", {"bins": 8}), ("thermostat", {})):
        jitted = wq.load(f"example:{name}")
        for loop, rate, target in (
            ("a plain Python Q-learning loop", partial(_plain_learning_rate, **options), 30),
            ("a plain Python loop that learns nothing", _plain_rate, None),
        ):
            yield _ratio(f"jitted {name}, against {loop}", rate, jitted, 10**7, target, **options)


def loss_against_cells() -> Iterator[Figure]:
    """Theorem 4 bounds the loss by a multiple of n^(-1/d), which is 1/bins."""
    losses = {}
    for dimensions, name in enumerate(("regulator", "rover"), 1):
        system = wq.load(f"example:{name}")
        optimum, cells = system.optimum(), np.array(BINS) ** dimensions
        learned = (
            wq.learn(system, bins=bins, steps=2e7, episodes=2, **PAPERS_METHOD) for bins in BINS
        )
        loss = np.array([system.value(each.policy) - optimum for each in learned])
        losses[name] = dimensions, cells, loss
        slope = np.polyfit(np.log(cells), np.log(loss), 1)[0]
        detail = f"optimum {optimum:.5g}; losses {', '.join(f'{each:.2g}' for each in loss)}"
        yield Figure(
            f"{name}: log-log slope of loss", slope, at_most=-1 / dimensions, detail=detail
        )
    _draw(losses)


def scores() -> Iterator[Figure]:
    remembering = {"window": 3, "no_actions": True, "discount": 0.9}
    for name, episodes, options, target in (
        ("FrozenLake-v1", 5000, {}, 0.72),
        ("Taxi-v4", 1000, {}, 7.5),
        ("popgym:popgym-RepeatPreviousEasy-v0", 1000, remembering, 0.99),
    ):
        result = wq.learn(f"gym:{name}", steps=3e6, episodes=episodes, **PAPERS_METHOD | options)
        detail = f"± {result.return_stderr:.2g} over {episodes:,} episodes"
        yield Figure(f"{name}, uniform: mean return", result.mean_return, "", target, detail=detail)


def _ratio(
    name: str,
    bare: Callable[..., float],
    system: object,
    steps: int,
    target: float | None,
    **options: object,
) -> Figure:
    source, pairs = wq.load(system, seed=0, **options), []
    for _ in range(REPEATS):
        learned = wq.learn(source, steps=steps, episodes=2, **PAPERS_METHOD)
        pairs.append((learned.steps_per_second, bare(system, steps)))
    ours, theirs = np.transpose(pairs)
    detail = f"{np.median(ours):,.0f} against {np.median(theirs):,.0f} steps a second"
    return Figure(name, float(np.median(ours / theirs)), "times", target, detail=detail)


def _bare_rate(env: gymnasium.Env, steps: int) -> float:
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()
    env.reset(seed=0)
    began = time.perf_counter()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return steps / (time.perf_counter() - began)


def _bare_vector_rate(env: gymnasium.vector.VectorEnv, steps: int) -> float:
    shape = steps // env.num_envs, env.num_envs
    actions = np.random.default_rng(0).integers(env.single_action_space.n, size=shape)
    env.reset(seed=0)
    began = time.perf_counter()
    for batch in actions:
        env.step(batch)
    return actions.size / (time.perf_counter() - began)


def _plain_rate(simulator: wq.Simulator, steps: int) -> float:
    """The same functions without Numba, in a loop that learns nothing."""
    step, rng = _without_numba(simulator.step), np.random.default_rng(0)
    actions = rng.integers(len(simulator.actions), size=steps // 50).tolist()
    state, _ = simulator.reset(rng)
    began = time.perf_counter()
    for action in actions:
        state, _, _, _ = step(state, action, rng)
    return len(actions) / (time.perf_counter() - began)


def _plain_learning_rate(simulator: wq.Simulator, steps: int, bins: int = 32) -> float:
    """The same functions without Numba, in the loop that one would write by hand."""
    step, rng = _without_numba(simulator.step), np.random.default_rng(0)
    actions = rng.integers(len(simulator.actions), size=steps // 50).tolist()
    cuts = np.linspace(-1, 1, bins + 1)[1:-1].tolist()
    state, observation = simulator.reset(rng)
    row_of = {
        int: int,
        float: partial(bisect_right, cuts),
        tuple: lambda place: (bisect_right(cuts, place[0]), bisect_right(cuts, place[1])),
    }[type(observation)]
    table = defaultdict(lambda: [0.0] * len(simulator.actions))
    q, discount = table[row_of(observation)], simulator.discount
    began = time.perf_counter()
    for action in actions:
        state, observation, cost, _ = step(state, action, rng)
        following = table[row_of(observation)]
        q[action] += 0.01 * (cost + discount * min(following) - q[action])
        q = following
    return len(actions) / (time.perf_counter() - began)


def _without_numba(value: object) -> object:
    """Undo the jitting of a function and of those that it calls."""
    if not is_jitted(value):
        return value
    plain = value.py_func
    names = {
        name: plain.__globals__[name]
        for name in plain.__code__.co_names
        if name in plain.__globals__
    }
    closure = tuple(
        CellType(_without_numba(cell.cell_contents)) for cell in plain.__closure__ or ()
    )
    return FunctionType(
        plain.__code__, {k: _without_numba(v) for k, v in names.items()}, closure=closure
    )


def _draw(losses: dict[str, tuple[int, np.ndarray, np.ndarray]]) -> None:
    import matplotlib
    from matplotlib.figure import Figure as Canvas

    canvas = Canvas(figsize=(8, 3.2), layout="constrained")
    for axes, (name, (dimensions, cells, loss)) in zip(
        canvas.subplots(1, 2), losses.items(), strict=True
    ):
        axes.loglog(cells, loss, "o-", label="measured")
        rate = (cells / cells[0]) ** (-1 / dimensions)
        slope = "$1/n$" if dimensions == 1 else r"$1/\sqrt{n}$"
        axes.loglog(cells, loss[0] * rate, "--", color="grey", label=f"slope of {slope}")
        axes.set(title=f"example:{name}", xlabel="cells, $n$", ylabel="cost above the optimum")
        axes.legend(frameon=False)
    PLOT.parent.mkdir(exist_ok=True)
    with matplotlib.rc_context({"svg.hashsalt": "windowq", "svg.fonttype": "none"}):
        canvas.savefig(PLOT, metadata={"Date": None})
