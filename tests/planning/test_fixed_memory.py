from dataclasses import replace

import numpy as np
import pytest

import windowq as wq
from oracles import sparse_rows
from windowq.core.budget import Budget
from windowq.core.limits import Limits
from windowq.planning.graphs.memory_values import MemoryEvaluator
from windowq.planning.problem import Problem


def test_a_fixed_memory_finds_a_reward_that_no_one_changed_action_gains():
    """Each step forward costs, and only the last of twelve pays. Stepping back is free."""
    length, discount = 12, 0.95
    back, forward = np.zeros((2, length, length))
    back[:, 0] = 1
    forward[np.arange(length), (np.arange(length) + 1) % length] = 1
    reward = np.column_stack((np.zeros(length), np.r_[np.full(length - 1, -1.0), 30]))
    model = wq.Model([back, forward], np.ones((length, 1)), reward, discount, np.eye(length)[0])
    always_forward = reward[:, 1] @ discount ** np.arange(length) / (1 - discount**length)
    assert wq.solve(model, window=3, explore="uniform").value == pytest.approx(0)
    assert wq.solve(model, window=3).value == pytest.approx(always_forward)


def banded_model(seed, observed_start):
    """Each observation comes from a few neighbouring states, and the last from scattered ones."""
    rng, states = np.random.default_rng(seed), 9
    bands = np.repeat(np.eye(3), 3, axis=0)
    scattered = (np.arange(states) % 4 == 0) * (seed % 2)
    channel = np.column_stack((bands, scattered))
    return wq.Model(
        sparse_rows(rng, 2, states, states),
        channel / channel.sum(axis=1, keepdims=True),
        rng.normal(size=(states, 2)),
        0.9,
        rng.dirichlet(np.ones(states)),
        start_observation=np.column_stack((bands, 0 * scattered)) if observed_start else None,
    )


@pytest.mark.parametrize("observed_start", [False, True])
@pytest.mark.parametrize("no_actions", [False, True])
@pytest.mark.parametrize(("seed", "window"), [(0, 0), (1, 0), (2, 1), (3, 1), (4, 2), (5, 2)])
def test_values_and_gains_on_afterstates_are_those_of_the_whole_chain(
    seed, window, no_actions, observed_start
):
    model = banded_model(seed, observed_start)
    policy = wq.solve(
        model, window=window, no_actions=no_actions, explore="uniform", bound_seconds=0
    ).policy
    choices = np.random.default_rng(seed).integers(2, size=(2, policy.memory.rows))
    true = [wq.evaluate(model, replace(policy, choice=choice)).value for choice in choices]
    evaluator = MemoryEvaluator(Problem(model, 0.9, Budget()), policy.memory.automaton, Limits())
    old = evaluator.settled(evaluator.evaluate(choices[0]))
    assert old.value == pytest.approx(true[0], abs=1e-6)

    mixed = np.where(old.met, choices[1], choices[0])
    gained = wq.evaluate(model, replace(policy, choice=mixed)).value - true[0]
    gains = evaluator.gains(old, evaluator.visit(mixed, old))
    assert gains.sum() == pytest.approx(gained, abs=0.01)
    assert evaluator.evaluate(choices[1], old).value == pytest.approx(true[1], abs=0.01)
