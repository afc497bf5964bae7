"""The lower bound: point-based value iteration (PBVI; Pineau, Gordon and Thrun 2003).

The bound at a belief b is max α·b over a set of alpha vectors, each of which some policy earns.
A backup at b (`planning.backups`) makes a new vector from the old ones, which is best at b.

PBVI backs up a fixed set of beliefs in rounds. Ours alternates two steps. `extend` backs up the
beliefs of simulated episodes, last first. `iterate` links the vectors into a controller and
evaluates it, as point-based policy iteration does (Ji et al. 2007). Where the controller loops,
that does the work of many backups.

Each vector covers one part of the states (`planning.partition`). `gap` is always the present
distance between the two bounds at the start, and sets how accurate a step has to be.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from windowq.core.arrays import Csr, Floats, Ints, Sparse
from windowq.core.model import Dynamics
from windowq.kernels.jit import lean_kernel
from windowq.planning.alpha_vectors import (
    NONE,
    AlphaVectors,
    Scratch,
    best_vector,
    score,
)
from windowq.planning.backups import Backups, Workspace, write_vector
from windowq.planning.beliefs import (
    Trail,
    belief_at,
    branch,
    expectation,
    expectations,
    pick,
    record,
    uniform,
)
from windowq.planning.point_based.walks import Walker
from windowq.planning.problem import Problem


@dataclass(frozen=True)
class Tuning:
    most_entries: int = 10_000_000  # in all vectors and their links; `iterate` holds five copies
    epsilons: tuple[float, ...] = (0.05, 0.3, 1.0)  # some models need deep walks, and some wide
    evaluation_cost: float = 4.0  # of a controller, at most, in units of the backups that made it
    negligible: float = 0.03  # of the gap: the error allowed from ignoring unlikely states
    deepest: int = 200  # steps of a walk, however near 1 the discount is


TUNING = Tuning()


class LowerBound:
    """Alpha vectors, each with a witness: a belief at which it is the best."""

    def __init__(self, problem: Problem, action: int, values: Floats, for_policy: bool) -> None:
        """Begin with the policy that repeats `action`, and earns `values`.

        `for_policy` spares the vectors that the bound's own policy uses, which slows the bound.
        """
        self.for_policy = for_policy
        self.problem, self.partition = problem, problem.partition
        self.walker = Walker(problem, TUNING.deepest)
        fan = np.bincount(self.partition.part, problem.fan).clip(0, len(problem.model.observations))
        self.footprint = self.partition.sizes + fan
        self.vectors = AlphaVectors.constant(self.partition, np.ones(len(fan), np.int64), 0.0)
        self.vectors.values[:], self.vectors.action[:] = values, action
        self.witnesses = self.recent = self.partition.uniform_beliefs()
        self.essential = sparse.vstack([self.witnesses, problem.starts], "csr")

    @property
    def value(self) -> float:
        """The bound at the start."""
        problem, starts = self.problem, len(self.problem.chance)
        best, value = np.full(starts, NONE), np.zeros(starts)
        score(
            self.vectors, Csr.of(problem.starts), best, value, Scratch.of(self.vectors), 0, starts
        )
        return float(problem.chance @ value)

    def extend(self, upper_q: Floats, offered: Sparse, gap: float) -> None:
        """Back up newly sampled beliefs, and some that the upper bound has `offered`."""
        old = self.vectors._replace(negligible=self._negligible(gap))
        wanted = 40 + len(old.action) // 3
        explored = self.explore(old, upper_q, gap, wanted)
        beliefs = sparse.vstack([explored, offered[: wanted // 2]], "csr")
        room = np.cumsum(self.footprint[self.partition.part_of(beliefs)])
        beliefs = beliefs[: np.count_nonzero(room <= TUNING.most_entries // 2)][::-1]
        vectors = self.problem.extended(old, upper_q, beliefs)._replace(negligible=old.negligible)
        recent = sparse.vstack([beliefs, self.recent], "csr")[: 1000 + 2 * len(old.action)]
        self.recent = recent[: np.count_nonzero(recent.indptr[1:] <= TUNING.most_entries // 10)]
        witnesses = [self.witnesses, beliefs]
        if self.for_policy:
            witnesses.insert(0, self.explore(vectors, upper_q, gap, len(vectors.action), (0.0,)))
        self._prune(vectors, sparse.vstack(witnesses, "csr"))

    def iterate(self, upper_q: Floats, gap: float) -> None:
        """Improve every vector at its witness, evaluate the controller, and keep what gains."""
        old, every = self.vectors, np.arange(len(self.vectors.action))
        rough = old._replace(negligible=self._negligible(gap))
        new = self._evaluate(self.problem.back_up(rough, upper_q, self.witnesses), gap)
        if new is not None:
            self._prune(AlphaVectors.joined((new, every), (old, every)), self.witnesses)

    def _negligible(self, gap: float) -> float:
        """Return a share of a belief to ignore. It is random, so slow drifts are seen at times."""
        problem = self.problem
        finer = (1 - problem.discount) ** (problem.rng.random() ** 3)
        return float(finer * TUNING.negligible * gap / (np.ptp(self.vectors.values) + gap))

    def explore(
        self,
        vectors: AlphaVectors,
        upper_q: Floats,
        gap: float,
        wanted: int,
        epsilons: tuple[float, ...] = TUNING.epsilons,
    ) -> Sparse:
        """Return about `wanted` beliefs, in the order in which ε-greedy episodes meet them."""
        problem = self.problem
        starts = self.walker.draw_starts(self.walker.walks_for(wanted))
        epsilon = problem.rng.choice(epsilons, len(starts))
        scratch = problem.scratch(vectors)
        shared = problem.model.dynamics, problem.discount, upper_q, vectors
        limits = self.walker.depth, gap / 100, self._negligible(gap)

        def sampling(trail: Trail, counter: Ints, thread: int, first: int, last: int) -> None:
            episodes = Csr.of(problem.starts), starts[first:last], epsilon[first:last]
            tools = problem.spaces[thread], counter, scratch[thread]
            _sample_beliefs(*shared, *episodes, *limits, trail, *tools)

        actions = len(problem.model.actions)
        cost = (1 + actions * epsilon.mean()) * problem.branch_cost(
            self.walker.support, 3 * actions
        )
        return self.walker.collect(sampling, len(starts), cost)[0]

    def _evaluate(self, backups: Backups, gap: float) -> AlphaVectors | None:
        """Evaluate the controller by value iteration. Return None if the budget runs out."""
        problem, discount, old = self.problem, self.problem.discount, self.vectors
        part = old.part
        vectors, later = (
            old._replace(values=old.values.copy(), action=backups.action) for _ in range(2)
        )

        def job(thread: int, first: int, last: int) -> None:
            shared = problem.model.dynamics, discount, vectors, backups, part, later
            _follow_links(*shared, problem.spaces[thread], first, last)

        # Sparse beliefs are backed up far faster than whole vectors, and then sweeps do not pay.
        support = self.witnesses.nnz / len(part)
        backup = len(problem.model.actions) * problem.branch_cost(support, old.width)
        affordable = TUNING.evaluation_cost * backup / problem.vector_cost(old)
        for _ in range(int(np.clip(min(0.5 / (1 - discount), affordable), 4, 200))):
            if not problem.workers.run("evaluation", job, len(part), problem.vector_cost(old)):
                return None
            rise = np.subtract(later.values, vectors.values, out=vectors.values)
            vectors, later = later, vectors
            if np.ptp(rise) <= gap * (1 - discount) / 100:
                break
        # If every value rose by d or more, the controller's lie βd / (1 - β) further up.
        vectors.values[:] += max(rise.min(), 0.0) * discount / (1 - discount)
        return vectors

    def _prune(self, vectors: AlphaVectors, witnesses: Sparse) -> None:
        """Prune to the vectors that are best at a uniform, first, witness or recent belief."""
        beliefs = sparse.vstack([self.essential, witnesses, self.recent], "csr")
        best, _ = self.problem.score(vectors, beliefs)
        self.vectors = vectors
        if self.problem.budget.over:
            return
        rows = np.sort(np.unique(best, return_index=True)[1])
        part = self.partition.part_of(beliefs)[rows]
        spare = np.where(rows < self.essential.shape[0], 0, self.footprint[part])
        kept = np.cumsum(spare) <= TUNING.most_entries
        # A stable order leaves the vector for each part's uniform belief in column 0.
        rows = rows[kept][np.argsort(part[kept], kind="stable")]
        self.vectors, self.witnesses = AlphaVectors.joined((vectors, best[rows])), beliefs[rows]


@lean_kernel
def _follow_links(
    dynamics: Dynamics,
    discount: float,
    vectors: AlphaVectors,
    backups: Backups,
    part: Ints,
    later: AlphaVectors,
    space: Workspace,
    first: int,
    last: int,
) -> None:
    """Take one step of value iteration for the controller whose nodes are the vectors."""
    for i in range(first, last):
        write_vector(dynamics, discount, vectors, backups, i, later, part[i], i, space)


@lean_kernel
def _sample_beliefs(
    dynamics: Dynamics,
    discount: float,
    upper_q: Floats,
    vectors: AlphaVectors,
    beliefs: Csr,
    starts: Ints,
    epsilon: Floats,
    depth: int,
    tolerance: float,
    negligible: float,
    trail: Trail,
    space: Workspace,
    counter: Ints,
    scratch: Scratch,
) -> None:
    """Simulate an episode from each start, and record its beliefs until the bounds meet.

    It follows the best vector, but with probability `epsilon` looks one step ahead to `upper_q`.
    That step lets it see what an observation is worth.
    """
    out, actions = space.branches, len(space.upper)
    for episode in range(len(starts)):
        states, weights = belief_at(beliefs, starts[episode])
        for _ in range(depth):
            if not record(trail, states, weights, negligible):
                return
            states, weights = belief_at(trail.beliefs, trail.length[0] - 1)
            vector, low = best_vector(vectors, states, weights, scratch)
            if expectations(upper_q, states, weights, space.upper) - low <= tolerance:
                break
            best, top, count = vectors.action[vector], -np.inf, 0
            first = 0 if uniform(counter) < epsilon[episode] else actions
            for turn in range(first, actions + 1):  # the last turn takes the action
                action = turn if turn < actions else best
                count = branch(dynamics, states, weights, action, out)
                value = expectation(dynamics.reward, action, states, weights)
                for k in range(count if turn < actions else 0):
                    after, odds = belief_at(out.beliefs, k)
                    value += discount * expectations(upper_q, after, odds, space.upper)
                if value > top:
                    best, top = action, value
            states, weights = belief_at(out.beliefs, pick(out.mass[:count], counter))
