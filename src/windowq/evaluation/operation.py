"""The figures that a policy is budgeted by: how often things happen, and how its total varies.

Shares of steps are discounted as the value is: the law d solves d = (1 - β) start + β d P. For any
vector, the distance from d in total variation is at most its residual over 1 - β, and shares are
only given where that check passes.

The variance of the total from a pair solves W = β² Var(V(next pair)) + β² P W (Sobel 1982). That
is the value of the same chain at the discount β², so it passes the gate of every exact value.
With a horizon, or at discount 1, both are plain sums over the steps.
"""

from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from windowq.core.arrays import Csr, Floats
from windowq.core.budget import Budget
from windowq.core.labels import Label, Labels
from windowq.core.model import Model
from windowq.core.objective import Objective
from windowq.evaluation.certificate import NARROW
from windowq.evaluation.pair_chain import PairChain
from windowq.kernels.chains import Chain, settled_change
from windowq.sources.behaviour import Behaviour

_OVER = 1e-16  # the chance that an episode is still going, below which it counts as over


def shares(labels: Labels, weights: Floats) -> dict[Label, float]:
    """Return the share of each label that occurs, the commonest first."""
    order, total = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)], weights.sum()
    return {labels[index]: float(weights[index] / total) for index in order.tolist()}


def operating_figures(
    model: Model,
    behaviour: Behaviour,
    chain: PairChain,
    objective: Objective,
    threads: int,
    budget: Budget,
) -> dict[str, Any]:
    """Return those fields of an `Evaluation` that pass their checks."""
    if objective.discounted:
        spread = _spread(chain, objective, threads, budget)
        law = _occupancy(chain, objective.discount, budget)
    else:
        law, spread = _summed(chain, objective, budget)
    found: dict[str, Any] = {"spread": spread}
    if law is None:
        return found
    taken, seen = np.zeros(len(model.actions)), np.zeros(len(model.observations))
    for action, (moves, channel) in enumerate(
        zip(model.transition, model.observation, strict=True)
    ):
        weights = law * behaviour.probabilities[chain.node, action]
        states = np.bincount(chain.state, weights, len(model.states))
        taken[action], seen = states.sum(), seen + states @ moves @ channel
    found["action_shares"] = shares(model.actions, taken)
    return found | {"observation_shares": shares(model.observations, seen)}


def _occupancy(chain: PairChain, discount: float, budget: Budget) -> Floats | None:
    """Return the discounted law of the pairs, if its residual is small enough."""
    law = (1 - discount) * chain.visits(discount, NARROW, budget)
    residual = (1 - discount) * chain.start + discount * (law @ chain.acting @ chain.seeing) - law
    return law if np.abs(residual).sum() <= NARROW * (1 - discount) else None


def _spread(chain: PairChain, objective: Objective, threads: int, budget: Budget) -> float | None:
    """Return the standard deviation of the discounted total."""
    discount = objective.discount
    solver = Chain([Csr.of(chain.acting), Csr.of(chain.seeing)], discount, threads=threads)
    values, _ = solver.solve(chain.reward, settled_change(chain.reward, discount), None, budget)
    if chain.value(objective, threads, budget, values).exact is None:
        return None
    values = values - chain.start @ values  # so that the squares do not cancel
    ahead, squares = (chain.acting @ (chain.seeing @ each) for each in (values, values**2))
    local = discount**2 * np.maximum(squares - ahead**2, 0)
    variance = replace(chain, reward=local).value(Objective(discount**2), threads, budget).exact
    return None if variance is None else max(variance + float(chain.start @ values**2), 0) ** 0.5


def _summed(
    chain: PairChain, objective: Objective, budget: Budget
) -> tuple[Floats | None, float | None]:
    """Return the occupancy and the spread as plain sums, to the horizon or the episode's end."""
    law, occupancy = chain.start, np.zeros(len(chain.start))
    earned = np.zeros(len(law))  # the total so far, times the chance of being in each pair
    mean = square = 0.0
    for step in count():
        law, weight = law * chain.live, objective.discount**step
        if step == objective.horizon or law.sum() < _OVER:
            break
        if budget.over:
            return None, None
        paid, occupancy = weight * chain.reward, occupancy + weight * law
        mean, square = mean + float(law @ paid), square + float((2 * earned + law * paid) @ paid)
        law, earned = np.array([law, earned + law * paid]) @ chain.acting @ chain.seeing
    return occupancy, max(square - mean**2, 0) ** 0.5
