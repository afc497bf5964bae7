"""Walks through beliefs from the start, which both bounds use to find where to improve."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from windowq.core.arrays import Ints, Sparse
from windowq.kernels.threads import divided
from windowq.planning.beliefs import Trail
from windowq.planning.problem import Problem
from windowq.planning.workers import LANE_OPERATIONS

TRAIL_ENTRIES = 2_000_000
WALK_LANES = 8  # walks differ in length, so with fewer a thread is left idle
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
        return math.ceil(beliefs / self._length)

    def draw_starts(self, walks: int) -> Ints:
        """Return which of the first beliefs each walk starts from."""
        return self.problem.rng.choice(len(self.problem.chance), walks, p=self.problem.chance)

    def collect(
        self, walk: Callable[[Trail, Ints, int, int, int], None], walks: int, step_cost: float
    ) -> tuple[Sparse, Ints]:
        """Run `walk(trail, counter, thread, first, last)`, and return the beliefs and actions.

        Each lane has its own trail and random stream, so the threads do not affect the result.
        """
        problem, cost = self.problem, self._length * step_cost
        fitting = TRAIL_ENTRIES // (self.depth * problem.support)
        lanes = divided(walks, min(WALK_LANES, fitting, int(walks * cost / LANE_OPERATIONS)))
        room = self.depth + math.ceil(3 * len(lanes[-1]) * self._length)
        entries = max(min(room * problem.support, TRAIL_ENTRIES // len(lanes)), problem.support)
        trails = [Trail.of(room, entries) for _ in lanes]
        jobs = (partial(walk, trail, problem.counter()) for trail in trails)
        problem.workers.run_lanes(walk.__name__, list(zip(jobs, lanes, strict=True)), cost)
        beliefs = sparse.vstack([each.matrix(len(problem.model.states)) for each in trails], "csr")
        actions = np.concatenate([trail.action[: trail.length[0]] for trail in trails])
        self._length = max((self._length + len(actions) / walks) / 2, 1.0)
        self.support = beliefs.nnz / max(len(actions), 1)
        return beliefs, actions
