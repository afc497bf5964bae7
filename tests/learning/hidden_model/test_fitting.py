import numpy as np
import pandas as pd
import pytest

import windowq as wq
from fleets import FLEETS, inventory
from hidden_systems import observation_likelihood, random_steps, t_maze
from oracles import random_model
from windowq.core.budget import Budget
from windowq.core.steps import BEGIN, END, Block
from windowq.learning.hidden_model.fitting import fit_blocks
from windowq.sources.model_source import ModelSource

TIGER = wq.load("example:tiger")


def fitted(model, steps, **options):
    blocks = random_steps(model, steps) if isinstance(steps, int) else steps
    return fit_blocks(blocks, ModelSource(model), Budget(), **options)


def with_noise(blocks, draw):
    return [
        each._replace(reward=each.reward + draw(len(each.reward)) * (each.action != BEGIN))
        for each in blocks
    ]


@pytest.mark.parametrize("seed", range(3))
def test_a_random_model_is_predicted_as_well_as_by_itself(seed):
    model = random_model(seed, 3 + seed, 2, 4, observed_start=seed == 1, discount=0.95)
    found, fresh = fitted(model, 20_000), random_steps(model, 10_000, seed=9)
    assert found.states == len(model.states)
    assert observation_likelihood(found.model(0.95), fresh) == pytest.approx(
        observation_likelihood(model, fresh), rel=0.005
    )


def test_independent_noise_gets_one_state_and_its_entropy():
    model = wq.Model([[[1]], [[1]]], [[0.25] * 4], [[0, 1]], 0.9)
    found = fitted(model, 5_000)
    assert found.states == 1
    assert found.log_likelihood == pytest.approx(-np.log(4), rel=0.005)


def test_few_steps_of_continuous_noise_do_not_grow_states():
    model = wq.Model([[[1]]] * 3, [[0.1] * 10], [[0, 1, 2]], 0.9)
    noise = np.random.default_rng(0).standard_cauchy
    assert fitted(model, with_noise(random_steps(model, 1_000), noise)).states == 1


def test_a_thousand_meaningless_observations_are_not_taken_for_states():
    model = wq.Model(
        [[[1]]] * 2, [[0.001] * 1000], [[0, 1]], 0.9, start_observation=[[0.001] * 1000]
    )
    assert fitted(model, 4_000).states <= 2  # about one may seem to avoid an action by chance


def test_a_failure_that_is_always_replaced_does_not_seem_to_run():
    log = pd.DataFrame(FLEETS["pump"].log(2_000, seed=1, deviations=0.02))
    model = wq.fit(log).model
    down, run = model.observations.find("down"), model.actions.find("run")
    state = model.observation[run].toarray()[:, down].argmax()
    assert model.reward[state, run] > 55


def test_five_costly_breakdowns_get_a_state_of_their_own():
    model = fitted(FLEETS["pump"].model(), 10_000).model(0.97)
    state = model.observation[0].toarray()[:, 3].argmax()
    assert model.reward[state] == pytest.approx([60, 68, 80], abs=1)


def test_an_observation_that_the_model_explains_gets_no_state_of_its_own():
    assert fitted(FLEETS["churn"].model(), 10_000).states == 4


def test_heavy_tailed_rewards_alone_locate_the_state():
    model = wq.Model([[[0.95, 0.05], [0.05, 0.95]]], [[1], [1]], [[0], [3]], 0.99)
    rng = np.random.default_rng(0)
    found = fitted(model, with_noise(random_steps(model, 10_000), lambda n: rng.standard_t(2, n)))
    assert np.sort(found.model(0.9).reward[:, 0]) == pytest.approx([0, 3], abs=0.2)
    assert found.model(0.9).transition[0].diagonal() == pytest.approx([0.95] * 2, abs=0.015)


def test_only_actions_with_the_same_observations_share_them():
    assert fitted(TIGER, 10_000).observation_groups == [[0], [1, 2]]


def test_a_seen_stock_and_a_hidden_regime_are_both_found():
    true = inventory(room=4).model()
    found = fitted(true, 20_000).model(0.95)
    stock = found.observation[0].toarray().argmax(axis=1)
    assert np.bincount(stock).tolist() == [2] * 5
    for own, paid in zip(stock, found.reward, strict=True):
        assert np.abs(true.reward[[own, own + 5]] - paid).max(axis=1).min() < 0.5


def test_a_cue_is_carried_down_a_long_corridor():
    maze = t_maze(12)
    model = fitted(maze, 30_000).model(0.98)
    for cue, paying in enumerate([1, 2]):
        belief = model.start * model.start_observation.toarray()[:, cue]
        for symbol in [2, 3] * 6 + [4]:
            belief = belief @ model.transition[0] * model.observation[0].toarray()[:, symbol]
        assert (belief / belief.sum() @ model.reward)[paying] > 3


def test_an_untried_action_is_worse_than_any_tried_one_and_endings_are_final():
    source = wq.Model([np.eye(2)] * 3, None, np.zeros((2, 3)))
    episode = [(BEGIN, 0, 0), (0, 1, -1.0), (1, END, -5.0)]
    found = fitted(source, [Block.of(*zip(*episode * 200, strict=True))])
    model = found.model(0.9)
    first, second = model.start.argmax(), 1 - model.start.argmax()
    assert list(model.states) == ["s0", "s1", "end"]
    assert found.tried[[first, second]].tolist() == [[True, False, False], [False, True, False]]
    assert model.reward[:2][~found.tried].max() < -5
    T, values = np.array([each.toarray() for each in model.transition]), np.zeros(3)
    for _ in range(300):
        q = model.reward + 0.9 * (T @ values).T
        values = q.max(axis=1)
    assert q[[first, second]].argmax(axis=1).tolist() == [0, 1]
    assert values[[first, second, 2]] == pytest.approx([-5.5, -5, 0], abs=0.01)


def test_the_counts_add_up_to_the_steps():
    model = FLEETS["pump"].model()
    blocks = random_steps(model, 5_000)
    counts, (block,) = fitted(model, blocks).counts, blocks
    taken = block.action != BEGIN
    per_action = np.bincount(block.action[taken])
    assert counts.visits.sum(axis=0) == pytest.approx(per_action)
    assert [table.sum() for table in counts.transition] == pytest.approx(per_action)
    assert sum(counts.observation).sum(axis=0) == pytest.approx(np.bincount(block.symbol[taken]))
    assert counts.reward.sum() == pytest.approx(block.reward.sum())


def test_threads_do_not_change_a_bit():
    one, three = (fitted(TIGER, 45_000, threads=threads) for threads in (1, 3))
    assert np.array_equal(one.candidate.counts, three.candidate.counts)


@pytest.mark.parametrize("states", [1, 5])
def test_a_given_number_of_states_is_kept(states):
    assert fitted(TIGER, 3_000, states=states).states == states


def test_a_warm_start_keeps_its_states_where_there_is_no_time_to_search():
    model = FLEETS["bridge"].model()
    earlier, more = fitted(model, 10_000), random_steps(model, 12_000, seed=1)
    warm, cold = (
        fit_blocks(more, ModelSource(model), Budget(total_work=3e7), start_from=start)
        for start in (earlier, None)
    )
    assert warm.states == earlier.states == 5
    assert warm.score > cold.score + 100
