"""All that is made of a log before any policy is proposed: its rule, its models and a judge."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from windowq.core.automaton import Automaton
from windowq.core.budget import BudgetSpentError
from windowq.core.errors import LimitError
from windowq.core.memories import Tabulated
from windowq.evaluation.judgement import NOT_SHOWN
from windowq.evaluation.off_policy.course import Course, Ground
from windowq.evaluation.off_policy.findings import Findings
from windowq.evaluation.off_policy.judge import Judge
from windowq.evaluation.off_policy.logged import Logged
from windowq.evaluation.off_policy.support import Support
from windowq.evaluation.off_policy.tuning import TUNING as JUDGING
from windowq.learning.exploration import Schedule
from windowq.learning.hidden_model.fitted import Fit
from windowq.learning.hidden_model.posterior import posterior
from windowq.learning.job import Job
from windowq.learning.offline.cloning import Clone, clone
from windowq.learning.offline.models import fitted_models
from windowq.learning.offline.tuning import TUNING
from windowq.policies.policy import Policy
from windowq.sources.behaviour import Behaviour
from windowq.sources.source import Purpose

STOPPED = "the run was stopped before the models of the log were complete"
TOO_LARGE = "the table, or the model of the log, is too large to evaluate"


@dataclass(frozen=True)
class Study:
    """Each part is made when it is first needed.

    Whatever needs a model may raise `LimitError` or `BudgetSpentError`.
    """

    job: Job

    @cached_property
    def schedule(self) -> Schedule:
        source = self.job.source
        return Schedule(source, Behaviour.uniform(len(source.actions)), self.job.steps, 0, 0)

    @cached_property
    def logged(self) -> Logged:
        shape = len(self.job.source.observations), len(self.job.source.actions)
        return Logged.of(self.schedule.blocks, shape, TUNING.sample_steps, self._rng(0))

    @cached_property
    def blank(self) -> Policy:
        """A policy with the log's labels, and only an action for what the log never shows.

        That is the action that paid least. A needless overhaul is paid once, and an unknown
        failure that is left alone may be paid for ever.
        """
        job, source, logged = self.job, self.job.source, self.logged
        taken, total = np.bincount(logged.action), np.bincount(logged.action, logged.reward)
        paid = np.where(taken > 0, total / taken.clip(1), np.inf)
        return Policy.without_values(
            source.actions,
            source.observations,
            Tabulated(Automaton.forgetful()._replace(keeps_actions=job.keeps_actions)),
            np.array([paid.argmin()]),
            discount=job.discount,
            sense=source.sense,
            observed_start=source.observed_start,
            lists_observations=False,
            codec=source.codec,
        )

    @cached_property
    def clone(self) -> Clone:
        return clone(self.logged, self.blank)

    @cached_property
    def fits(self) -> list[Fit]:
        """The best model, and then the other voters."""
        return fitted_models(self.job, self.logged.sample, self._rng(3), self._rng(1))

    @cached_property
    def judge(self) -> Judge:
        job, logged, best, clone = self.job, self.logged, self.fits[0], self.clone
        starts = [each.candidate for each in self.fits]
        budget = job.budget.share(TUNING.sampling_share)
        ensemble = posterior(best, starts, budget, self._rng(2), job.threads)

        actions = int(logged.taken.any(axis=0).sum())
        regular = clone.deviations <= JUDGING.most_deviations * (1 - 1 / actions)
        noisy = best.unexplained > JUDGING.noisy
        fewest = JUDGING.many if noisy else JUDGING.few
        # Random actions avoid nothing, so any that was taken is as good a witness as the others.
        support = Support.of(logged, job.source.actions, clone.usual, fewest if regular else 1)
        model = best.model(job.discount)
        final = best.final(model)
        limits = replace(job.limits, entries=min(job.limits.entries, JUDGING.most_entries))
        ground = Ground(
            logged, support, model, final, ensemble, best.reward_range, job.discount, limits
        )
        rule, practice = self._following(clone.policy), clone.behaviour
        courses = Course(ground, rule), Course(ground, practice)
        return Judge(ground, *courses, regular, clone.is_complete(logged), noisy)

    @property
    def findings(self) -> Findings:
        return Findings(self.judge, self.blank)

    def course(self, policy: Policy) -> Course:
        return Course(self.judge.ground, self._following(policy))

    def judged(self, policy: Policy) -> dict[str, Any]:
        """Return the fields of a `Judged` result for any policy."""
        try:
            return self.described(self.course(policy))
        except LimitError:
            return unjudged(TOO_LARGE)
        except BudgetSpentError:
            return unjudged(STOPPED)

    def described(self, course: Course) -> dict[str, Any]:
        return self.findings.of(course) | {"rule": self.clone.lines() * self.judge.has_rule}

    def _following(self, policy: Policy) -> Behaviour:
        return Behaviour.following(policy, self.job.source.actions, self.job.source.observations)

    def _rng(self, use: int) -> np.random.Generator:
        return np.random.default_rng(Purpose.SELECTION.seed(self.job.seed, use))


def unjudged(reason: str) -> dict[str, Any]:
    """Return the fields of a result for which there is no judge."""
    return {"verdict": NOT_SHOWN, "doubts": [f"there is no estimate: {reason}"]}
