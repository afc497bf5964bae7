"""Policy graphs, against dense linear algebra and enumeration."""

import itertools
import json

import numpy as np
import pytest
from scipy import sparse

import windowq as wq
from fleets import FLEETS
from oracles import random_model
from windowq.core.budget import Budget
from windowq.planning.graphs.evaluated import Evaluated
from windowq.planning.graphs.evaluator import Evaluator
from windowq.planning.graphs.graph import Graph
from windowq.planning.graphs.merging import merged
from windowq.planning.problem import Problem


def solve(source, **options):
    return wq.solve(source, bound_seconds=0, **options)


def dense_solution(model, action, successor):
    """Return V[node, state] and the chain on those pairs. Node 0 is the root, and is left out."""
    nodes, states = len(action) - 1, len(model.states)
    chain = np.zeros((nodes, states, nodes, states))
    for node, symbol in np.ndindex(nodes, len(model.observations)):
        T, O = (each[action[node + 1]].toarray() for each in (model.transition, model.observation))
        chain[node, :, successor[node + 1, symbol] - 1] += T * O[:, symbol]
    system = np.eye(nodes * states) - model.discount * chain.reshape(nodes * states, -1)
    rewards = model.signed_reward.T[action[1:]].ravel()
    return np.linalg.solve(system, rewards).reshape(nodes, states), system


def random_graph(model, nodes, seed):
    rng, problem = np.random.default_rng(seed), Problem(model, model.discount, Budget())
    action = rng.integers(len(model.actions), size=nodes + 1)
    successor = rng.integers(1, nodes + 1, (nodes + 1, len(model.observations)), np.int32)
    everywhere = np.full(nodes + 1, len(problem.partition.sizes))
    graph = Graph(problem.partition, action, successor, everywhere)
    return Evaluated.guessed(Evaluator(problem), graph)


def conservation(worth=175_133):
    """A species that may be extinct unseen: manage it, survey for it, or give up.

    The figures are those of Chadès et al. (2008) for the Sumatran tiger.
    """
    extinction, detection = [0.05816, 0.1, 0.1], [0.01, 0.78193, 0.01]
    return wq.Model(
        [[[1 - chance, chance], [0, 1]] for chance in extinction],
        [[[chance, 1 - chance], [0, 1]] for chance in detection],
        np.array([[worth], [0]]) - [18_784, 10_840, 0],
        0.95,
        [1, 0],
        states=["extant", "extinct"],
        actions=["manage", "survey", "surrender"],
        observations=["present", "absent"],
    )


