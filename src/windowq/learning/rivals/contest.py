"""The end of an adaptive run: its last steps improve the rivals, and then choose among them.

No rival is believed. Each plays real episodes beside the learner's table, and so does the policy
that the run started from, if there is one.
"""

import math
from contextlib import suppress

from windowq.core.errors import LimitError
from windowq.learning.actor_critic.sampler import Sampler
from windowq.learning.job import Job
from windowq.learning.rivals.counted import memoryless_table, remembering_table
from windowq.learning.rivals.record import Record
from windowq.learning.rivals.seeking import found_memories
from windowq.learning.rivals.shares import Shares
from windowq.learning.rivals.tuning import TUNING
from windowq.learning.tables import Table


class Rivals:
    """Pass the tree's steps through the `record`, `reserve` some more, and ask for the `winner`."""

    def __init__(self, job: Job, sampler: Sampler, wanted: bool) -> None:
        self._job, self._sampler, self._wanted = job, sampler, wanted
        self.record, self._shares = Record(sampler, TUNING.most_counted * wanted), Shares()

    def reserve(self, whole: float, observations: int) -> tuple[int, float]:
        """Return the steps and the share of the time that the rivals need of a whole run."""
        if not self._wanted or whole < TUNING.fewest_steps:
            return 0, 0.0
        self._shares = shares = Shares.of(self._job, whole, observations)
        if not shares.scarce:
            self.record.limit(TUNING.searched_in_plenty)
        busy = shares.steps / self.record.pace + (shares.fitting_seconds or 0.0)
        return shares.steps, TUNING.searching_time + busy / (self._job.budget.seconds or math.inf)

    def winner(self, learned: Table, earlier: Table | None) -> Table:
        """Spend the reserved steps, and return the table that earns most."""
        job, record, steps = self._job, self.record, self._job.budget.affords(self._shares.steps)
        earlier = earlier and record.with_starts(earlier)
        if not steps or job.budget.over:
            return earlier or learned
        shares, graphs = self._shares.within(steps), []
        memories = found_memories(job, record, shares.seeking)
        if shares.exploring:
            from windowq.learning.rivals.planned import planned_graphs  # slow to import

            graphs = planned_graphs(job, record, shares, learned)
        counted, others = memoryless_table(job, record) if shares.scarce else None, graphs[:-1]
        for memory in memories:
            with suppress(LimitError):
                others += [] if job.budget.over else [remembering_table(job, record, memory)]
        usual = [each for each in (earlier, learned, counted, *graphs[-1:]) if each]
        # A fit that finds nothing hidden speaks for the counts, and so does a search in vain.
        favourite = graphs[-1] if graphs else counted if shares.exploring or not memories else None
        return self._best(usual, favourite, others, steps - record.taken)

    def _best(
        self, usual: list[Table], favourite: Table | None, others: list[Table], steps: int
    ) -> Table:
        """Few episodes cannot tell good tables apart, so the favourite only loses clearly.

        If none is given, it is the one of the `usual` tables that earns most.
        """
        tables, budget = [*usual, *others], self._job.budget
        if budget.seconds:  # the time that the fits left makes for a surer choice
            spare = int(TUNING.spare_time * (budget.seconds - budget.elapsed) * self.record.pace)
            steps = budget.affords(max(steps, min(spare, TUNING.longest_contest)))
        trials = [
            self._sampler.trial(each, (steps + i) // len(tables)) for i, each in enumerate(tables)
        ]
        if trials[0] is None:  # time ran out, and nothing can be compared with it
            return tables[0]
        found = {i: trial for i, trial in enumerate(trials) if trial}

        def leader(entrants: int) -> int:
            return max((i for i in reversed(found) if i < entrants), key=lambda i: found[i][0])

        held = next((i for i in found if tables[i] is favourite), leader(len(usual)))
        best = leader(len(tables))
        margin = TUNING.errors * math.hypot(found[best][1], found[held][1])
        return tables[best if found[best][0] - found[held][0] > margin else held]
