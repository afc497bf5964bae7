"""A seeded family of QDPs whose transitions depend on the whole history."""

from functools import cache
from typing import Any

import numpy as np
from numba import njit

from windowq.core.arrays import Floats
from windowq.core.errors import WindowqError
from windowq.core.objective import check_discount
from windowq.core.simulator import Simulator

_MOST_ENTRIES = 10**7


def optimal_q(seed: int = 0, states: int = 3, actions: int = 2) -> Floats:
    """Return Q*[state, action] of the member with these parameters, if it is not perturbed."""
    return np.random.default_rng([seed, 0]).uniform(-2, 2, (states, actions))


def make(
    seed: int = 0,
    states: int = 3,
    actions: int = 2,
    noise: float = 1.0,
    perturbation: float = 0.0,
    discount: float = 0.9,
) -> Simulator:
    """Fix q, and pay q(s, a) - β E[max q(s') | history, a], plus uniform `noise`.

    The next state follows a mixture of two random laws, which depend on the last two states.
    The weight is the share of all past actions that matched their state's number, so it keeps
    moving under drifting exploration. A `perturbation` is added to the first action's reward
    when the state has just stayed the same, and is otherwise taken from it.
    """
    if min(states, actions) < 1 or states**3 * actions > _MOST_ENTRIES:
        raise WindowqError(f"random-qdp needs states³ × actions from 1 to {_MOST_ENTRIES:,}")
    numbers = float(noise), float(perturbation), check_discount(discount)
    reset, step = _compiled(seed, states, actions, *numbers)
    return Simulator(reset, step, actions, states, discount, name="example:random-qdp")


@cache  # new functions would be compiled afresh
def _compiled(
    seed: int, states: int, actions: int, noise: float, perturbation: float, discount: float
) -> tuple[Any, Any]:
    q = optimal_q(seed, states, actions)
    random = np.random.default_rng([seed, 1])
    laws = random.dirichlet(np.ones(states), (2, states, states, actions))
    ahead, cumulative = laws @ q.max(axis=1), laws.cumsum(axis=-1)

    def reset(rng: np.random.Generator) -> Any:
        return (0, 0, 0, 0), 0

    def step(history: Any, action: int, rng: np.random.Generator) -> Any:
        before, state, matches, steps = history
        share = (matches + 1) / (steps + 2)
        expected = (1 - share) * ahead[0, before, state, action]
        expected += share * ahead[1, before, state, action]
        reward = q[state, action] - discount * expected + noise * (2 * rng.random() - 1)
        if action == 0:
            reward += perturbation if before == state else -perturbation
        law, drawn, after = int(rng.random() < share), rng.random(), 0
        while after < states - 1 and cumulative[law, before, state, action, after] < drawn:
            after += 1
        return (
            (state, after, matches + (action == state % actions), steps + 1),
            after,
            reward,
            False,
        )

    return njit(reset), njit(step)
