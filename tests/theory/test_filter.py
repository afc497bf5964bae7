import itertools

import numpy as np
import pytest
from scipy import sparse

import windowq as wq
from oracles import random_model


def test_the_filter_equals_a_sum_over_hidden_paths():
    model = random_model(1, observed_start=True)
    T, O = ([matrix.toarray() for matrix in part] for part in (model.transition, model.observation))
    law = np.zeros(3)
    for a, b, c in itertools.product(range(3), repeat=3):
        opening = model.start[a] * model.start_observation[a, 1]
        law[c] += opening * T[0][a, b] * O[0][b, 0] * T[1][b, c] * O[1][c, 1]
    np.testing.assert_allclose(wq.bayes_filter(model, [1, 0, 1], [0, 1]), law / law.sum())


def test_an_impossible_observation_is_named():
    model = wq.Model([np.eye(2)], np.eye(2), [[0], [0]], start=[1, 0])
    with pytest.raises(wq.WindowqError, match="observation 2, 1, cannot occur"):
        wq.bayes_filter(model, [0, 1], [0, 0])


def test_machine_repair_has_the_closed_form_invariant_law():
    mends, breaks = 0.25 * 0.4, 0.75 * 0.3
    law = wq.invariant_law(wq.load("example:machine-repair"), explore=[0.75, 0.25])
    np.testing.assert_allclose(law, np.array([breaks, mends]) / (breaks + mends))


@pytest.mark.parametrize("states", [10, 4000])
def test_restarts_give_the_discounted_occupancy(states):
    ring = sparse.eye_array(states, k=1) + sparse.eye_array(states, k=1 - states)
    model = wq.Model(
        [ring], np.ones((states, 1)), np.zeros((states, 1)), start=np.eye(1, states)[0]
    )
    expected = 0.5 ** np.arange(states)
    np.testing.assert_allclose(
        wq.invariant_law(model, restart=0.5), expected / expected.sum(), atol=1e-12
    )


def test_a_long_ring_is_occupied_in_proportion_to_its_holding_times():
    leaving = np.linspace(0.5, 1, 600)
    moves = np.diag(1 - leaving) + np.roll(np.diag(leaving), 1, axis=1)
    model = wq.Model([moves], np.ones((600, 1)), np.zeros((600, 1)))
    np.testing.assert_allclose(wq.invariant_law(model), 1 / leaving / np.sum(1 / leaving), 1e-8)


def test_a_large_chain_that_mixes_quickly_has_a_law_that_it_keeps():
    moves = np.random.default_rng(0).dirichlet(np.full(600, 0.01), 600)
    law = wq.invariant_law(wq.Model([moves], np.ones((600, 1)), np.zeros((600, 1))))
    np.testing.assert_allclose(law @ moves, law, atol=1e-13)
    assert law.sum() == pytest.approx(1)


def test_a_tiny_flow_between_two_blocks_decides_their_shares():
    moves = np.kron(np.eye(2), np.full((300, 300), 1 / 300))
    moves[0, 300], moves[300, 0] = 1e-12, 9e-12
    model = wq.Model([moves / moves.sum(axis=1, keepdims=True)], np.ones((600, 1)), [[0]] * 600)
    assert wq.invariant_law(model)[:300].sum() == pytest.approx(0.9, abs=0.01)
