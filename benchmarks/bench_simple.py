"""Default `learn` beside two simple methods: an ε-greedy Q-learning loop, and uniform counts.

All three policies play the same episodes here, and their undiscounted returns are compared. The
default is clearly worse if its median is over two standard errors below the better other one's.
"""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from statistics import fmean, median, stdev
from typing import Any

import gymnasium

import windowq as wq
from benchmarks.harness import Figure, models_folder

_EPISODES = {
    "Taxi-v4": 100,
    "FrozenLake-v1": 300,
    "CliffWalking-v1": 2,
    "Blackjack-v1": 3_000,
    "CartPole-v1": 20,
    "4x3.95": 50,
}
_SEEDS = {10_000: range(5), 100_000: range(5), 1_000_000: range(1)}
_RATE = _EPSILON = 0.1
_LONGEST = 200  # steps, for an environment with no limit of its own

Actor = Callable[[Any, bool], Any]  # from an observation, and whether it is an episode's first


def run() -> Iterator[Figure]:
    for steps, seeds in _SEEDS.items():
        for name in _EPISODES:
            yield compared(name, steps, seeds)


def compared(name: str, steps: int, seeds: range) -> Figure:
    scores = zip(*(_scores(name, steps, seed) for seed in seeds), strict=True)
    ours, loop, uniform = (tuple(map(median, zip(*each, strict=True))) for each in scores)
    best, error = max(loop, uniform)
    least = best - 2 * math.hypot(error, ours[1])
    detail = f"Q-learning {loop[0]:.4g}; uniform {uniform[0]:.4g}; seeds: {len(seeds)}"
    return Figure(f"{name}, {steps:,} steps", ours[0], at_least=least, detail=detail)


def _scores(name: str, steps: int, seed: int) -> list[tuple[float, float]]:
    if name in gymnasium.registry:
        source, env = f"gym:{name}", gymnasium.make(name)
    else:
        source = wq.load(models_folder() / f"cassandra/{name}.POMDP")
        env = wq.ModelEnv(source, horizon=_LONGEST)
    if name == "CliffWalking-v1":
        env = gymnasium.wrappers.TimeLimit(env, _LONGEST)
    shared = {"steps": steps, "seed": seed, "threads": 1, "episodes": 0, "bound_seconds": 0}
    ours = wq.learn(source, **shared).policy
    uniform = wq.learn(source, window=0, explore="uniform", **shared).policy
    cell = ours.reader() or (lambda observation: observation)  # the same cells for every method
    actors = (
        _actor(ours, env),
        _q_learning(env, cell, ours.discount, steps, seed),
        _actor(uniform, env),
    )
    return [_played(env, actor, _EPISODES[name]) for actor in actors]


def _q_learning(
    env: gymnasium.Env, cell: Callable[[Any], Hashable], discount: float, steps: int, seed: int
) -> Actor:
    actions, rng = range(env.action_space.n), random.Random(seed)
    q: dict[Hashable, list[float]] = defaultdict(lambda: [0.0 for _ in actions])
    row = q[cell(env.reset(seed=seed)[0])]
    for _ in range(steps):
        greatest = max(row)
        best = [action for action in actions if row[action] == greatest]
        action = rng.choice(actions if rng.random() < _EPSILON else best)
        observation, reward, terminated, truncated, _ = env.step(action)
        after = q[cell(observation)]
        row[action] += _RATE * (reward + discount * max(after) * (not terminated) - row[action])
        row = q[cell(env.reset()[0])] if terminated or truncated else after
    return lambda observation, _: max(actions, key=q[cell(observation)].__getitem__)


def _actor(policy: wq.Policy, env: gymnasium.Env) -> Actor:
    controller = policy.controller()
    if not isinstance(env, wq.ModelEnv):
        return lambda seen, first: controller.reset(seen) if first else controller.step(seen)
    return lambda seen, first: policy.action_index(
        controller.reset() if first else controller.step(policy.observations[seen])
    )


def _played(env: gymnasium.Env, actor: Actor, episodes: int) -> tuple[float, float]:
    returns = []
    for episode in range(episodes):
        observation, _ = env.reset(seed=10**6 + episode)
        total, first, over = 0.0, True, False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(actor(observation, first))
            total, first, over = total + float(reward), False, terminated or truncated
        returns.append(total)
    return fmean(returns), stdev(returns) / math.sqrt(episodes)