@pytest.mark.parametrize("discount", [0, 0.9, 0.9999])
@pytest.mark.parametrize("seed", range(4))
def test_values_and_occupancy_solve_their_linear_systems(seed, discount):
    model = random_model(seed, 5, 3, 3, discount=discount)
    found = random_graph(model, 6, seed).visited().solved().supported().settled()
    values, system = dense_solution(model, found.graph.action, found.graph.successor)
    start = np.outer(
        np.eye(found.graph.nodes - 1)[found.graph.successor[0, 0] - 1], model.start
    ).ravel()
    occupancy = np.linalg.solve(system.T, start)
    assert found.value == pytest.approx(start @ values.ravel(), 1e-7)
    assert found.occupancy == pytest.approx(occupancy, rel=1e-3, abs=1e-4)
    assert found.values[occupancy > 0] == pytest.approx(values.ravel()[occupancy > 0], 1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_merging_keeps_the_value(seed):
    rng = np.random.default_rng(seed)
    certain = [np.eye(6)[rng.integers(6, size=6)] for _ in range(2)]
    model = wq.Model(
        certain, np.eye(3)[np.arange(6) % 3], rng.normal(size=(6, 2)), 0.9, np.eye(6)[0]
    )
    before = random_graph(model, 30, seed).visited().solved()
    after = merged(before)
    assert after.value == pytest.approx(before.value, abs=1e-6)
    assert after.size <= before.size


def test_merging_folds_a_chain_that_repeats_itself_into_its_loop():
    found = random_graph(random_model(0, observations=2), 12, 0)
    found.graph.action[1:] = np.arange(12) % 3 == 0
    found.graph.successor[:] = np.arange(13)[:, np.newaxis] % 12 + 1
    assert merged(found.visited().solved()).size == 3


@pytest.mark.parametrize("seed", range(5))
def test_two_nodes_are_the_best_of_all_graphs_of_two(seed):
    model = random_model(seed, 3, 2, 2, discount=0.9)
    model = model.with_reward(np.eye(3, 2) + model.reward / 10)
    best = max(
        model.start @ dense_solution(model, [0, *action], np.reshape([0, 0, *edges], (3, 2)))[0][0]
        for action in itertools.product(range(2), repeat=2)
        for edges in itertools.product([1, 2], repeat=4)
    )
    assert solve(model, max_rows=2).value == pytest.approx(best, 1e-7)


@pytest.mark.parametrize("name", FLEETS)
def test_more_rows_never_earn_less(name):
    model = FLEETS[name].model()
    results = {rows: solve(model, max_rows=rows, rounds=6) for rows in (1, 2, 3, 5, 9)}
    assert all(result.rows <= rows for rows, result in results.items())
    values = [model.sign * result.value for result in results.values()]
    assert np.diff(values).min() >= -1e-9 * abs(values[-1])
    assert values[-1] > model.sign * FLEETS[name].rule_value()


def test_a_count_of_quiet_years_gets_its_counter():
    model, actions = conservation(), range(3)

    def value(manage, survey):
        """Manage and then survey while nothing is seen, and then give up. A sighting restarts."""
        plan = [0] * manage + [1] * survey + [2]
        successor = [[1, 1], *([1, min(node + 2, len(plan))] for node in range(len(plan)))]
        return dense_solution(model, [0, *plan], np.array(successor))[0][0, 0]

    best = max(itertools.product(range(1, 15), actions), key=lambda counts: value(*counts))
    result = solve(model, max_rows=sum(best) + 1)
    assert sum(best) >= 10
    assert result.value >= value(*best) - 1e-3
    texts = [result.policy.row_text(row) for row in range(1, result.rows + 1)]
    assert any(text.startswith("START 8 × ([manage] absent): believes extant") for text in texts)


def test_a_counter_is_found_where_nothing_is_ever_seen():
    """The mean belief of a loop is that the machine has failed, so no flow asks for a counter."""
    wear, size = np.eye(4) * 0.8 + np.eye(4, k=1) * 0.2, 4
    wear[-1, -1] = 1
    reward = np.column_stack([[1, 0.9, 0.5, 0], np.full(size, -2)])
    model = wq.Model(
        [wear, np.eye(size)[[0] * size]], np.ones((size, 1)), reward, 0.9999, np.eye(size)[0]
    )
    cycles = (
        dense_solution(model, [0] * (runs + 1) + [1], np.arange(runs + 2)[:, None] % (runs + 1) + 1)
        for runs in range(1, 30)
    )
    assert solve(model).value >= (1 - 1e-3) * max(values[0, 0] for values, _ in cycles)


@pytest.mark.parametrize("observed_start", [False, True])
def test_another_action_leads_to_the_best_node_for_the_updated_belief(observed_start, tmp_path):
    model = random_model(3, 3, 3, 2, observed_start=observed_start, discount=0.9)
    model = model.with_reward(np.eye(3) + model.reward / 10)
    policy = solve(model, max_rows=6, rounds=10).policy
    wq.export(policy, out=tmp_path / "graph.json")
    machine = json.loads((tmp_path / "graph.json").read_text())
    edges = {tuple(edge[:3]): edge[3] for edge in machine["edges"]}

    def after(node, action, symbol):
        return edges.get((node, action, symbol), edges[0, -2, symbol])

    action, nodes = machine["action"], range(len(machine["action"]))
    own = np.array([[after(node, action[node], seen) for seen in range(2)] for node in nodes])
    values, system = dense_solution(model, action, own)
    start = np.zeros(values.shape)
    for state, symbol, chance in zip(*model.first_step, strict=True):
        start[edges[0, -1, symbol] - 1, state] += chance
    occupancy = np.linalg.solve(system.T, start.ravel()).reshape(values.shape)
    assert len(values) > 1
    for node, taken in itertools.product(nodes[1:], range(3)):
        belief = occupancy[node - 1] / occupancy[node - 1].sum()
        flows = (belief @ model.transition[taken]) * model.observation[taken].toarray().T
        worth = [values[after(node, taken, seen) - 1] @ flows[seen] for seen in range(2)]
        if taken != action[node]:
            assert worth == pytest.approx((flows @ values.T).max(axis=1), abs=1e-4)
        q = belief @ model.reward[:, taken] + 0.9 * sum(worth)
        assert policy.q_values[node, taken] == pytest.approx(q, abs=1e-3)


@pytest.mark.parametrize("name", ["pump", "bridge"])
def test_the_default_is_the_smallest_of_the_frontier_within_the_tolerance(name):
    model = FLEETS[name].model()
    result = solve(model, rounds=15)
    sizes, costs = zip(*result.frontier, strict=True)
    assert (result.rows, result.value) in result.frontier
    assert np.diff(sizes).min() > 0 > np.diff(costs).max()
    assert result.value <= 1.001 * costs[-1]
    assert costs[0] == pytest.approx(
        min(
            model.start @ dense_solution(model, [0, a], np.ones((2, 9), int))[0][0] * -1
            for a in range(len(model.actions))
        )
    )


def test_a_large_visible_state_takes_a_node_for_each_action():
    size = 30_000
    move = sparse.eye_array(size, k=1) + sparse.eye_array(size, k=1 - size)
    reward = np.column_stack([np.arange(size) % 3 == 0, np.zeros(size)])
    result = solve(wq.Model([sparse.eye_array(size), move], reward=reward, discount=0.9))
    assert (result.rows, result.value) == (2, pytest.approx((10 + 9 + 8.1) / 3))
