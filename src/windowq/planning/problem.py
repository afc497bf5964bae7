"""What the planner's methods share: the model, where it starts, and the means to work on it."""

from typing import NamedTuple

import numpy as np

from windowq.core.arrays import Csr, Floats, Ints, Sparse
from windowq.core.budget import Budget
from windowq.core.clock import clock
from windowq.core.model import Model
from windowq.planning.alpha_vectors import NONE, AlphaVectors, Scratch, score
from windowq.planning.backups import Backups, Workspace, back_up
from windowq.planning.beliefs import first_beliefs
from windowq.planning.partition import partitioned
from windowq.planning.workers import Job, Workers

# An interpreted call cannot be cut short. It is brief only on a tiny model, early in its search.
_TINY_ENTRIES, _EARLY_SECONDS = 1_000, 1.0


class Chain(NamedTuple):
    """Beliefs to back up in order. A backup fills its slot in the vectors, or sets it to NONE."""

    vectors: AlphaVectors
    beliefs: Sparse
    slot: Ints


class Problem:
    """A model at some discount. Its states are renumbered, so that each part's lie together."""

    def __init__(
        self, model: Model, discount: float, budget: Budget, threads: int = 1, seed: int = 0
    ) -> None:
        self.model, self.partition, self.renumbered = partitioned(model)
        self.discount, self.workers = discount, Workers(budget, threads)
        self.first_symbols, self.starts, self.chance = first_beliefs(self.model)
        self.support = int(self.partition.sizes.max())  # of any reachable belief
        transition, observation, reward = self.model.dynamics
        self.floor = float(reward.min()) / (1 - discount)  # no value is lower
        # The range of the optimal values, without the penalty of an action that is best avoided.
        self.span = float(reward.max() - reward.min(axis=0).max()) / (1 - discount)
        self.moves = len(transition.weight) / reward.size  # entries in a typical row
        self.symbols = len(observation.weight) / reward.size
        tiny = len(transition.weight) + len(observation.weight) <= _TINY_ENTRIES
        self.interpreted_until = clock() + _EARLY_SECONDS if tiny else -np.inf
        self.fan = self._fan()
        self.rng = np.random.default_rng(seed)
        self.spaces = [Workspace.of(self.model) for _ in range(threads)]

    @property
    def budget(self) -> Budget:
        return self.workers.budget

    def counter(self) -> Ints:
        """Return a new random stream for a kernel."""
        return self.rng.integers(2**64, size=1, dtype=np.uint64)

    def weighted_order(self, weights: Floats) -> Ints:
        """Return the order of draws without replacement, each in proportion to its weight."""
        return np.argsort(-weights / self.rng.exponential(size=len(weights)))

    def negligible(self, gap: float) -> float:
        """Return the share of a belief that a search may overlook. No bound relies on it."""
        return min(0.05 * gap / self.span, 0.05) if self.span else 0.0

    def branch_cost(self, support: float, width: float) -> float:
        """Estimate the operations to branch a belief, and weigh `width` numbers a state after."""
        return 50 + support * (2 * self.moves + self.symbols * (8 + width / 3))

    def scratch(self, vectors: AlphaVectors) -> list[Scratch]:
        """Return room for each thread to score the vectors."""
        return [Scratch.of(vectors) for _ in self.spaces]

    def score(
        self, vectors: AlphaVectors, beliefs: Sparse, barred: Ints | None = None
    ) -> tuple[Ints, Floats]:
        """Return the best vector at each belief, and its value, unless the budget runs out."""
        rows, scratch = beliefs.shape[0], self.scratch(vectors)
        best = np.full(rows, NONE) if barred is None else barred.astype(np.int64)
        shared = vectors, Csr.of(beliefs), best, np.zeros(rows)

        def job(thread: int, first: int, last: int) -> None:
            score(*shared, scratch[thread], first, last)

        support = beliefs.nnz / max(rows, 1)
        self.workers.run("scoring", job, rows, vectors.width * (1 + support / 3) + 4 * support)
        return best, shared[-1]

    def back_up(self, vectors: AlphaVectors, upper_q: Floats, beliefs: Sparse) -> Backups:
        """Back up each belief, unless the budget runs out. `upper_q` bounds Q[s, a]."""
        rows = beliefs.shape[0]
        backups, job = self._backups(vectors, upper_q, beliefs, np.full(rows, NONE))
        self.workers.run("backups", job, rows, self._backup_cost(vectors, beliefs))
        return backups

    def back_up_in_turn(self, upper_q: Floats, *chains: Chain) -> list[Backups]:
        """Back up each chain's beliefs in order. A vector that gains serves the later ones."""
        backups, jobs = zip(
            *(self._backups(vectors, upper_q, beliefs, slot) for vectors, beliefs, slot in chains),
            strict=True,
        )
        lanes = [(job, range(len(chain.slot))) for job, chain in zip(jobs, chains, strict=True)]
        costs = [
            self._backup_cost(*chain[:2]) + self.vector_cost(chain.vectors) for chain in chains
        ]
        self.workers.run_lanes("chain", lanes, sum(costs) / len(costs))
        return list(backups)

    def chain(self, vectors: AlphaVectors, beliefs: Sparse) -> Chain:
        """Return a copy of the vectors with an empty slot for each belief."""
        longer, slot = vectors.with_slots(self.partition.part_of(beliefs), self.floor)
        return Chain(longer, beliefs, slot)

    def extended(self, vectors: AlphaVectors, upper_q: Floats, beliefs: Sparse) -> AlphaVectors:
        """Back up the beliefs in a few chains, and add the vectors that gain."""
        cost = self._backup_cost(vectors, beliefs)
        lanes = self.workers.lanes(beliefs.shape[0], cost, setup=len(vectors.values))
        chains = [self.chain(vectors, beliefs[lane.start : lane.stop]) for lane in lanes]
        self.back_up_in_turn(upper_q, *chains)
        new = ((longer, np.sort(slot[slot != NONE])) for longer, _, slot in chains)
        return AlphaVectors.joined((vectors, np.arange(len(vectors.action))), *new)

    def _backups(
        self, vectors: AlphaVectors, upper_q: Floats, beliefs: Sparse, slot: Ints
    ) -> tuple[Backups, Job]:
        """Return room for the backups, and the job that fills it."""
        fans = np.add.reduceat(self.fan[beliefs.indices], beliefs.indptr[:-1])
        backups = Backups.of(np.minimum(fans, len(self.model.observations)).astype(np.int64))
        shared = self.model.dynamics, self.discount, upper_q, vectors, Csr.of(beliefs), backups
        scratch = self.scratch(vectors)

        def job(thread: int, first: int, last: int) -> None:
            back_up(*shared, slot, self.spaces[thread], scratch[thread], first, last)

        return backups, job

    def _backup_cost(self, vectors: AlphaVectors, beliefs: Sparse) -> float:
        support = beliefs.nnz / max(beliefs.shape[0], 1)
        return len(self.model.actions) * self.branch_cost(support, vectors.width)

    def vector_cost(self, vectors: AlphaVectors) -> float:
        """Estimate the operations to compute one vector."""
        return self.branch_cost(len(vectors.values) / len(vectors.action), 0) / 2

    def _fan(self) -> Ints:
        """Bound the number of observations that can follow each state."""
        tables = zip(self.model.transition, self.model.observation, strict=True)
        widths = [np.diff(T.indptr).astype(np.int64) * np.diff(O.indptr).max() for T, O in tables]
        return np.max(widths, axis=0)
