"""From a log, no row takes an action that the log never took after its last observation."""

from collections import defaultdict
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest

import windowq as wq
from scripted import Scripted
from windowq.core.steps import END, START

LOGS = Path(__file__).parents[1] / "cases/logs"
LATEST = wq.Memory(lambda seen: seen, lambda node, action, seen: seen)
MEMORIES = [
    {},
    {"no_actions": True},
    {"window": 0},
    {"window": 2},
    {"memory": wq.Memory(lambda seen: (seen, None), lambda node, action, seen: (seen, action))},
    {"memory": wq.Memory(lambda seen: None, lambda node, action, seen: action)},
]
every_learner = pytest.mark.parametrize(
    "options", [each | {"method": m} for each in MEMORIES for m in ("counts", "q-learning")]
)


def random_log(seed):
    """Return a source whose symbols each allow some actions, and the actions taken after each."""
    rng = np.random.default_rng(seed)
    symbols, actions, observed_start = rng.integers(2, 7), rng.integers(2, 5), seed % 3 > 0
    allowed = [rng.permutation(actions)[: rng.integers(1, actions + 1)] for _ in range(symbols + 1)]
    pay = rng.normal(rng.choice([-5, 0, 5]), 1, (symbols + 1, actions))
    often = rng.dirichlet(np.full(symbols, 0.5))
    episodes, taken = [], defaultdict(set)
    for _ in range(rng.choice([1, 3, 40])):
        symbol = rng.choice(symbols, p=often) if observed_start else START
        episodes.append([symbol])
        for _ in range(rng.integers(1, 60)):
            action = rng.choice(allowed[symbol])
            taken[symbol].add(action)
            reward = rng.normal(pay[symbol, action])
            symbol = END if seed % 2 and rng.random() < 0.05 else rng.choice(symbols, p=often)
            episodes[-1].append((action, symbol, reward))
            if symbol == END:
                break
    source = Scripted(episodes, actions, symbols, block=256)
    source.observed_start = observed_start
    return source, taken


@every_learner
def test_no_row_takes_an_action_that_was_never_taken_after_its_last_observation(options):
    judged = options["method"] == "counts" and not {"window", "memory"} & set(options)
    for seed in range(12 if judged else 30):
        source, taken = random_log(seed)
        result = wq.learn(source, discount=0.9, episodes=0, **options)
        policy, automaton = result.policy, result.policy.memory.automaton
        _, _, symbols, targets = automaton.edges  # every way into every row
        for symbol, action in zip(symbols, policy.choice[automaton.row[targets]], strict=True):
            assert action in taken[symbol] or not taken[symbol], seed
        for symbol in set(taken) - {START}:  # an observation may not fall through to the root
            assert policy.action([symbol]) in taken[symbol] or not taken[symbol], seed
        assert source.observed_start or policy.action([]) in taken[START], seed
        assert np.isfinite(result.predicted), seed


@every_learner
def test_a_machine_that_is_down_is_repaired(options):
    policy = wq.learn(LOGS / "rare-breakdown.csv", discount=0.95, episodes=0, **options).policy
    assert policy.action(["up", "up", "down"], ["run", "run"]) == "repair"


def test_the_cost_of_rare_breakdowns_is_predicted():
    fixed, auto = (
        wq.learn(LOGS / "rare-breakdown.csv", discount=0.95, window=each) for each in (0, "auto")
    )
    assert fixed.predicted == pytest.approx(19.01, abs=0.01)
    # This machine breaks every 100 steps, so a longer memory values the steps a little otherwise.
    assert auto.predicted == pytest.approx(19.01, rel=0.01)


@every_learner
def test_a_masked_log_keeps_its_mask(options):
    result = wq.learn(LOGS / "masked.csv", discount=0.9, episodes=0, **options)
    for seen, actions in pd.read_csv(LOGS / "masked.csv")[:-1].groupby("observation").action:
        assert result.policy.action([seen]) in set(actions)
    assert np.isfinite(result.predicted)


def test_too_few_rows_for_a_masked_log_are_refused():
    with pytest.raises(wq.LimitError, match="--max-rows"):
        wq.learn(LOGS / "masked.csv", discount=0.9, max_rows=50, method="q-learning")


@pytest.mark.parametrize("method", ["counts", "q-learning"])
@pytest.mark.parametrize("memory", [{}, {"window": 0}, {"memory": LATEST}])
@pytest.mark.parametrize("ends", [False, True])
@pytest.mark.parametrize("shift", [0, -200])
def test_a_row_that_was_never_acted_in_attracts_nothing(shift, ends, memory, method):
    def episode(first, *steps):
        return [first, *[(action, seen, reward + shift) for action, seen, reward in steps]]

    known = episode(0, (0, 3, 1), *[(0, 3, 1)] * 5, (0, END if ends else 3, 1))
    episodes = [known, episode(0, (1, 1, 0)), episode(2, (0, END if ends else 2, 100))] * 300
    source = Scripted(episodes, block=4096)
    policy = wq.learn(source, discount=0.9, method=method, episodes=0, **memory).policy
    assert policy.action([0]) == 0
    assert policy.q([0])[1] <= shift + 1e-9


def test_taxi_is_learned_from_a_log_that_keeps_to_its_action_mask():
    taxi, rng, rows = gymnasium.make("Taxi-v4"), np.random.default_rng(0), []
    seen, info = taxi.reset(seed=0)
    for pick in rng.random(300_000):
        (allowed,) = info["action_mask"].nonzero()
        action = int(allowed[int(pick * len(allowed))])
        after, reward, terminated, truncated, info = taxi.step(action)
        rows.append((seen, action, reward, after, terminated, truncated))
        seen, info = taxi.reset() if terminated or truncated else (after, info)
    columns = ["observation", "action", "reward", "next_observation", "terminated", "truncated"]
    log = pd.DataFrame(rows, columns=columns)
    auto, fixed = (
        wq.evaluate(taxi, wq.learn(log, **options).policy, episodes=300).mean_return
        for options in ({}, {"window": 0})
    )
    assert auto == pytest.approx(fixed, abs=0.05)
    assert auto > 7.5
