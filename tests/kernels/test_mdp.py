import itertools

import numpy as np
import pytest
from scipy import sparse

from windowq.core.arrays import Csr
from windowq.kernels.chains import Chain, settled_change
from windowq.kernels.finite_mdp import FiniteMdp


@pytest.mark.parametrize("leaky", [False, True])
@pytest.mark.parametrize("discount", [0, 0.5, 0.99, 0.9999])
@pytest.mark.parametrize("seed", range(3))
def test_the_solver_finds_the_best_of_all_policies(seed, discount, leaky):
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet(np.full(5, 0.1), (5, 3))
    moves[0] = np.eye(5)[0]  # an absorbing state makes mixing as slow as it can be
    moves[1] *= 0.5 if leaky else 1
    reward = rng.normal(size=(5, 3))
    states = np.arange(5)
    best = np.max(
        [
            np.linalg.solve(np.eye(5) - discount * moves[states, choice], reward[states, choice])
            for choice in itertools.product(range(3), repeat=5)
        ],
        axis=0,
    )
    mdp = FiniteMdp(Csr.of(sparse.csr_array(moves.reshape(15, 5))), reward, discount, leaky)
    np.testing.assert_allclose(mdp.solve(), best, atol=1e-10 / (1 - discount))


def test_a_periodic_chain_has_its_closed_form_value_on_any_number_of_threads():
    states, discount = 400_000, 0.8
    ring = sparse.csr_array(sparse.eye_array(states, k=1) + sparse.eye_array(states, k=1 - states))
    rewards = np.tile([1.0, 0.0], states // 2)
    one, two = (
        Chain([Csr.of(ring)], discount, threads=threads).values(
            rewards, settled_change(rewards, discount)
        )
        for threads in (1, 2)
    )
    np.testing.assert_allclose(one[:2], np.array([1, discount]) / (1 - discount**2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize("seed", range(30))
def test_rounding_errors_on_a_cycle_do_not_keep_the_solver_going(seed):
    rewards = 80 - np.random.default_rng(seed).random((2, 1))
    mdp = FiniteMdp(Csr.of(sparse.csr_array(np.eye(2)[::-1])), rewards, 0.95)
    expected = (rewards[:, 0] + 0.95 * rewards[::-1, 0]) / (1 - 0.95**2)
    np.testing.assert_allclose(mdp.solve(tolerance=0), expected, rtol=1e-12)
