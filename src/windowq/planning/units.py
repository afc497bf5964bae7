"""Planning for many units at once: filter each one's belief, and search from all of them.

The beliefs become the start of one model, in which the first observation names the belief. Both
bounds of the point-based search hold at every start, so each unit gets its own.
"""

from dataclasses import dataclass
from functools import cache, reduce
from hashlib import sha256
from itertools import chain
from operator import add

import numpy as np
from scipy import sparse

from windowq.core.arrays import Bools, Floats, Ints, Sparse
from windowq.core.budget import Budget
from windowq.core.model import Dynamics, Model
from windowq.core.steps import BEGIN, START
from windowq.kernels.jit import lean_kernel
from windowq.kernels.threads import divided, side_by_side
from windowq.planning.beliefs import Branches, belief_at, predict
from windowq.planning.point_based.search import BoundSearch
from windowq.planning.problem import Problem

_TURN = 1e8  # operations between two weightings of the beliefs
_DIGITS = 12  # beliefs that agree in these are one
_SHARED_STATES = 200  # with fewer, a unit costs mostly Python, which threads cannot share


@dataclass(frozen=True)
class Advice:
    """By belief, in maximised units. Some policy that begins with `action` earns `low`."""

    action: Ints
    low: Floats
    high: Floats  # which no policy exceeds


def filtered(
    model: Model, action: Ints, symbol: Ints, first: Ints, last: Ints, threads: int = 1
) -> tuple[Sparse, Ints, Bools]:
    """Return the distinct final beliefs of some histories, and which is each one's.

    The last array marks the histories that cannot occur. There the filter starts again, from
    all the states that can give the impossible observation.
    """
    size, impossible = len(model.states), np.zeros(len(last), bool)
    channel = reduce(add, model.observation).T.tocsr()
    opening = channel if model.start_observation is None else model.start_observation.T.tocsr()
    distinct: dict[bytes, tuple[Ints, Floats]] = {}

    @cache
    def prior(taken: int, seen: int) -> tuple[Ints, Floats]:
        """Return the belief after a first observation, or after any action and an observation."""
        law = model.start if taken == BEGIN else np.ones(size)
        if seen != START:
            law = law * (opening if taken == BEGIN else channel)[[seen]].toarray()[0]
        return np.flatnonzero(law), law[law > 0] / (law.sum() or 1)

    def keys_of(units: range) -> list[bytes]:
        """Add some units' beliefs to `distinct`."""
        space, states, weights = Branches.of(model), np.empty(size, np.uint32), np.empty(size)
        keys = []
        for unit in units:
            entry, end = int(first[unit]), int(last[unit]) + 1
            support, law = prior(BEGIN, symbol[entry])
            while entry < end:
                if len(support) == 0:
                    impossible[unit], (support, law) = True, prior(0, symbol[entry])
                    support, law = (support, law) if len(support) else prior(0, START)
                states[: len(support)], weights[: len(support)] = support, law
                steps = action, symbol, entry + 1, end
                entry, count = _filter(model.dynamics, *steps, states, weights, len(support), space)
                support = support[:0]
            order = np.argsort(states[:count])
            support, law = states[order], weights[order]
            keys.append(sha256(support.tobytes() + law.round(_DIGITS).tobytes()).digest())
            distinct.setdefault(keys[-1], (support, law))
        return keys

    runs = divided(len(last), threads if size >= _SHARED_STATES else 1)
    numbers: dict[bytes, int] = {}
    which = [numbers.setdefault(key, len(numbers)) for key in chain(*side_by_side(keys_of, runs))]
    supports, laws = zip(*map(distinct.pop, numbers), strict=True)
    arrays = np.concatenate(laws), np.concatenate(supports), np.cumsum([0, *map(len, laws)])
    return sparse.csr_array(arrays, shape=(len(numbers), size)), np.array(which), impossible


def plan_for(
    model: Model, beliefs: Sparse, discount: float, budget: Budget, threads: int
) -> Advice:
    """Tighten the bounds at these beliefs, until they meet or the budget is spent."""
    problem = Problem(_starting_at(model, beliefs), discount, budget, threads)
    search = BoundSearch(problem)
    lower, upper = search.lower, search.upper
    while True:
        found = search.run(Budget(total_work=_TURN, parent=budget))
        with problem.workers.under(Budget()):
            best, low = problem.score(lower.vectors, problem.starts)
        high = upper.points.q[upper.roots].max(axis=1)
        rounding = max(lower.value - found.low, found.high - upper.value)
        # The search draws its starts by these chances, so it turns to the widest gaps.
        gaps = np.maximum(high - low, found.precision / 10)
        problem.chance = gaps / gaps.sum()
        if budget.over or search.closed:
            return Advice(lower.vectors.action[best], low - rounding, high + rounding)


def _starting_at(model: Model, beliefs: Sparse) -> Model:
    """Return the model whose start is one of the beliefs, and shows which by a new observation."""
    count, size = beliefs.shape
    start = beliefs.sum(axis=0)
    shown = sparse.diags_array(1 / np.where(start > 0, start, 1)) @ beliefs.T
    unused = sparse.csr_array((start == 0)[:, np.newaxis] * 1.0)  # every row must sum to 1
    old = sparse.csr_array((size, len(model.observations)))
    new = sparse.csr_array((size, count + 1))
    return Model(
        model.transition,
        [sparse.hstack([channel, new]) for channel in model.observation],
        model.signed_reward,
        start=start / start.sum(),
        start_observation=sparse.hstack([old, shown, unused]),
    )


@lean_kernel
def _filter(
    dynamics: Dynamics,
    action: Ints,
    symbol: Ints,
    entry: int,
    end: int,
    states: Ints,
    weights: Floats,
    count: int,
    space: Branches,
) -> tuple[int, int]:
    """Update a belief of `count` states in place. Stop at an entry that cannot occur."""
    for step in range(entry, end):
        offset = action[step] * len(space.predicted)
        reached = predict(dynamics.transition, states[:count], weights[:count], offset, space)
        count, mass = 0, 0.0
        for state in space.reached[:reached]:
            symbols, odds = belief_at(dynamics.observation, offset + state)
            weight = 0.0
            for k in range(len(symbols)):
                weight += odds[k] * (symbols[k] == symbol[step])
            weight *= space.predicted[state]
            states[count], weights[count], space.predicted[state] = state, weight, 0.0
            count, mass = count + (weight > 0), mass + weight
        if count == 0:
            return step, 0
        for i in range(count):
            weights[i] /= mass
    return end, count
