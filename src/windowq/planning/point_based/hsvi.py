"""The upper bound: heuristic search value iteration (HSVI; Smith and Simmons 2004).

The optimal value is convex, so upper bounds at some beliefs, the points, bound it at every mixture
of them (`interpolation`). The first points are the corners, at which the state is known. A trial
(`hsvi_trials`) starts at a belief and takes the action with the largest upper bound. At the
depth t it goes on by an observation y with a large weighted excess

    P(y | b, a) (upper(b') - lower(b') - ε / β^t),

where b' is the next belief. `extend` runs trials, adds their beliefs as points, and backs them up.

Ours draws y in proportion to the excess, where HSVI takes the largest. It bounds Q and not only V
at each point. It also keeps each backup's interpolations, so that `iterate` can repeat them as
value iteration with no search (`informed_bound`). Most of its trials are short, and start at the
points on which the bound rests most (`occupancy`), as in GapMin (Poupart et al. 2011).
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from windowq.core.arrays import Csr, Floats, Ints, Sparse, grown
from windowq.planning.alpha_vectors import AlphaVectors
from windowq.planning.beliefs import Trail
from windowq.planning.point_based.hsvi_trials import Trials, admit, refine, run_trials
from windowq.planning.point_based.informed_bound import Interpolations, accept, sweep
from windowq.planning.point_based.interpolation import Mixture, Points
from windowq.planning.point_based.occupancy import add_visits
from windowq.planning.point_based.walks import Walker
from windowq.planning.problem import Problem


@dataclass(frozen=True)
class Tuning:
    most_entries: int = 16_000_000  # in the points, and in the interpolations
    fewest_beliefs: int = 25  # that the trials of one turn meet, to outweigh its Python
    growth: float = 1 / 7  # the further beliefs of a turn, as a share of the points
    ending: float = 0.5  # the chance that a trial ends after each step
    jump: float = 0.3  # the chance that it goes on from a point nearby
    whole: float = 0.3  # the chance that a turn has a whole trial, for the lower bound to use
    shortlisted: int = 3  # points whose gap is measured, for each trial
    deepest: int = 60  # steps of a trial; value iteration carries a gain further
    sweeps: int = 4  # in one turn, before the trials have theirs


TUNING = Tuning()


class UpperBound:
    """Points with bounds on their Q-values, and interpolations that tie them together."""

    def __init__(self, problem: Problem, q: Floats) -> None:
        """Begin with the corners, whose Q[s, a] is at most `q`."""
        self.problem, model, threads = problem, problem.model, problem.workers.threads
        self.walker = Walker(problem, TUNING.deepest)
        self.corners = self.size = len(q)
        self.points = Points.of(q)
        self.interpolations = Interpolations.none(*q.shape)
        # Where each lane may write interpolations.
        self.rooms = np.zeros((problem.workers.most_lanes, 2), np.int64)
        self.mixtures = [Mixture.of(model, problem.support) for _ in range(threads)]
        self.sums = np.empty((threads, len(model.observations), len(model.actions)))
        self.best, self.later = q.max(axis=1), np.empty_like(q)
        self.converged = 0  # how many points, from the first, can fall no further
        # Many candidates pay only in few dimensions, where they can surround a belief.
        self.candidates = int(np.clip(400 // problem.support, 6, 32))
        self.roots = self._admit(problem.starts, alike=2.0, growing=True)
        self.recent = problem.starts

    @property
    def value(self) -> float:
        """The bound at the start."""
        return float(self.problem.chance @ self.points.q[self.roots].max(axis=1))

    @property
    def upper_q(self) -> Floats:
        """The bound on Q at each state."""
        return self.points.q[: self.corners]

    def extend(self, vectors: AlphaVectors, gap: float) -> None:
        """Run trials to where this bound is furthest above the lower one, and tighten it there."""
        self.recent, actions = self._explore(vectors, gap)
        if not self.problem.budget.over:
            tables = 4 * self.points.q[self.corners : self.size].size
            growing = int(self.points.beliefs.first[self.size]) + tables < TUNING.most_entries
            visited = self._admit(self.recent, 1 - self.problem.negligible(gap), growing)
            self._refine(visited, actions)

    def iterate(self, gap: float) -> None:
        """Sweep over the points a few times, or until their values stop falling."""
        problem, points, skip = self.problem, self.points, self.converged
        self.later = grown(self.later, self.size)
        tables = points.q, self.best, self.later[: self.size]
        shared = problem.model.dynamics, problem.discount, self.interpolations, *tables

        def job(thread: int, first: int, last: int) -> None:
            sweep(
                *shared,
                problem.spaces[thread].branches,
                self.sums[thread],
                skip + first,
                skip + last,
            )

        actions = points.q.shape[1]
        entries = len(self.interpolations.number) - np.diff(self.rooms).sum()
        entries += (self.corners - skip) * actions * problem.moves * problem.symbols
        cost = actions * (5 + entries / max(self.size - skip, 1))
        for _ in range(TUNING.sweeps):
            if not problem.workers.run("sweep", job, self.size - skip, cost):
                return
            fall = accept(
                self.interpolations,
                points.beliefs,
                problem.discount,
                skip,
                *tables,
                self.sums[0, 0],
            )
            if fall <= gap * (1 - problem.discount) / 100:
                break
        inner = slice(self.corners, self.size)
        if not skip:
            beliefs = points.beliefs.as_scipy(self.corners, self.size)
            points.flat[inner] = beliefs[inner] @ self.upper_q
            # Where moves are certain, corners lead to corners, and other points cannot help them.
            certain = len(problem.model.dynamics.transition.weight) == self.upper_q.size
            self.converged = self.corners if certain and fall <= 1e-9 * gap else 0
        points.top[inner] = points.q[inner].max(axis=1)

    def _explore(self, vectors: AlphaVectors, gap: float) -> tuple[Sparse, Ints]:
        problem, rng = self.problem, self.problem.rng
        wanted = TUNING.fewest_beliefs + TUNING.growth * (self.size - self.corners)
        starts, gaps = self._promising(vectors, self.walker.walks_for(wanted))
        lengths = np.minimum(rng.geometric(TUNING.ending, len(starts)), self.walker.depth - 1)
        jump_chance = np.full(len(starts), TUNING.jump)
        if rng.random() < TUNING.whole:
            starts[0], gaps[0] = self.roots[self.walker.draw_starts(1)[0]], gap
            lengths[0], jump_chance[0] = self.walker.depth - 1, 0.0
        planned = Trials(starts, lengths, jump_chance, gaps * rng.uniform(0.1, 0.9, len(starts)))
        scratch = problem.scratch(vectors)
        shared = problem.model.dynamics, problem.discount, self.points, vectors
        candidates, negligible = self.candidates, problem.negligible(gap)

        def trials(trail: Trail, counter: Ints, thread: int, first: int, last: int) -> None:
            tools = problem.spaces[thread].branches, self.mixtures[thread], counter, scratch[thread]
            run_trials(*shared, planned, first, last, candidates, negligible, trail, *tools)

        return self.walker.collect(trials, len(starts), self._backup_cost())

    def _promising(self, vectors: AlphaVectors, count: int) -> tuple[Ints, Floats]:
        """Draw points in proportion to their occupancy times their gap. Return their gaps too."""
        problem, visits = self.problem, np.zeros(self.size)
        roots = self.roots[self.walker.draw_starts(max(count, TUNING.fewest_beliefs))]
        graph = problem.model.dynamics, problem.discount, self.points, self.interpolations
        add_visits(*graph, roots, self.walker.depth, problem.counter(), visits)
        problem.budget.add_work(100 * len(roots) * self.walker.depth)
        met = np.flatnonzero(visits)
        met = met[problem.weighted_order(visits[met])[: TUNING.shortlisted * count]]
        beliefs = self.points.beliefs.as_scipy(self.corners, self.size)[met]
        gaps = self.points.q[met].max(axis=1) - problem.score(vectors, beliefs)[1]
        chosen = np.resize(problem.weighted_order(visits[met] * gaps), count)
        return met[chosen], gaps[chosen]

    def _admit(self, beliefs: Sparse, alike: float, growing: bool) -> Ints:
        """Return the point that stands for each belief. While `growing`, add those that are new."""
        if growing:
            self.points = self.points.with_room(self.size, beliefs)
            place = grown(self.interpolations.place, len(self.points.q))
            self.interpolations = self.interpolations._replace(place=place)
        found, dense = np.empty(beliefs.shape[0], np.int64), self.mixtures[0].dense
        self.size = admit(self.points, self.size, Csr.of(beliefs), alike, growing, found, dense)
        return found

    def _refine(self, visited: Ints, actions: Ints) -> None:
        """Back up the points that the trials visited, last first."""
        problem = self.problem
        if np.diff(self.rooms).min() * 8 * len(self.rooms) <= len(self.interpolations.number):
            self.interpolations, used = self.interpolations.compacted(TUNING.most_entries)
            edges = np.linspace(used, len(self.interpolations.number), len(self.rooms) + 1)
            self.rooms[:, 0], self.rooms[:, 1] = edges[:-1], edges[1:]
        distinct, met, which = np.unique(visited, return_index=True, return_inverse=True)
        taken = np.zeros((len(distinct), len(problem.model.actions)), np.int8)
        taken[which, actions] = 1
        order = np.argsort(-met)
        work, cost = (distinct[order], taken[order], self.candidates), 2 * self._backup_cost()
        lanes = problem.workers.lanes(len(distinct), cost, setup=self.points.q[: self.size].size)
        views = [self.points, *(self.points.with_own_bounds(self.size) for _ in lanes[1:])]

        def job(points: Points, room: Ints, thread: int, first: int, last: int) -> None:
            shared = problem.model.dynamics, problem.discount, points, self.interpolations
            tools = room, problem.spaces[thread].branches, self.mixtures[thread]
            refine(*shared, *work, *tools, first, last)

        self.rooms = self.rooms[np.argsort(self.rooms[:, 0] - self.rooms[:, 1])]  # largest first
        jobs = (partial(job, *own) for own in zip(views, self.rooms, strict=False))
        problem.workers.run_lanes("refinement", list(zip(jobs, lanes, strict=True)), cost)
        for view, lane in zip(views[1:], lanes[1:], strict=True):
            own = distinct[order[lane.start : lane.stop]]
            self.points.q[own], self.points.top[own] = view.q[own], view.top[own]

    def _backup_cost(self) -> float:
        """Estimate the operations to back up one action at one point."""
        problem = self.problem
        rivals = 15 * (self.size - self.corners) / self.corners  # the points listed at a state
        return 500 + problem.branch_cost(self.walker.support, 4 * self.candidates**1.5 + rivals)
