"""R[s, a] from a reward that may also depend on the next state and the observation."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from windowq.core.arrays import Floats, Sparse
from windowq.core.limits import Limits
from windowq.core.model import Model

Payoff = Callable[[list[Any]], Floats]  # of [action, states, next states, observations]

_OUTCOMES_AT_ONCE = 1 << 20


def expected_reward(
    model: Model, payoff: Payoff, limits: Limits, *, on_next_state: bool, on_observation: bool
) -> Floats:
    """Return R[s, a] = Σ T[a][s, s'] O[a][s', y] payoff(a, s, s', y), over possible s' and y.

    What the payoff does not depend on is not summed over, and is passed to it as 0.
    """
    states = np.arange(len(model.states))
    tables = list(zip(model.transition, model.observation, strict=True))
    if on_observation:
        outcomes = sum(int(np.diff(seen.indptr)[moves.indices].sum()) for moves, seen in tables)
        limits.check("entries", outcomes, "the outcomes that rewards are averaged over")

    reward = np.empty((len(states), len(tables)))
    for action, (moves, seen) in enumerate(tables):
        if on_observation or on_next_state:
            before, after = np.repeat(states, np.diff(moves.indptr)), moves.indices
            if on_observation:
                paid = _over_observations(payoff, action, before, after, seen)
            else:
                paid = payoff([action, before, after, 0])
            reward[:, action] = np.bincount(before, moves.data * paid)
        else:
            reward[:, action] = payoff([action, states, 0, 0])
    return reward


def _over_observations(
    payoff: Payoff, action: int, before: Any, after: Any, observation: Sparse
) -> Floats:
    batch = np.cumsum(np.diff(observation.indptr)[after]) // _OUTCOMES_AT_ONCE
    paid = np.empty(len(after))
    for low, high in pairwise([0, *np.flatnonzero(np.diff(batch)) + 1, len(after)]):
        seen = observation[after[low:high]].tocoo()
        move = low + seen.row
        amounts = payoff([action, before[move], after[move], seen.col])
        paid[low:high] = np.bincount(seen.row, seen.data * amounts)
    return paid
