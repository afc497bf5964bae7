"""Walks through beliefs from the start, which both bounds use to find where to improve."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from windowq.core.arrays import Ints, Sparse
from windowq.planning.beliefs import Trail
from windowq.planning.problem import Problem

TRAIL_ENTRIES = 2_000_000
WALK_OPERATIONS = 300_000_000  # a walk cannot be cut short, so this keeps it near the deadline


class Walker:
    """Sends out about as many walks as it takes to collect a wanted number of beliefs."""

    def __init__(self, problem: Problem, deepest: int) -> None:
        self.problem = problem
        actions = len(problem.model.actions)
        affordable = (
            int(WALK_OPERATIONS / actions / problem.branch_cost(problem.support, actions)) + 2
        )
        self.depth = min(deepest, math.ceil(3 / (1 - problem.discount)), affordable)
        self._length = float(self.depth)  # of a typical walk
        self.support = problem.starts.nnz / len(problem.chance)  # of a typical belief

    def walks_for(self, beliefs: float) -> int:
        """Return about how many walks meet so many beliefs."""
        return max(math.ceil(beliefs / self._length), self.problem.workers.threads)

    def draw_starts(self, walks: int) -> Ints:
        """Return which of the first beliefs each walk starts from."""
        return self.problem.rng.choice(len(self.problem.chance), walks, p=self.problem.chance)

    def collect(
        self, walk: Callable[[int, Trail, int, int], None], walks: int, step_cost: float
    ) -> tuple[Sparse, Ints]:
        """Run `walk(thread, trail, first, last)`, and return the beliefs and actions it records."""
        workers, states = self.problem.workers, len(self.problem.model.states)
        room = self.depth + math.ceil(3 * walks * self._length)
        entries = max(min(room * self.problem.support, TRAIL_ENTRIES), self.problem.support)
        trails = [Trail.of(room, entries) for _ in range(workers.threads)]

        def job(thread: int, first: int, last: int) -> None:
            walk(thread, trails[thread], first, last)

        workers.run(walk.__name__, job, walks, self._length * step_cost)
        beliefs = sparse.vstack([trail.matrix(states) for trail in trails], "csr")
        actions = np.concatenate([trail.action[: trail.length[0]] for trail in trails])
        self._length = max((self._length + len(actions) / walks) / 2, 1.0)
        self.support = beliefs.nnz / max(len(actions), 1)
        return beliefs, actions
