import numpy as np
import pytest
from scipy.stats import norm

import windowq as wq

FIXED = {"window": 0, "explore": "uniform", "episodes": 2, "threads": 1}


def regulator_limit(bins):
    """Section V's fixed point, by Gauss-Legendre quadrature within each cell."""
    nodes, weights = np.polynomial.legendre.leggauss(24)
    x = (-1 + (2 * np.arange(bins)[:, None] + 1 + nodes) / bins).ravel()
    push = np.array([-1, 0, 1])[:, None]
    mean, cost = (1.1 * x + 0.05 + 0.3 * push)[..., None], x**2 + 0.1 * abs(push)
    density = sum(norm.pdf(image, mean, 0.15) for image in (x, 2 - x, -2 - x))
    moves = density * np.tile(weights, bins) / bins
    invariant = np.linalg.matrix_power(moves.mean(axis=0), 1024)[0]
    member = np.repeat(np.eye(bins), len(nodes), axis=0)
    average = member.T * invariant / (invariant @ member)[:, None]
    costs, transitions, q = cost @ average.T, average @ moves @ member, np.zeros((3, bins))
    for _ in range(400):
        q = costs + 0.9 * transitions @ q.min(axis=0)
    return q.T


@pytest.mark.parametrize(("method", "tolerance"), [("counts", 0.004), ("q-learning", 0.02)])
def test_the_regulators_q_approaches_the_limit_found_by_quadrature(method, tolerance):
    limit, errors = regulator_limit(6), []
    for steps in (2e4, 8e6):
        policy = wq.learn("example:regulator", bins=6, method=method, steps=steps, **FIXED).policy
        q = [list(policy.q([x]).values()) for x in np.linspace(-5 / 6, 5 / 6, 6)]
        errors.append(np.abs(q - limit).mean() / limit.mean())
    assert errors[1] < min(tolerance, errors[0] / 3)


@pytest.mark.parametrize("name", ["regulator", "rover"])
def test_the_fine_grid_agrees_with_simulation(name):
    system = wq.load(f"example:{name}", env_arg={"discount": 0.5})
    result = wq.learn(system, bins=4, steps=2e5, **FIXED | {"episodes": 50_000})
    assert system.value(result.policy) == pytest.approx(result.value, abs=4 * result.stderr)
    assert system.optimum() < result.value


def test_the_regulators_loss_falls_faster_than_its_cells_grow():
    system = wq.load("example:regulator")
    policies = (wq.learn(system, bins=bins, steps=2e6, **FIXED).policy for bins in (2, 16))
    coarse, fine = np.array([system.value(policy) for policy in policies]) - system.optimum()
    assert 0 < fine < coarse / 8


def test_memory_pays_behind_a_noisy_channel():
    short, long = (
        wq.learn("example:thermostat", steps=1e6, **FIXED | {"window": window, "episodes": 1000})
        for window in (0, 2)
    )
    assert long.value + 4 * long.stderr < short.value - 4 * short.stderr < short.random_value
