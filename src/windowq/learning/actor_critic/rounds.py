"""The schedule of an adaptive run: explore with optimism, then improve and grow, and keep the best.

A round takes its steps under a frozen policy. Everything is timed by the share of the budget that
is spent, in steps or in seconds.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np
from scipy import sparse

from windowq.core.automaton import ROOT
from windowq.core.limits import check_rows
from windowq.core.memories import Tabulated, Window
from windowq.core.steps import BEGIN, Block
from windowq.kernels.long_run import reachable
from windowq.learning.actor_critic.growth import missing_windows, promising_strings
from windowq.learning.actor_critic.natural_actor_critic import ActorCritic
from windowq.learning.actor_critic.retrace import WEIGHT
from windowq.learning.actor_critic.sampler import Sampler
from windowq.learning.actor_critic.tuning import TUNING
from windowq.learning.job import Job
from windowq.learning.pruning import pruned
from windowq.learning.split_test import MOMENTS
from windowq.learning.tables import Table
from windowq.memory.suffix_tree import empty_tree, memoryless


class Rounds:
    """Call `explore`, and then `improved`. The blocks of every round pass through `keeping`."""

    def __init__(
        self,
        job: Job,
        memory: Window | Tabulated | None,
        earlier: Table | None,
        sampler: Sampler,
        keeping: Callable[[Iterable[Block]], Iterable[Block]],
    ) -> None:
        self._job, self._memory, self._budget = job, memory, job.budget
        empty = Tabulated(empty_tree(job.keeps_actions))
        first = memory if isinstance(memory, Tabulated) else empty
        if earlier:
            first = earlier.memory
            self._memory = None if first.row_labels is None else first  # only a tree can grow
        self._learner = ActorCritic(job, first, earlier)
        self._sampler, self._keeping = sampler, keeping
        self._share = 1.0  # of the budget, that is not kept for the rivals
        self._best: tuple[float, float, Table] | None = None  # by its trial's value and error

    def explore(self) -> int:
        """Take the optimistic rounds, and return how many observations they found."""
        budget, learner, rounds = self._budget, self._learner, 0
        while not rounds or self._still_optimistic():
            # The first rounds are short: they only find out which observations there are.
            most = TUNING.fewest_steps + 3 * budget.steps
            self._round(min(self._steps(TUNING.optimistic_round), most), grow=True)
            rounds += 1
        learner.end_optimism()
        symbol = learner.counts.tracker.table.edges[2]
        return len(np.unique(symbol[symbol >= 0]))

    def _still_optimistic(self) -> bool:
        """Optimism goes on for longer while steps often try a new action in their row.

        The chance of that is about the share of steps that were the only try (Good and Turing).
        """
        budget = self._budget
        if budget.over or budget.fraction >= TUNING.latest_optimism:
            return False
        if budget.fraction < TUNING.optimism_ends or self._memory or self._job.start_from:
            return budget.fraction < TUNING.optimism_ends
        steps, actions = self._learner.counts.transitions()[1], len(self._job.source.actions)
        steps = steps.only(steps.action >= 0)
        tries = np.bincount(steps.row.astype(np.int64) * actions + steps.action, steps.weight)
        return int(np.count_nonzero(tries == 1)) > TUNING.novelty * budget.steps

    def improved(self, spared_steps: int, spared_time: float) -> Table:
        """Improve and grow until only so many steps, or this share of the time, are left."""
        budget, learner = self._budget, self._learner
        self._share = 1 - (spared_time if budget.seconds else spared_steps / self._job.steps)
        seconds = (1 - 2 * TUNING.trial - spared_time) * (budget.seconds or math.inf)
        tried_at, rounds, kept = -math.inf, 0, None
        while not budget.over:
            trial = self._steps(TUNING.trial)
            trial *= self._sampler.can_try(trial)
            left = self._job.steps - budget.steps - trial - spared_steps
            if left <= 0 or budget.elapsed > seconds:
                return self._better_of(self._table(), trial)
            if budget.fraction > tried_at + TUNING.trial_every and left > 2 * trial:
                tried_at = budget.fraction
                better = self._better_of(self._table(), trial)
                kept = better if self._best else None
                continue
            growing = self._memory is None and budget.fraction / self._share < TUNING.growth_ends
            if growing and learner.moments is None:
                learner.moments = np.zeros((0, len(self._job.source.actions), MOMENTS))
            rounds += 1
            grow = rounds % TUNING.rounds_per_growth == 0
            self._round(min(self._steps(TUNING.round), left), grow)
        return kept or self._table()

    def whole(self) -> float:
        """Return the steps in the budget, which may be known only by the pace so far."""
        budget, whole = self._budget, float(self._job.steps)
        if budget.seconds is not None:
            whole = min(whole, budget.steps * budget.seconds / max(budget.elapsed, 1e-3))
        return whole

    def _steps(self, share: float) -> int:
        steps = max(round(share * self.whole()), TUNING.fewest_steps)
        return min(steps, TUNING.most_steps, self._job.steps - self._budget.steps)

    def _round(self, steps: int, grow: bool) -> None:
        learner, budget, before = self._learner, self._budget, self._budget.steps
        for block in self._keeping(self._sampler.round(learner.behaviour(), steps)):
            learner.consume(block)
        if grow and learner.optimistic:
            self._grow()
        fading = (before / max(budget.steps, 1)) ** TUNING.recency
        cooled = max(budget.fraction / self._share - TUNING.growth_ends, 0) / (
            1 - TUNING.growth_ends
        )
        learner.step(fading, TUNING.last_sharpness**cooled)
        if grow and not learner.optimistic:
            self._grow()

    def _grow(self) -> None:
        memory, learner = self._memory, self._learner
        if isinstance(memory, Tabulated):
            return
        rows = learner.memory.rows - 1
        keys = missing_windows(learner, memory or Window(0))
        if memory is not None:
            check_rows(rows + len(keys), self._job.max_rows, str(memory))
        room = self._job.max_rows - rows
        keys = keys[:room]
        if learner.moments is not None:
            most = min(int(TUNING.growth * rows) + TUNING.least_growth, room - len(keys))
            contested, distinct = promising_strings(learner, learner.moments, most)
            edges = len(learner.counts.tracker.table)
            if edges > max(TUNING.small_table, self._steps(TUNING.round) // 6):
                distinct = distinct[: len(contested)]
            keys, learner.moments = np.concatenate((keys, contested, distinct)), None
        if len(keys):
            learner.add_strings(keys)

    def _table(self) -> Table:
        """Return the greedy table, without the rows that it was not seen to reach."""
        learner, table = self._learner, self._learner.table()
        if table.visits[1:].any():
            table.visits[ROOT] = 0  # beside any other row, the root is only the fallback
        if isinstance(self._memory, Tabulated):
            return table
        assert table.choice is not None
        tree, (node, action, _, target) = table.memory.automaton, learner.counts.tracker.table.edges
        taken = (action == BEGIN) | (action == table.choice[node])
        ends = node[taken].astype(np.int32), target[taken]
        graph = sparse.csr_array((np.ones(taken.sum()), ends), (tree.nodes, tree.nodes))
        reached = np.isin(np.arange(tree.nodes), reachable(graph, np.eye(1, tree.nodes, ROOT)[0]))
        kept = memoryless(tree) | (reached & (self._memory is not None))
        recent = (learner.pairs[:, :, WEIGHT] + 1e-9 * table.visits) * (table.visits > 0)
        return pruned(table, kept, reached, recent)

    def _better_of(self, latest: Table, steps: int) -> Table:
        """Try the latest table. Return it, unless the best so far is clearly better."""
        self._job.curve.offer(self._budget.steps, lambda: latest, every_time=True)
        found = self._sampler.trial(latest, steps) if steps else None
        if found is None:
            return latest
        value, stderr = found
        if self._best is None or value >= self._best[0]:
            self._best = value, stderr, latest
        best_value, best_stderr, best = self._best
        margin = TUNING.trial_errors * math.hypot(stderr, best_stderr)
        return best if best_value - value > margin else latest
