import itertools

import numpy as np
import pytest

import windowq as wq
from oracles import random_model
from windowq.report.graph import NEVER, policy_graph


def solved(source, window):
    return wq.solve(source, window=window, explore="uniform", bound_seconds=0).policy


def actions_along(graph, node, observations):
    nodes = itertools.accumulate(observations, lambda at, seen: graph.after[at, seen], initial=node)
    return tuple(graph.action[at] for at in nodes)


@pytest.mark.parametrize("observed_start", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_the_graph_acts_like_the_controller_and_no_two_nodes_act_alike(seed, observed_start):
    model = random_model(seed, actions=3, observed_start=observed_start)
    policy = solved(model.with_reward(np.eye(3) + model.reward / 10), 2)
    graph, controller = policy_graph(policy, 1_000), policy.controller()
    histories = list(itertools.product(range(2), repeat=7))
    for first, *rest in histories:
        taken = controller.reset(first if observed_start else None), *map(controller.step, rest)
        assert actions_along(graph, graph.first[first if observed_start else 0], rest) == taken
    nodes = range(len(graph.action))
    futures = {tuple(actions_along(graph, node, each) for each in histories) for node in nodes}
    assert len(futures) == len(nodes)


def test_tiger_at_window_2_is_five_nodes():
    """Hear nothing yet, left or right; open either door after hearing the same twice running."""
    policy = solved("example:tiger", 2)
    assert np.bincount(policy_graph(policy, 5).action).tolist() == [3, 1, 1]
    assert policy_graph(policy, 4) is None


def test_an_observation_that_cannot_happen_has_no_arrow():
    swap = wq.Model(
        transition=[[[0, 1], [1, 0]]],
        observation=np.eye(2),
        reward=[[0], [1]],
        start=[1, 0],
        discount=0.9,
    )
    assert policy_graph(solved(swap, 1), 9).after.tolist() == [[NEVER, 1], [0, NEVER]]
