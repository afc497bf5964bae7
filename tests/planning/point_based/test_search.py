from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from optimal_values import by_grid, by_tree, start_beliefs
from scipy import sparse

from oracles import random_model, reference_rows
from windowq.core.budget import Budget
from windowq.core.model import Model
from windowq.examples import tiger
from windowq.formats.model_files import read_model
from windowq.planning.point_based import hsvi, pbvi
from windowq.planning.point_based.search import BoundSearch, bound_optimum
from windowq.planning.problem import Problem

TIGER = 19.37137  # to five decimals, by exact value iteration
SARSOP = [row for row in reference_rows("expected.tsv") if row["sarsop_low"]]


class Polled(Budget):
    """Runs out after it has been asked so many times."""

    def __init__(self, polls):
        super().__init__(total_work=3e9)
        self.polls = count(-polls)

    @property
    def over(self):
        return next(self.polls) >= 0 or super().over


def searching(model, rounds=300, budget=None, threads=1, **options):
    budget = budget or Budget(total_work=rounds * 1e7)
    found = BoundSearch(Problem(model, model.discount, budget, threads), **options)
    found.run()
    return found


def search(model, **options):
    return searching(model, **options).optimum


def sparse_model(seed, **options):
    """Certain moves, impossible observations, and so often several partition."""
    rng = np.random.default_rng(seed)

    def rows(*shape):
        weights = rng.random(shape) * (rng.random(shape) < 0.2)
        weights += np.eye(shape[-1])[rng.integers(shape[-1], size=shape[:-1])]
        return weights / weights.sum(axis=-1, keepdims=True)

    channel = rows(4, 2)
    seen = channel if options.pop("observed_start") else None
    reward = rng.normal(size=(4, 2))
    return Model(rows(2, 4, 4), channel, reward, start=rows(4), start_observation=seen, **options)


@given(
    seed=st.integers(0, 10**6),
    make=st.sampled_from([random_model, sparse_model]),
    sense=st.sampled_from(["reward", "cost"]),
    observed_start=st.booleans(),
    threads=st.integers(1, 3),
)
def test_bounds_hold_the_brute_force_value_at_every_stop(
    seed, make, threads, sense, observed_start
):
    model = make(seed, discount=0.3, sense=sense, observed_start=observed_start)
    low, high = by_tree(model, start_beliefs(model), depth=8)
    for polls in 0, seed % 20, seed % 100, 300:
        found = search(model, precision=1e-7, threads=threads, budget=Polled(polls))
        assert found.low <= min(high, found.high)
        assert found.high >= low


@pytest.mark.parametrize(
    ("seed", "discount"), list(enumerate([0.5, 0.8, 0.9, 0.9, 0.95, 0.95, 0.99]))
)
def test_bounds_close_on_the_value_of_a_fine_grid(seed, discount):
    model = random_model(seed, 2, 3, 3, observed_start=seed % 2, discount=discount)
    value, found = by_grid(model, start_beliefs(model)), search(model, precision=1e-5)
    assert found.high - found.low <= 1e-5
    assert found.low - 1e-8 <= value <= found.high + 1e-4


@pytest.mark.parametrize("row", SARSOP, ids=lambda row: row["file"])
def test_bounds_overlap_sarsops_and_close_where_they_do(models, row):
    low, high = float(row["sarsop_low"]), float(row["sarsop_high"])
    closed, digit = high - low <= 0.0011, 5e-6 * max(abs(low), abs(high))
    found = search(read_model(models / row["file"]), rounds=300 if closed else 5)
    assert found.low <= high + digit
    assert found.high >= low - digit
    assert not closed or found.high - found.low <= 0.001


def test_no_time_at_all_still_gives_true_bounds():
    found = bound_optimum(tiger.make(), 0.95, Budget(0))
    assert -2000 <= found.low <= TIGER <= found.high <= 200


def test_a_timed_search_ends_when_the_gap_closes():
    found = bound_optimum(tiger.make(), 0.95, Budget(), threads=2)
    assert TIGER - 0.001 <= found.low <= TIGER + 1e-5
    assert TIGER - 1e-5 <= found.high <= TIGER + 0.001


def test_counted_work_is_reproducible_on_any_number_of_threads():
    model = random_model(3, 40, 3, 3, discount=0.95)  # large enough to be shared out
    first, second = (searching(model, rounds=30, precision=0, threads=each) for each in (1, 3))
    assert first.optimum.low < first.optimum.high
    assert first.optimum == second.optimum
    np.testing.assert_array_equal(first.lower.vectors.values, second.lower.vectors.values)


@pytest.mark.parametrize("unit", [1e-12, 1e-4, 1e9])
def test_precision_suits_values_of_any_size(unit):
    model = tiger.make()
    found = search(model.with_reward(unit * model.reward))
    assert found.low / unit == pytest.approx(TIGER, rel=1.1e-3)
    assert found.high / unit == pytest.approx(TIGER, rel=1.1e-3)


@pytest.mark.parametrize("reward", [0.0, -7.0])
def test_a_constant_reward_has_one_value(reward):
    found = search(random_model(0).with_reward(np.full((3, 2), reward)))
    assert found.low <= 5 * reward <= found.high <= found.low + 1e-9


def test_discount_zero_is_the_best_first_reward():
    model = random_model(1, 4, 3, discount=0.0)
    found = search(model)
    assert (found.low, found.high) == pytest.approx(2 * [max(model.start @ model.reward)])


def test_a_long_certain_cycle_converges_at_a_discount_near_one():
    size, discount = 50, 0.999
    order = np.random.default_rng(0).permutation(size)
    ring = np.zeros((size, size))
    ring[order, np.roll(order, -1)] = 1
    first = np.eye(size)[order[0]]
    model = Model([ring], np.ones((size, 1)), first[:, None], discount, first)
    found, value = search(model, precision=0.1), 1 / (1 - discount**size)
    assert value - 0.1 <= found.low <= value <= found.high <= value + 0.1


def test_a_large_fully_observed_model_keeps_a_block_for_each_state():
    size = 20_000
    stay, move = (
        sparse.eye_array(size),
        sparse.eye_array(size, k=1) + sparse.eye_array(size, k=1 - size),
    )
    reward = np.column_stack([np.arange(size) % 2, np.zeros(size)])
    found = searching(Model([stay, move], reward=reward, discount=0.9))
    assert (found.optimum.low, found.optimum.high) == pytest.approx((9.5, 9.5), abs=1e-3)
    assert len(found.lower.vectors.values) < 3 * size


def test_bounds_stay_true_when_memory_is_full(monkeypatch):
    model = random_model(5, 5, 2, 2, discount=0.4)
    monkeypatch.setattr(pbvi, "TUNING", replace(pbvi.TUNING, most_entries=14))
    monkeypatch.setattr(hsvi, "TUNING", replace(hsvi.TUNING, most_entries=100))
    low, high = by_tree(model, start_beliefs(model), depth=9)
    searched = searching(model, rounds=6, precision=0)
    found = searched.optimum
    assert low - 0.05 <= found.low <= high
    assert low <= found.high <= high + 0.05
    assert len(searched.lower.vectors.action) <= 4


def test_the_vectors_listen_until_they_are_sure():
    model = tiger.make()
    found = searching(model)
    beliefs = sparse.csr_array([[0.5, 0.5], [0.85, 0.15], [0.99, 0.01], [0.01, 0.99]])
    best, _ = found.problem.score(found.lower.vectors, beliefs)
    actions = [model.actions[action] for action in found.lower.vectors.action[best]]
    assert actions == ["listen", "listen", "open-right", "open-left"]
