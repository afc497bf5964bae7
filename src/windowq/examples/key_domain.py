"""The key domain of Majeed and Hutter: a QDP that need never become stationary.

Their slides give no numbers, so these are a reconstruction.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import njit

from windowq.core.arrays import Floats
from windowq.core.objective import check_discount
from windowq.core.simulator import Simulator

_LEAST_ACCEPTANCE = 0.01


def optimal_q(discount: float = 0.9) -> Floats:
    """Return Q*[state, key], which is the same after every history."""
    return np.array([[3, 3 * discount - 3], [discount - 3, 1]])


def make(discount: float = 0.9) -> Simulator:
    """The right key is the state's number. A wrong one pays -3, and keeps the state.

    A right key keeps the state with probability p, the share of past keys that were right, and
    otherwise switches it. Its reward depends on p so that Q* does not.
    """
    reset, step = _compiled(check_discount(discount))
    return Simulator(reset, step, 2, 2, discount, name="example:key-domain")


@cache  # new functions would be compiled afresh
def _compiled(discount: float) -> tuple[Any, Any]:
    def reset(rng: np.random.Generator) -> Any:
        return (0, 0, 0), 0

    def step(history: Any, key: int, rng: np.random.Generator) -> Any:
        state, right, keys = history
        if key != state:
            return (state, right, keys + 1), state, -3.0, False
        p = max(right / keys, _LEAST_ACCEPTANCE) if keys else 1.0
        if state == 0:
            reward = 3 - discount - 2 * discount * p
        else:
            reward = 1 - 3 * discount + 2 * discount * p
        after = state if rng.random() < p else 1 - state
        return (after, right + 1, keys + 1), after, reward, False

    return njit(reset), njit(step)
