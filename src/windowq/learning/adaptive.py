"""Adaptive learning: the actor-critic takes most of the steps, and its rivals take the rest."""

from windowq.core.memories import Tabulated, Window
from windowq.learning.actor_critic.rounds import Rounds
from windowq.learning.actor_critic.sampler import Sampler
from windowq.learning.job import Job
from windowq.learning.rivals.contest import Rivals
from windowq.learning.tables import Table


def adapt(job: Job, memory: Window | Tabulated | None) -> Table:
    """Learn a policy on a fixed memory, or with None on one that is learned too."""
    earlier = None if job.start_from is None else Table.of(job.start_from, job.source)
    sampler = Sampler(job)
    rivals = Rivals(job, sampler, memory is None)
    rounds = Rounds(job, memory, earlier, sampler, rivals.record.keeping)
    observations = rounds.explore()
    spared = rivals.reserve(rounds.whole(), observations)
    return rivals.winner(rounds.improved(*spared), earlier)
