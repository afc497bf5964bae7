"""The search for a small, good policy graph.

It finds the best graph that it can, by extracting one from the point-based bound and growing it.
It then shrinks that to a single node, which gives a graph at each size. What is left of the budget
goes on iterated local search, at the size that will be returned.
"""

import math
from contextlib import AbstractContextManager

from windowq.core.budget import Budget
from windowq.planning.graphs.evaluated import Evaluated
from windowq.planning.graphs.evaluator import Evaluator
from windowq.planning.graphs.extraction import at_random, blind, extracted, memoryless
from windowq.planning.graphs.frontier import Entry, Frontier
from windowq.planning.graphs.merging import untangled
from windowq.planning.graphs.moves import Moves
from windowq.planning.graphs.resizing import shrunk
from windowq.planning.graphs.tuning import TUNING
from windowq.planning.point_based.search import BoundSearch
from windowq.planning.problem import Problem


class GraphSearch:
    """With `max_rows` it looks for the best graph of that size, and otherwise for a small one."""

    def __init__(self, problem: Problem, max_rows: int | None) -> None:
        self.problem, self.max_rows = problem, max_rows
        self._budget = problem.budget.share(1)  # `_offer` takes the time to finish out of it
        self._seconds = self._budget.seconds
        with self._stage(0.5):
            self.bounds = BoundSearch(problem, for_policy=True)
        self.optimum, self.evaluator = self.bounds.optimum, Evaluator(problem)
        graph, values = blind(problem, self.bounds.blind_action), self.bounds.lower.vectors.values
        self._blind = Evaluated.guessed(self.evaluator, graph, values.copy())
        self.frontier = Frontier(self._blind)
        self._moves = Moves(self.bounds, self._offer)

    @property
    def chosen(self) -> Entry:
        """The graph to return."""
        best = self.frontier.within(self.max_rows or TUNING.most_nodes)
        if self.max_rows is not None or math.isinf(best.value):
            return best
        gap, size = self.optimum.high - best.value, abs(best.value)
        slack = TUNING.tolerance * size
        if gap <= max(self.optimum.precision, slack / 10):  # solved, and it is to stay so
            slack = min(
                max(best.value - self._optimal, gap / 10, 0), TUNING.optimal_tolerance * size
            )
        return self.frontier.smallest(best.value - slack)

    def run(self) -> bool:
        """Search until the budget is spent or nothing more is found. Say if it was the latter."""
        frontier, few = self.frontier, (self.max_rows or math.inf) < TUNING.few_rows
        limit = TUNING.most_nodes if few or self.max_rows is None else self.max_rows
        with self.problem.workers.under(self._budget):
            self._blind = self._offer(self._blind.visited().solved())
            self._climb_from_no_memory()
            with self._stage(TUNING.best_share_if_few if few else 1):
                self._maximise(limit, self.problem.budget.share(TUNING.best_share))
            with self._stage(TUNING.shrinking_share):
                self._shrink_to_one(frontier.evaluated(frontier.within(limit)))
            self._spend_the_rest()
            return self.bounds.closed
        return False

    @property
    def _optimal(self) -> float:
        """The least value that counts as optimal."""
        return self.optimum.high - self.optimum.precision

    def _stage(self, share: float) -> AbstractContextManager[None]:
        return self.problem.workers.under(self.problem.budget.share(share))

    def _offer(self, found: Evaluated) -> Evaluated:
        self.frontier.offer(found)
        if self._seconds is not None:
            sweeps = TUNING.settling * self.evaluator.most_sweeps
            finishing = self._finishing_seconds(self.chosen.graph.offset[-1], sweeps)
            self._budget.seconds = min(self._seconds - finishing, 0.93 * self._seconds)
        return found

    def _finishing_seconds(self, entries: float, sweeps: float) -> float:
        """Estimate the time to settle and certify a graph with this many values."""
        certifying = TUNING.certifying * (self.problem.moves + self.problem.symbols)
        return 1e-9 * entries * (sweeps * self.evaluator.sweep_cost + certifying)

    def _must_extract(self) -> bool:
        """Say if more vectors would make too large a graph to finish in time."""
        if self._seconds is None:
            return False
        entries, discount = len(self.bounds.lower.vectors.values), self.problem.discount
        needed = self._finishing_seconds(entries, TUNING.sweeps / math.sqrt(1 - discount))
        return self._budget.elapsed + needed > 1.1 * self._seconds

    def _climb_from_no_memory(self) -> None:
        """Improve a memoryless graph, which is enough if an observation nearly tells the state."""
        telling = self.problem.support <= TUNING.telling
        with self._stage(TUNING.best_share if telling else TUNING.memoryless_share):
            graph = memoryless(self.evaluator, self.bounds.upper.upper_q)
            if telling or not graph.too_wide(graph.nodes // 4):
                first = self._offer(Evaluated.guessed(self.evaluator, graph).visited().solved())
                first = self._moves.improve(first, TUNING.patience)
                with self._stage(TUNING.memoryless_share if telling else 1):
                    self._climb(first, TUNING.tiny, self.problem.budget)

    def _maximise(self, limit: int, turn: Budget) -> None:
        """Climb from the bound's graph, and again while the bound may yet overtake the climb."""
        problem, frontier = self.problem, self.frontier
        each = problem.support + len(problem.model.observations)
        limit = min(limit, max(TUNING.most_entries // each, TUNING.tiny))
        while True:
            reach = self._search_bounds(turn.share(TUNING.bound_share))
            if frontier.best.value >= self._optimal and frontier.best.size <= TUNING.tiny:
                return
            first = self._offer(extracted(self._blind, self.bounds.lower.vectors, limit))
            self._climb(first, limit, turn, reach)
            if reach > frontier.best.value:
                turn = problem.budget.share(TUNING.later_share)
            late = problem.budget.fraction > 0.8 or turn.over
            if self.bounds.closed or late or self._must_extract():
                break
        if not turn.over:
            self._climb(frontier.evaluated(frontier.best), limit, turn)

    def _search_bounds(self, turn: Budget) -> float:
        """Return what the lower bound may reach next time, to judge by this turn's second half."""
        halfway = self.bounds.run(turn.share(0.5), self._must_extract).low
        self.optimum = self.bounds.run(turn, self._must_extract)
        return -math.inf if self.bounds.closed else 2 * self.optimum.low - halfway

    def _climb(
        self, current: Evaluated, limit: int, turn: Budget, rival: float = -math.inf
    ) -> None:
        """Improve and grow until that stalls. Past its turn, or below a `rival`, stop sooner."""
        moves, stalls, slow = self._moves, 0, 0
        while stalls <= TUNING.tries and current.value < self._optimal:
            before = current.value
            current = moves.unroll(current) if stalls else current
            current = moves.grow(moves.improve(current, 1), TUNING.growth * current.size)
            if current.size > TUNING.tiny:  # what growth made needless
                count = max(math.floor(TUNING.cut * current.size), current.size - limit)
                current = self._offer(shrunk(current, count))
            gain, tolerance = current.value - before, TUNING.tolerance * abs(before)
            slow = slow + 1 if gain < tolerance else 0
            if (slow and turn.over) or (slow >= TUNING.tries and current.value < rival):
                return
            stalls = stalls + 1 if 50 * gain <= min(tolerance, self.optimum.high - before) else 0
        moves.improve(current, 5)

    def _shrink_to_one(self, current: Evaluated) -> None:
        """Shrink to one node. The cuts grow as the budget runs out, so that all sizes are met."""
        while current.size > 1:
            hurry = 1 / max(1 - 1.25 * self.problem.budget.fraction, 0.25)
            smaller = self._moves.cut(current, hurry * TUNING.cut * current.size)
            if smaller.graph.nodes >= current.graph.nodes:
                break
            current = smaller

    def _spend_the_rest(self) -> None:
        budget, rows = self.problem.budget, self.max_rows
        if rows is None:
            for _ in range(TUNING.patience if self.bounds.closed else 0):
                self._offer(untangled(self.frontier.evaluated(self.chosen)))
            while self.chosen.size > 1 and self._refine(self.chosen.size, TUNING.patience):
                pass
        elif budget.total_work is None:
            self._refine(rows, 50 * TUNING.patience)
        else:
            # The search for K rows begins with the one for K - 1, so more rows never earn less.
            work = (budget.total_work - budget.work) / TUNING.tiny
            for size in range(1, min(rows, TUNING.tiny) + 1):
                with self.problem.workers.under(Budget(total_work=work, parent=budget)):
                    self._refine(size, 3 * TUNING.patience)
            if rows > TUNING.tiny:
                self._refine(rows, TUNING.patience)

    def _refine(self, size: int, patience: int) -> bool:
        """Grow a graph and shrink it back, again and again. Say if a smaller one is now chosen."""
        frontier, moves, rng = self.frontier, self._moves, self.problem.rng
        target = size if self.max_rows else max(math.floor(0.95 * size), 1)
        current, failures = frontier.evaluated(frontier.within(size)), 0
        while failures < patience and frontier.within(target).value < self._optimal:
            record, trial = frontier.within(target).value, self._perturbed(current, size)
            trial = moves.improve(moves.shrink(trial, target, rng.uniform(0, TUNING.noise)), 3)
            temperature = TUNING.temperature * (frontier.best.value - record)
            if trial.value > current.value - temperature * rng.exponential():
                current = trial
            gain = frontier.within(target).value - record
            failures = 0 if gain > TUNING.optimal_tolerance * trial.scale else failures + 1
            if self.max_rows is None and self.chosen.size < size:
                return True
        return False

    def _perturbed(self, current: Evaluated, size: int) -> Evaluated:
        """Return a graph to shrink: mostly this one after some growth, and at times another."""
        frontier, moves, rng = self.frontier, self._moves, self.problem.rng
        if rng.random() < TUNING.restarts:
            return frontier.evaluated(frontier.within(int(size * rng.uniform(1.2, 3))))
        # The fewer the nodes, the likelier a random graph is to lie near the best.
        if self.max_rows and rng.random() * size < 1 and not current.graph.too_wide(2 * size):
            guessed = Evaluated.guessed(self.evaluator, at_random(self.problem, size + 1))
            current = moves.improve(guessed.visited().solved(), 3)
        for _ in range(rng.integers(1, 3)):
            current = moves.grow(current, rng.uniform(0, TUNING.growth) * current.size)
            current = moves.improve(current, 1)
        return current
