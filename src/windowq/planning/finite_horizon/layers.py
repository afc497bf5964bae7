"""The policy that a set of alpha vectors gives, as a graph with a layer of nodes for each period.

A node is a vector that the policy uses. Going forward from the start, each edge leads to the best
vector at the mean of the beliefs that take it. That never earns less than the vectors promise, and
is the forward step of policy graph improvement (Pajarinen and Kyrki 2017).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from windowq.core.arrays import Csr, Floats, Ints, Sparse
from windowq.core.limits import Limits
from windowq.core.model import Dynamics, Model
from windowq.core.objective import Objective
from windowq.core.periods import unrolled
from windowq.kernels.jit import lean_kernel
from windowq.planning.alpha_vectors import NONE, AlphaVectors, Scratch, best_vector
from windowq.planning.beliefs import Branches, belief_at, branch, first_beliefs, largest
from windowq.planning.partition import partitioned
from windowq.planning.reductions import penalised

_VANISHING = 1e-200  # an edge that is less likely is left out, before its weights underflow


class Unrolled:
    """A model with the period in its state. Each part lies in one period, and they are in order."""

    def __init__(self, given: Model, objective: Objective, limits: Limits) -> None:
        assert objective.horizon is not None
        self.given, self.discount, self.horizon = given, objective.discount, objective.horizon
        model, origin = penalised(unrolled(given, objective, limits, True), objective.steps)
        self.model, self.partition, renumbered = partitioned(model)
        self.period, self.origin = np.divmod(origin[np.argsort(renumbered)], len(given.states))
        self.first_symbols, self.starts, self.chance = first_beliefs(self.model)
        self.support, self.branches = int(self.partition.sizes.max()), Branches.of(self.model)
        transition, observation, reward = self.model.dynamics
        self.moves = len(transition.weight) / reward.size  # entries in a typical row
        self.symbols = len(observation.weight) / reward.size
        self.fan = min(self.moves * self.symbols, len(given.observations))
        self.most_gained = objective.steps * max(float(reward.max()), 0.0)
        self.span = float(reward.max() - reward.min(axis=0).max()) * objective.steps


class Links(NamedTuple):
    """Edges, each with the chance that it is taken. Those from the start have the parent NONE."""

    parent: Ints
    symbol: Ints  # from the start, the number of a first belief
    target: Ints
    mass: Floats


@dataclass(frozen=True)
class Layers:
    """The nodes are in the order of their periods."""

    problem: Unrolled
    vectors: AlphaVectors
    used: Ints  # the vector of each node
    links: Links
    beliefs: Sparse  # [node, state]
    mass: Floats  # the chance that each node is reached
    value: float

    @classmethod
    def of(cls, problem: Unrolled, vectors: AlphaVectors) -> "Layers":
        """Follow the vectors from the start."""
        model, first, part = problem.model, problem.partition.first, vectors.part
        offset = np.append(0, np.cumsum(problem.partition.sizes[part]))
        starts = Csr.of(sparse.diags_array(problem.chance) @ problem.starts)
        tools = np.arange(first[-1], dtype=np.uint32), problem.branches, Scratch.of(vectors)
        room, count = 2 * len(part) + len(problem.chance), NONE
        while count == NONE:
            occupancy, room = np.zeros(offset[-1]), 2 * room
            links = Links._make([*np.empty((3, room), np.int64), np.empty(room)])
            count = _follow(model.dynamics, vectors, starts, part, offset, occupancy, links, *tools)
        (place,) = np.nonzero(occupancy[: offset[vectors.first[-2]]])  # without the final state
        vector = np.searchsorted(offset, place, "right") - 1
        state, weight = place - offset[vector] + first[part[vector]], occupancy[place]
        used, node = np.unique(vector, return_inverse=True)
        mass = np.bincount(node, weight).astype(float)
        beliefs = sparse.csr_array((weight / mass[node], (node, state)), (len(used), first[-1]))
        earned = weight * model.signed_reward[state, vectors.action[vector]]
        value = float(earned @ problem.discount ** problem.period[state].astype(float))

        number = np.full(len(part) + 1, NONE)
        number[used] = np.arange(len(used))
        parent, symbol, target, flow = Links._make(column[:count] for column in links)
        inside = number[target] != NONE
        links = Links(number[parent[inside]], symbol[inside], number[target[inside]], flow[inside])
        return cls(problem, vectors, used, links, beliefs, mass, value)

    @property
    def action(self) -> Ints:
        return self.vectors.action[self.used]

    @property
    def period(self) -> Ints:
        return self.problem.period[self.beliefs.indices[self.beliefs.indptr[:-1]]]

    def thinned(self, share: float) -> "Layers":
        """Keep each part's likeliest node, and this share of the others that count the most."""
        vectors, part = self.vectors, self.vectors.part
        weight = np.zeros(len(part))
        weight[self.used] = self.mass * self.problem.discount**self.period + np.finfo(float).tiny
        likeliest = np.lexsort((-weight, part))[vectors.first[:-1]]
        others = np.setdiff1d(self.used, likeliest)
        others = others[np.argsort(-weight[others], kind="stable")[: int(share * len(others))]]
        taken = np.union1d(likeliest, others)
        return Layers.of(self.problem, AlphaVectors.joined((vectors, taken)))


@lean_kernel
def _follow(
    dynamics: Dynamics,
    vectors: AlphaVectors,
    starts: Csr,
    part: Ints,
    offset: Ints,
    occupancy: Floats,
    links: Links,
    every_state: Ints,
    out: Branches,
    scratch: Scratch,
) -> int:
    """Fill the occupancy and the links. Return their number, or NONE if there is no room."""
    first, count = vectors.partition.first, 0
    for parent in range(NONE, vectors.first[-2]):
        beliefs, rows = starts, len(starts.first) - 1
        if parent != NONE:
            states = every_state[first[part[parent]] : first[part[parent] + 1]]
            weights = occupancy[offset[parent] : offset[parent + 1]]
            if weights[largest(weights)] == 0:
                continue
            beliefs = out.beliefs
            rows = branch(dynamics, states, weights, vectors.action[parent], out)
        if count + rows > len(links.mass):
            return NONE
        for row in range(rows):
            states, weights = belief_at(beliefs, row)
            mass = 0.0
            for weight in weights:
                mass += weight
            if mass > _VANISHING:
                target = best_vector(vectors, states, weights, scratch)[0]
                for i in range(len(states)):
                    occupancy[offset[target] + states[i] - first[part[target]]] += weights[i]
                links.parent[count], links.target[count], links.mass[count] = parent, target, mass
                links.symbol[count] = row if parent == NONE else out.symbol[row]
                count += 1
    return count
