"""Taking the steps of an adaptive run: rounds to learn from, and trials to choose by."""

import math
from collections.abc import Iterable, Iterator
from functools import partial

from windowq.core.budget import Budget
from windowq.core.steps import Block
from windowq.evaluation.sampled import ROUGHLY, discount_horizon, mean_and_stderr, score
from windowq.learning.actor_critic.tuning import TUNING
from windowq.learning.exploration import steps_per_episode
from windowq.learning.job import Job
from windowq.learning.tables import Table
from windowq.sources.behaviour import Behaviour
from windowq.sources.source import ENDLESS, Purpose, Source, Stream


class Sampler:
    def __init__(self, job: Job) -> None:
        self._job, self._draws = job, 0
        self._horizon = min(discount_horizon(job.discount, ROUGHLY), job.source.horizon or math.inf)
        self._stream: Stream | None = None

    def round(self, behaviour: Behaviour, steps: int) -> Iterator[Block]:
        """Take a round in shards. If they would cut episodes too short, lanes simply go on."""
        job, self._draws = self._job, self._draws + 1
        # Stretches of rounds take turns: cut episodes show many starts, and whole ones late steps.
        stretch, first = divmod(self._draws, TUNING.stretch)
        horizon = ENDLESS if stretch % 2 else job.horizon
        if first == 0 and job.horizon < ENDLESS:
            self._stream = None
        episode = min(steps_per_episode(job.source, job.restart), horizon * job.source.lanes)
        shortest = TUNING.episodes_per_shard * episode
        if steps < shortest:
            seed = Purpose.LEARNING.seed(job.seed, self._draws)
            self._stream = self._stream or job.source.open(seed, 16 * steps, job.restart, horizon)
            yield from job.budget.through(self._stream.blocks(behaviour, steps))
            return
        self._stream = None
        least = TUNING.compiled_shard if job.source.compiled else TUNING.python_shard
        count = int(steps / max(shortest, least))
        count = min(max(count, 1), TUNING.most_shards)
        shards = [(self._draws, index, (steps + index) // count) for index in range(count)]
        kept = job.executor is not None or (job.threads > 1 and job.source.compiled and count > 1)
        for blocks in job.run(
            partial(_take, job.source, behaviour, job.restart, horizon, job.seed, kept), shards
        ):
            yield from blocks

    def afresh(self, behaviour: Behaviour, steps: int) -> list[Block]:
        """Take a few steps in episodes of their own."""
        job, self._stream, self._draws = self._job, None, self._draws + 1
        seed = Purpose.LEARNING.seed(job.seed, self._draws)
        stream = job.source.open(seed, steps, job.restart, job.horizon)
        return [block.copy() for block in job.budget.through(stream.blocks(behaviour, steps))]

    def can_try(self, steps: int) -> bool:
        """Whether so many steps hold enough episodes to judge a policy by."""
        return steps >= TUNING.fewest_episodes * self._horizon * self._job.source.lanes

    def trial(self, table: Table, steps: int) -> tuple[float, float] | None:
        """Return a table's value with its standard error. All trials share their random numbers."""
        job, self._stream = self._job, None  # an environment has only one state
        behaviour = table.behaviour()
        horizon = max(int(min(self._horizon, steps / TUNING.fewest_episodes / job.source.lanes)), 1)
        stream = job.source.open(Purpose.SELECTION.seed(job.seed), steps, horizon=horizon)
        blocks = job.budget.through(stream.blocks(behaviour, steps))
        values = score(
            blocks, behaviour, job.discount, min(steps, TUNING.most_episodes), horizon
        ).values
        for _ in blocks:  # a run takes exactly its budget
            pass
        return mean_and_stderr(values) if len(values) > 1 else None


def _take(
    source: Source,
    behaviour: Behaviour,
    restart: float,
    horizon: int,
    seed: int,
    kept: bool,
    budget: Budget,
    shard: tuple[int, int, int],
) -> Iterable[Block]:
    """Return a shard's blocks: `kept` whole for another thread or process, or else as they come."""
    *indices, steps = shard
    stream = source.open(Purpose.LEARNING.seed(seed, *indices), steps, restart, horizon)
    blocks = budget.through(stream.blocks(behaviour, steps))
    return [block.copy() for block in blocks] if kept else blocks
