import numpy as np
import pytest
from scipy import sparse, stats

import windowq as wq
from oracles import random_model
from windowq.core.steps import BEGIN
from windowq.sources.behaviour import Behaviour
from windowq.sources.model_source import ModelSource


def entries(model, explore, steps, **options):
    stream = ModelSource(model).open(np.random.SeedSequence(0), steps, **options)
    blocks = [block.copy() for block in stream.blocks(Behaviour.memoryless(explore), steps)]
    return [np.concatenate(part) for part in list(zip(*blocks, strict=True))[:3]]


@pytest.mark.parametrize("cut", [{"horizon": 1}, {"restart": 1}], ids=["in stages", "at once"])
def test_first_steps_follow_the_models_law(cut):
    model, explore = random_model(0, states=7, observations=9), np.array([0.2, 0.8])
    action, symbol, _ = entries(model, explore, 400_000, **cut)
    seen = np.bincount((9 * action + symbol)[action != BEGIN], minlength=18)
    law = [
        p * model.start @ T @ O
        for p, T, O in zip(explore, model.transition, model.observation, strict=True)
    ]
    assert stats.chisquare(seen, 400_000 * np.ravel(law)).pvalue > 0.001


@pytest.mark.parametrize("restart", [0.05, 0.5, 1])
def test_each_step_restarts_with_the_given_chance(restart):
    action, *_ = entries(random_model(0), np.array([0.5, 0.5]), 1_000_000, restart=restart)
    assert np.sum(action != BEGIN) == 1_000_000
    assert np.sum(action == BEGIN) / 1e6 == pytest.approx(restart, rel=0.02)


def test_fifty_thousand_sparse_states_are_learned():
    states = 50_000
    forward = sparse.eye_array(states, k=1) + sparse.eye_array(states, k=1 - states)
    parity = np.eye(2)[np.arange(states) % 2]
    drift = (sparse.eye_array(states) + forward) / 2
    model = wq.Model([drift, drift], parity, parity, 0.9, start_observation=parity)
    result = wq.learn(model, window=1, explore="uniform", steps=1e5, bound_seconds=0)
    assert result.value == pytest.approx(10)


def test_rows_of_very_different_widths_keep_their_law():
    states = 300
    scatter = np.vstack(
        [np.random.default_rng(0).dirichlet(np.full(states, 5.0)), np.eye(states)[1:]]
    )
    model = wq.Model([scatter], np.eye(states), np.zeros((states, 1)), start=np.eye(states)[0])
    action, symbol, _ = entries(model, np.ones(1), 200_000, restart=1)
    seen = np.bincount(symbol[action != BEGIN], minlength=states)
    assert stats.chisquare(seen, 200_000 * scatter[0]).pvalue > 0.001
