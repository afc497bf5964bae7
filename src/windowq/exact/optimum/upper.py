"""The upper bound: the fast informed bound, tightened at the beliefs that hold it up."""

import numpy as np
from scipy import sparse

from windowq.core.arrays import Csr, Floats, Ints, Sparse, grown
from windowq.exact.optimum.beliefs import Trail, as_matrix
from windowq.exact.optimum.graph import Recipes, accept, sweep
from windowq.exact.optimum.interpolation import Mixer, Points
from windowq.exact.optimum.plans import Plans
from windowq.exact.optimum.problem import P, Problem
from windowq.exact.optimum.trials import admit, descend, refine

MOST_ENTRIES = 24_000_000  # in all points, and in all recipes


class UpperBound:
    """Points with bounds on their Q-values, and recipes that tie them together."""

    def __init__(self, problem: Problem, support: int) -> None:
        self.problem = problem
        model, discount = problem.model, problem.discount
        self.corners = self.size = len(model.states)
        actions = len(model.actions)
        q = model.gain + discount * model.gain.max() / (1 - discount)
        self.points = Points(
            Csr.of(sparse.eye_array(self.size, format="csr")),
            q,
            np.zeros(q.shape),
            np.zeros(self.size),
            *np.zeros((2, self.size), np.int64),
        )
        place = np.zeros((self.size, actions + 1), np.uint32)
        self.recipes = Recipes(place, np.empty(0, np.uint32), np.empty(0))
        self.rooms = np.zeros((problem.budget.threads, 2), np.int64)
        self.mixers = [Mixer.of(model, support) for _ in self.rooms]
        self.sums = np.empty((len(self.rooms), len(model.observations), actions))
        self.candidates = int(np.clip(P["cand"] * 200 // support, 4, P["cand"]))
        self.roots = self._admit(problem.starts, 1.0)
        self.informed = self.settled = False
        self.recent = problem.starts

    @property
    def value(self) -> float:
        """The bound at the start."""
        return float(self.problem.chance @ self.points.q[self.roots].max(axis=1))

    @property
    def ceiling(self) -> Floats:
        """The bound on Q at each state."""
        return self.points.q[: self.corners]

    def improve(self, plans: Plans, gap: float) -> None:
        """Do one round."""
        if self.settled:
            trail = self._explore(plans, gap)
            self.recent = trail.matrix(self.corners)
            visited = self._admit(self.recent, 1 - P["alike"] * gap / self.problem.span)
            self._refine(visited, trail.action[: len(visited)])
        if (
            self.settled
            and self.corners * self.points.q.shape[1] > 300 * self.size - 300 * self.corners + 50000
        ):
            return
        converged = self._iterate(gap)
        self.informed, self.settled = (
            self.informed or converged,
            self.settled or (self.informed and converged),
        )

    def _explore(self, plans: Plans, gap: float) -> Trail:
        problem = self.problem
        wanted = P["umin"] + int(P["ugrow"] * (self.size - self.corners))
        depth = problem.depth(P["udepth"])
        trail = Trail.of(wanted + depth, problem.trail_entries)
        scores = np.empty(len(plans.action))
        while (length := trail.length[0]) < wanted and not problem.budget.spent:
            descend(
                problem.model.dynamics,
                problem.discount,
                self.points,
                plans,
                int(self.roots[problem.draw_start()]),
                self.candidates,
                problem.rng.choice(P["stray"]),
                depth,
                problem.rng.uniform(*P["utol"]) * gap,
                problem.negligible(gap),
                trail,
                problem.branches[0],
                self.mixers[0],
                problem.counters[0],
                scores,
            )
            if trail.length[0] == length:
                break
        return trail

    def _admit(self, beliefs: Sparse, alike: float) -> Ints:
        rows, old = self.size + beliefs.shape[0], self.points
        entries = int(old.beliefs.first[self.size]) + beliefs.nnz
        first, column, weight = old.beliefs
        self.points = Points(
            Csr(grown(first, rows + 1), grown(column, entries), grown(weight, entries)),
            *(grown(array, rows) for array in (old.q, old.flat, old.saving)),
            old.newest,
            grown(old.older, rows),
        )
        self.recipes = self.recipes._replace(place=grown(self.recipes.place, rows))
        found = np.empty(beliefs.shape[0], np.int64)
        dense = self.mixers[0].dense
        self.size = admit(self.points, self.size, Csr.of(beliefs), alike, found, dense)
        return found

    def _refine(self, visited: Ints, actions: Ints) -> None:
        problem = self.problem
        if (np.diff(self.rooms) < self.rooms[0, 1] // 8 // len(self.rooms) + 1).any():
            self._compact()
        distinct, first, which = np.unique(visited, return_index=True, return_inverse=True)
        fresh = np.zeros((len(distinct), len(problem.model.actions)), np.int8)
        fresh[which, actions] = 1
        order = np.argsort(-first)
        shared = problem.model.dynamics, problem.discount, self.points, self.recipes
        work = distinct[order], fresh[order], self.candidates

        def refinement(thread: int, first: int, last: int) -> None:
            tools = self.rooms[thread], problem.branches[thread], self.mixers[thread]
            refine(*shared, *work, *tools, first, last)

        problem.budget.run(refinement, len(distinct))

    def _compact(self) -> None:
        """Drop the recipes that were replaced, and share out fresh room among the threads."""
        place, number, amount = self.recipes
        live = np.nonzero(place)
        lengths = number[place[live]].astype(np.int64)
        moved = 1 + np.cumsum(lengths) - lengths
        used = 1 + int(lengths.sum())
        taken = np.repeat(place[live] - moved, lengths) + np.arange(1, used)
        size = min(3 * used + 1_000_000, MOST_ENTRIES)
        self.recipes = Recipes(place, np.zeros(size, np.uint32), np.empty(size))
        self.recipes.number[1:used], self.recipes.amount[1:used] = number[taken], amount[taken]
        place[live] = moved
        edges = np.linspace(used, size, len(self.rooms) + 1).astype(np.int64)
        self.rooms[:, 0], self.rooms[:, 1] = edges[:-1], edges[1:]

    def _iterate(self, gap: float) -> bool:
        """Sweep over all points. Return whether the values have stopped falling."""
        problem, points = self.problem, self.points
        q = points.q[: self.size]
        value, later = q.max(axis=1), np.empty_like(q)
        shared = problem.model.dynamics, problem.discount, self.recipes, self.informed

        def sweeping(thread: int, first: int, last: int) -> None:
            sweep(
                *shared, q, value, later, problem.branches[thread], self.sums[thread], first, last
            )

        converged = False
        for _ in range(P["sweeps"]):
            if not problem.budget.run(sweeping, self.size):
                break
            fall = accept(self.recipes, problem.discount, later, q, value, self.sums[0, 0])
            if converged := fall <= P["stol"] * gap * (1 - problem.discount):
                break
        inner = slice(self.corners, self.size)
        points.flat[inner] = (
            as_matrix(points.beliefs, self.size, self.corners)[inner] @ self.ceiling
        )
        points.saving[inner] = points.flat[inner].max(axis=1) - value[inner]
        return converged
