"""A check of a model by the log itself: the doubly robust correction (Kallus and Uehara 2020).

Let v be what a model says that a policy earns after a history. If the model is right, the residual

    δ = r + β v' - v

has the mean 0 over the logged steps that took the policy's action. Whatever the model, the true
value is its prediction plus the sum of δ over the policy's own steps. Logged steps stand in for
those of the same node, so the correction is Σ visits(node) × mean δ(node).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from windowq.core.arrays import Csr, Floats, Ints, Sparse
from windowq.core.model import Dynamics, Model
from windowq.core.steps import BEGIN, END
from windowq.evaluation.off_policy.logged import Logged
from windowq.kernels.jit import inline, lean_kernel


@dataclass(frozen=True)
class Residuals:
    """By step of the sample, for one policy."""

    node: Ints  # where the policy would have been
    advice: Ints  # what it would have done
    value: Floats  # v
    backed_up: Floats  # r + β v', after the action that was really taken

    def correction(self, logged: Logged, visits: Floats) -> Floats:
        """Return each step's term of the correction. Their squares add up to its variance."""
        followed = self.advice == logged.action
        count = np.bincount(self.node, followed, len(visits))
        return followed * (visits / np.maximum(count, 1))[self.node] * (self.backed_up - self.value)


def values_along(model: Model, logged: Logged, node: Ints, values: Sparse) -> Floats:
    """Return v after each entry of the sample, given its node, and values [node, state]."""
    block, states = logged.sample, len(model.states)
    state, symbol, chance = model.first_step
    opening = sparse.csr_array((chance, (symbol + 1, state)), (len(model.observations) + 1, states))
    tables = model.dynamics, Csr.of(opening), Csr.of(values.sorted_indices())
    room: Any = (
        np.empty(states, np.int64),
        np.empty(states),
        np.empty(states, np.int64),
        np.zeros(states),
    )
    found = np.zeros(len(node))
    _filter(*tables, block.action, block.symbol, node, found, *room)
    return found


@lean_kernel
def _filter(
    model: Dynamics,
    opening: Csr,
    values: Csr,
    action: Ints,
    symbol: Ints,
    node: Ints,
    found: Floats,
    state: Ints,
    belief: Floats,
    reached: Ints,
    ahead: Floats,
) -> None:
    """Keep the belief as a list of states. A step that the model rules out leaves it as it was."""
    moves, states, size = model.transition, len(belief), 0
    for entry in range(len(action)):
        if symbol[entry] == END:
            continue
        count = 0
        for i in range(1 if action[entry] == BEGIN else size):
            table, weight, row = opening, 1.0, np.int64(symbol[entry] + 1)
            if action[entry] != BEGIN:
                table, weight, row = moves, belief[i], action[entry] * states + state[i]
            for move in range(table.first[row], table.first[row + 1]):
                after = table.column[move]
                if ahead[after] == 0:
                    reached[count], count = after, count + 1
                ahead[after] += max(weight * table.weight[move], 1e-300)
        kept = 0
        for i in range(count):
            after = reached[i]
            weight, ahead[after] = ahead[after], 0.0
            if action[entry] != BEGIN:
                weight *= _entry(model.observation, action[entry] * states + after, symbol[entry])
            if weight > 0:
                state[kept], belief[kept], kept = after, weight, kept + 1
        size, mass = kept or size, 0.0
        for i in range(size):
            mass += belief[i]
        for i in range(size):
            belief[i] /= mass
            found[entry] += belief[i] * _entry(values, np.int64(node[entry]), state[i])


@inline
def _entry(matrix: Csr, row: Any, column: Any) -> Any:
    low, end = np.int64(matrix.first[row]), np.int64(matrix.first[row + 1])
    high = end
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if matrix.column[middle] < column else (low, middle)
    return matrix.weight[low] if low < end and matrix.column[low] == column else 0.0
