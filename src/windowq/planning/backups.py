"""The point-based backup of PBVI (Pineau, Gordon and Thrun 2003).

At a belief b it chooses an action a, and for each observation y the vector α_y that is best at
the next belief. They make the vector

    α(s) = R(s, a) + β Σ T(s' | s, a) O(y | s', a) α_y(s').

If each α_y can be earned, so can α. So the choices affect a bound's quality, never its truth.
Ours skips the actions that an upper bound on Q rules out.
"""

from typing import NamedTuple

import numpy as np

from windowq.core.arrays import Csr, Floats, Ints
from windowq.core.model import Dynamics, Model
from windowq.kernels.jit import inline, lean_kernel
from windowq.planning.alpha_vectors import NONE, AlphaVectors, Scratch, best_vector, row_of
from windowq.planning.beliefs import Branches, belief_at, branch, expectation, expectations, largest


class Backups(NamedTuple):
    """For each of some beliefs, an action, its value, and the vector after each observation."""

    action: Ints
    value: Floats
    first: Ints  # where the links of each belief begin
    length: Ints
    symbol: Ints
    vector: Ints

    @classmethod
    def of(cls, room: Ints) -> "Backups":
        """Make room for `room[i]` links from belief i."""
        action, length = np.zeros((2, len(room)), np.int64)
        symbol, vector = np.empty((2, room.sum()), np.uint32)
        return cls(action, np.zeros(len(room)), np.cumsum(room) - room, length, symbol, vector)

    def links(self) -> tuple[Ints, Ints, Ints]:
        """Return the belief, the symbol and the vector of every link."""
        belief = np.repeat(np.arange(len(self.length)), self.length)
        skipped = self.first - (np.cumsum(self.length) - self.length)
        place = np.arange(len(belief)) + skipped[belief]
        return belief, self.symbol[place], self.vector[place]


class Workspace(NamedTuple):
    """One thread's working space."""

    branches: Branches
    upper: Floats  # by action
    trial: Ints  # by branch
    link: Ints  # by symbol; all zero between calls, so unforeseen symbols lead to column 0
    future: Floats  # by state; all NaN between calls

    @classmethod
    def of(cls, model: Model) -> "Workspace":
        trial, link = np.zeros((2, len(model.observations)), np.uint32)
        future = np.full(len(model.states), np.nan)
        return cls(Branches.of(model), np.zeros(len(model.actions)), trial, link, future)


@lean_kernel
def back_up(
    dynamics: Dynamics,
    discount: float,
    upper_q: Floats,
    vectors: AlphaVectors,
    beliefs: Csr,
    backups: Backups,
    slot: Ints,
    space: Workspace,
    scratch: Scratch,
    first: int,
    last: int,
) -> None:
    """Back up each belief. Write the vector to its slot if it gains, and else clear the slot."""
    out = space.branches
    for i in range(first, last):
        states, weights = belief_at(beliefs, i)
        expectations(upper_q, states, weights, space.upper)
        action, top, before = largest(space.upper), -np.inf, np.inf
        if slot[i] >= 0:
            incumbent, before = best_vector(vectors, states, weights, scratch)
            action = vectors.action[incumbent]
        while space.upper[action] > top:
            count = branch(dynamics, states, weights, action, out)
            value = expectation(dynamics.reward, action, states, weights)
            for k in range(count):
                next_states, next_weights = belief_at(out.beliefs, k)
                space.trial[k], worth = best_vector(vectors, next_states, next_weights, scratch)
                value += discount * worth
            if value > top:
                top, backups.action[i], backups.length[i] = value, action, count
                for k in range(count):
                    backups.symbol[backups.first[i] + k] = out.symbol[k]
                    backups.vector[backups.first[i] + k] = space.trial[k]
            space.upper[action] = -np.inf
            action = largest(space.upper)
        backups.value[i] = top
        if top > before:
            part = vectors.partition.part[states[0]]
            write_vector(dynamics, discount, vectors, backups, i, vectors, part, slot[i], space)
        else:
            slot[i] = NONE


@inline
def write_vector(
    dynamics: Dynamics,
    discount: float,
    vectors: AlphaVectors,
    backups: Backups,
    belief: int,
    target: AlphaVectors,
    part: int,
    slot: int,
    space: Workspace,
) -> None:
    """Compute the α of one belief's backup on a part, into a slot of `target`."""
    action, partition = backups.action[belief], vectors.partition
    links = range(backups.first[belief], backups.first[belief] + backups.length[belief])
    for k in links:
        space.link[backups.symbol[k]] = backups.vector[k]
    offset, reached = action * len(space.future), 0
    for state in range(partition.first[part], partition.first[part + 1]):
        targets, chances = belief_at(dynamics.transition, offset + state)
        total = 0.0
        for j in range(len(targets)):
            future = space.future[targets[j]]
            if np.isnan(future):
                symbols, odds = belief_at(dynamics.observation, offset + targets[j])
                row, future = vectors.values[row_of(vectors, targets[j])], 0.0
                base = vectors.first[partition.part[targets[j]]]
                for k in range(len(symbols)):
                    future += odds[k] * row[np.uint64(max(space.link[symbols[k]] - base, 0))]
                space.future[targets[j]], space.branches.reached[reached] = future, targets[j]
                reached += 1
            total += chances[j] * future
        value = dynamics.reward[state, action] + discount * total
        target.values[row_of(target, state)][slot - target.first[part]] = value
    target.action[slot] = action
    for state in space.branches.reached[:reached]:
        space.future[state] = np.nan
    for k in links:
        space.link[backups.symbol[k]] = 0
