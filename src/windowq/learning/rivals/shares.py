"""What the rivals get of a run's steps and time."""

from dataclasses import dataclass, replace

from windowq.learning.job import Job
from windowq.learning.rivals.tuning import TUNING


@dataclass(frozen=True)
class Shares:
    """Numbers of steps, unless a name says otherwise. The default is a run with no rivals."""

    whole: float = 0.0  # the run's
    scarce: bool = False  # whether those are too few for the tree alone
    seeking: int = 0  # for memories
    exploring: int = 0  # for a fitted model
    contest: int = 0
    first_fitted: int = 0
    fitting_seconds: float | None = None

    @classmethod
    def of(cls, job: Job, whole: float, observations: int) -> "Shares":
        scarce = whole < TUNING.plenty * (len(job.source.actions) * observations) ** 2
        seeking = min(int(TUNING.seeking * whole), TUNING.most_seeking) * (not job.clocked)
        contest = min(int(TUNING.contest * whole), TUNING.longest_contest)
        if not (scarce and job.plans and observations <= TUNING.most_observations):
            enough = max(TUNING.enough_contest, int(TUNING.least_contest * whole))
            return cls(whole, scarce, seeking * scarce, contest=min(contest, enough))
        seconds, part = None, 1.0  # of the usual steps of a fit
        if job.budget.seconds:
            seconds = min(TUNING.fitting_time * job.budget.seconds, TUNING.fitting_seconds)
            part = min(seconds / TUNING.unhurried_seconds, 1.0)
        exploring = int(min(TUNING.exploring * whole, part * TUNING.most_exploring))
        fitted = int(part * TUNING.first_fitted)
        return cls(whole, scarce, seeking, exploring, contest, fitted, seconds)

    @property
    def steps(self) -> int:
        return self.seeking + self.exploring + self.contest

    def within(self, steps: int) -> "Shares":
        """Shrink to what is left. In a very short run, the tree may take more than its share."""
        seeking, exploring = (each * steps // self.steps for each in (self.seeking, self.exploring))
        contest = steps - seeking - exploring
        return replace(self, seeking=seeking, exploring=exploring, contest=contest)
