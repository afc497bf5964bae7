"""The sample of a log, and the steps beyond its stretches."""

import numpy as np
import pytest

import windowq as wq
from windowq.core.steps import BEGIN, END, Block
from windowq.evaluation.off_policy.logged import Logged
from windowq.evaluation.off_policy.support import Stretch, overrun
from windowq.evaluation.pair_chain import PairChain
from windowq.sources.behaviour import Behaviour


def test_a_step_counts_in_part_until_three_times_the_length():
    model, beta = wq.Model([np.eye(1)] * 2, reward=[[0, 0]]), 0.9
    chain = PairChain.of(model, Behaviour.memoryless(np.array([1.0, 0])))
    stretches = [Stretch(np.arange(2) == action, 4, "") for action in (0, 1)]
    found = overrun(stretches, chain, np.zeros(1, int), chain.rough_visits(beta), beta)
    steps = np.arange(1, 500)
    expected = beta ** (steps - 1) @ np.clip((steps - 4) / 8, 0, 1)
    assert found == pytest.approx([expected, 0], rel=1e-4)


def test_the_logs_own_value_goes_on_beyond_its_episodes():
    """Each step pays 2 and ends with the chance 0.1, but the records stop after 6 steps."""
    rng, entries = np.random.default_rng(0), []
    for length in rng.geometric(0.1, 20_000):
        entries += [
            (BEGIN, 0, 0),
            *[(0, END if t == length else 0, 2) for t in range(1, 7)][:length],
        ]
    logged = Logged.of(lambda: [Block.of(*np.transpose(entries))], (1, 1), 10**6, rng)
    assert logged.value(0.95) == pytest.approx(2 / (1 - 0.95 * 0.9), rel=0.02)


@pytest.mark.parametrize(("episodes", "length"), [(3_000, 10), (3, 10_000)])
def test_a_sample_holds_the_beginnings_of_episodes_and_the_tally_holds_everything(episodes, length):
    age = np.tile(np.arange(length + 1), episodes)
    action, symbol = np.where(age == 0, BEGIN, age % 2), age % 3
    cuts = range(0, len(age), 777)
    blocks = [Block.of(*(each[i : i + 777] for each in (action, symbol, age))) for i in cuts]
    logged = Logged.of(lambda: blocks, (3, 2), 6_000, np.random.default_rng(0))
    assert logged.sample.steps == pytest.approx(6_000, rel=0.1)
    assert np.array_equal(logged.reward, logged.age + 1)
    expected = np.zeros((4, 2), int)
    np.add.at(expected, (1 + (age[age > 0] - 1) % 3, age[age > 0] % 2), 1)
    assert np.array_equal(logged.taken, expected)
