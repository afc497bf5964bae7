"""Finite-horizon point-based value iteration (FiVI; Walraven and Spaan 2019).

Each period has its own beliefs, alpha vectors and upper bound. Trials add the beliefs at which the
bounds differ most, and a pass from the last period to the first then backs up both bounds:

    V_t(b) = max_a [ b·R_t(a) + β Σ_y P(y | b, a) V_{t+1}(b') ],        V_H(b) = b·terminal

Ours runs the discounted planner's kernels on the unrolled model. It adds beliefs in proportion to
those that it has, so all passes together cost a few times the last. The lower bound is also backed
up at the beliefs that its own policy meets.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from windowq.core.arrays import Bools, Csr, Floats, Ints, Sparse, grown
from windowq.core.budget import Budget
from windowq.core.limits import Limits
from windowq.core.model import Dynamics, Model
from windowq.core.objective import Objective
from windowq.kernels.draws import counter_from
from windowq.kernels.jit import lean_kernel
from windowq.planning.alpha_vectors import AlphaVectors, Scratch
from windowq.planning.backups import Backups, Workspace, back_up
from windowq.planning.beliefs import Branches, Trail, belief_at, expectations, largest
from windowq.planning.finite_horizon.layers import Layers, Unrolled
from windowq.planning.point_based.hsvi_trials import Trials, admit, refine, run_trials
from windowq.planning.point_based.informed_bound import Interpolations, sweep
from windowq.planning.point_based.interpolation import ROUNDING, Mixture, Points
from windowq.planning.point_based.search import Optimum
from windowq.planning.workers import Workers

_UNWRITTEN = -1e300  # the value of a vector that no backup has filled


@dataclass(frozen=True)
class Tuning:
    growth: float = 0.4  # the beliefs that trials visit between passes, as a share of the points
    batches: int = 6  # of trials between passes; each is steered by the backups of the last
    jumps: tuple[float, ...] = (0.0, 0.3, 0.7)  # chances that a trial jumps to a point nearby
    candidates: int = 16  # points that may enter one interpolation
    alike: float = 0.02  # of the relative gap: beliefs that differ by less share a point
    most_entries: int = 16_000_000  # in the points, and in the vectors
    progress: float = 1e-6  # a pass that narrows the gap by a smaller share is idle
    patience: int = 50  # idle passes in a row, after which the search ends


TUNING = Tuning()


class HorizonSearch:
    """Both bounds, which are true whenever the search stops, and the policy that earns the lower.

    They are close enough within `precision`, which is relative where values are smaller than 1.
    """

    def __init__(
        self,
        model: Model,
        objective: Objective,
        budget: Budget,
        precision: float,
        limits: Limits,
        seed: int = 0,
    ) -> None:
        self.problem = problem = Unrolled(model, objective, limits)
        self._precision, self._workers = precision, Workers(budget, threads=1)
        seeds = np.random.SeedSequence(seed)
        self._rng, self._counter = np.random.default_rng(seeds), counter_from(seeds)
        self._space = Workspace.of(problem.model)
        self._mixture = Mixture.of(problem.model, problem.support)
        self._sums = np.empty((len(problem.model.observations), len(model.actions)))

        q = np.full(problem.model.reward.shape, np.inf)
        q[-1] = 0  # the final state
        self._points, self._corners, self._size = Points.of(q), len(q), len(q)
        self._best, self._later = q.max(axis=1), np.empty_like(q)
        self._visited = np.zeros(len(q), bool)  # by point
        self._roots = self._admit(problem.starts, alike=2.0)
        with self._workers.under(Budget()):  # there is no policy before the first pass ends
            self._tighten_all()
            self.layers = self._latest = Layers.of(problem, self._back_up(problem.starts))

    @property
    def optimum(self) -> Optimum:
        """The bounds so far, widened for rounding."""
        low, problem = self.layers.value, self.problem
        high = float(problem.chance @ self._points.q[self._roots].max(axis=1))
        size = max(abs(low), abs(high))
        rounding = 2 * ROUNDING * problem.horizon * (problem.most_gained + size)
        close = max(self._precision * min(1.0, size), 3 * rounding)
        return Optimum(low - rounding, high + rounding, close)

    @property
    def closed(self) -> bool:
        return self._gap <= self.optimum.precision

    def run(self) -> Optimum:
        """Tighten the bounds until they are close, or the budget or the room is spent."""
        budget, idle = self._workers.budget, 0
        while not (budget.over or self.closed or self._full) and idle < TUNING.patience:
            before = self._gap
            for _ in range(TUNING.batches):
                self._explore(idle)
            self._tighten_all()
            vectors = self._back_up(self._latest.beliefs)
            if not budget.over:
                self._latest = Layers.of(self.problem, vectors)
                self.layers = max(self.layers, self._latest, key=lambda each: each.value)
            idle = 0 if self._gap < (1 - TUNING.progress) * before else idle + 1
        return self.optimum

    @property
    def _gap(self) -> float:
        return self.optimum.high - self.optimum.low

    @property
    def _full(self) -> bool:
        points = self._points.beliefs.first[self._size] + self._points.q[: self._size].size
        added = int(points) - self._corners - self._later.size
        return max(added, len(self._latest.vectors.values) - self._corners) > TUNING.most_entries

    def _explore(self, idle: int) -> None:
        """Run trials to the horizon, and tighten the upper bound at the beliefs that they meet."""
        problem, rng, vectors = self.problem, self._rng, self._latest.vectors
        steps = TUNING.growth * self._visited.sum() / TUNING.batches
        trials = 1 + int(steps / problem.horizon)
        starts = rng.choice(self._roots, trials, p=problem.chance)
        lengths = np.full(trials, problem.horizon - 1)
        jump_chance, gap = rng.choice(TUNING.jumps, trials), self._gap
        tolerance = np.full(trials, gap / (10 * problem.horizon))
        planned = Trials(starts, lengths, jump_chance, tolerance)
        negligible = TUNING.alike * gap / (problem.span + gap) / (1 + idle) ** 2
        room = trials * problem.horizon
        trail = Trail.of(room, min(room * problem.support, TUNING.most_entries))
        shared = problem.model.dynamics, problem.discount, self._points, vectors
        scratch = Scratch.of(vectors)

        def job(_: int, first: int, last: int) -> None:
            tools = self._space.branches, self._mixture, self._counter, scratch
            run_trials(*shared, planned, first, last, TUNING.candidates, negligible, trail, *tools)

        if self._workers.run("trials", job, trials, problem.horizon * self._cost() / 4):
            self._tighten(self._admit(trail.matrix(self._corners), 1 - negligible))

    def _admit(self, beliefs: Sparse, alike: float) -> Ints:
        self._points = self._points.with_room(self._size, beliefs)
        found, dense = np.empty(beliefs.shape[0], np.int64), self._mixture.dense
        self._size = admit(self._points, self._size, Csr.of(beliefs), alike, True, found, dense)
        self._visited = grown(self._visited, self._size)
        self._visited[found] = True
        return found

    def _tighten_all(self) -> None:
        self._tighten(np.arange(self._size))

    def _tighten(self, points: Ints) -> None:
        """Back up the upper bound at some points: the last period first, and its corners first."""
        problem, beliefs = self.problem, self._points.beliefs
        points = np.unique(points[points != self._corners - 1])
        period = problem.period[beliefs.column[beliefs.first[points]]]
        order, actions = points[np.argsort(-period, kind="stable")], self._later.shape[1]
        none = Interpolations.none(self._size, actions)
        taken, no_room = np.zeros((len(order), actions), np.int8), np.zeros(2, np.int64)
        backing = partial(_tighten, problem.model.dynamics, problem.discount, self._points, none)
        backing = partial(backing, order, self._visited, taken, self._best, self._later, self._sums)

        def job(_: int, first: int, last: int) -> None:
            backing(TUNING.candidates, no_room, self._space.branches, self._mixture, first, last)

        cost = self._visited[order].mean() * self._cost() + actions * (
            20 + problem.moves * problem.symbols * actions
        )
        self._workers.run("upper", job, len(order), cost)

    def _back_up(self, met: Sparse) -> AlphaVectors:
        """Make new vectors at each part's uniform belief, at the points, and at the beliefs `met`.

        They are only whole if the budget lasts.
        """
        problem, partition = self.problem, self.problem.partition
        points = self._points.beliefs.as_scipy(self._corners, self._size)
        beliefs = sparse.vstack(
            [partition.uniform_beliefs(), met, points[np.flatnonzero(self._visited)]], "csr"
        )
        part = partition.part_of(beliefs)
        vectors = AlphaVectors.constant(partition, np.bincount(part), _UNWRITTEN)
        vectors.values[vectors.origin[-2] :] = 0  # the final state
        order = np.argsort(-part, kind="stable")[np.count_nonzero(part == part.max()) :]
        slot = np.argsort(np.argsort(part, kind="stable"))[order]
        # The links are not kept, so all backups share the room for one.
        backups = Backups.of(np.append(0 * order[1:], len(problem.model.observations)))
        shared = problem.model.dynamics, problem.discount, self._points.q[: self._corners], vectors
        rows, scratch = Csr.of(beliefs[order]), Scratch.of(vectors)

        def job(_: int, first: int, last: int) -> None:
            back_up(*shared, rows, backups, slot, self._space, scratch, first, last)

        looking = 2 * problem.moves + problem.symbols * (8 + vectors.width / 4)
        cost = self._later.shape[1] * (50 + looking * beliefs.nnz / len(part))
        self._workers.run("lower", job, len(order), cost)
        return vectors

    def _cost(self) -> float:
        """Estimate the operations to back up the upper bound at one point."""
        problem, points = self.problem, self._size - self._corners
        support = (self._points.beliefs.first[self._size] - self._corners + 1) / (points + 1)
        interpolating = 500 + support * (150 + 10 * points / self._corners)
        return (2 + self._later.shape[1] / 3) * problem.fan * interpolating


@lean_kernel
def _tighten(
    dynamics: Dynamics,
    discount: float,
    points: Points,
    none: Interpolations,
    order: Ints,
    visited: Bools,
    taken: Ints,
    best: Floats,
    later: Floats,
    sums: Floats,
    candidates: int,
    no_room: Ints,
    out: Branches,
    mix: Mixture,
    first: int,
    last: int,
) -> None:
    """Lower each corner to the fast informed bound, and back up the points that trials visited."""
    for turn in range(first, last):
        point = order[turn]
        q = points.q[point]
        if point < len(best):
            sweep(dynamics, discount, none, points.q, best, later, out, sums, point, point + 1)
            bound = later[point]
        else:
            bound = points.flat[point]
            states, weights = belief_at(points.beliefs, point)
            expectations(points.q, states, weights, bound)
        for action in range(len(q)):
            q[action] = min(q[action], bound[action])
        if visited[point]:
            work = order, taken, candidates, no_room, out, mix
            refine(dynamics, discount, points, none, *work, turn, turn + 1)
        if point < len(best):
            best[point] = q[largest(q)]
