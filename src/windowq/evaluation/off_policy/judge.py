"""Intervals for a policy's value, and for its gain over the rule that made a log.

The ensemble gives the quantiles. Three things then widen them:

- Selection. A search picks the actions that were lucky in the log, so a policy is charged for the
  luck that its departures from the rule could hold. The more of them, the more that is.
- Support. A step that the log cannot speak for may pay anything that the log ever paid.
- Residuals. Where the logged steps contradict the best model, the interval reaches to their side.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from windowq.core.arrays import Floats
from windowq.core.steps import START
from windowq.evaluation.off_policy.course import Course, Ground
from windowq.evaluation.off_policy.tuning import TUNING


class Estimate(NamedTuple):
    """In maximised units."""

    low: float
    middle: float
    high: float


@dataclass(frozen=True)
class Judge:
    ground: Ground
    clone: Course
    practice: Course  # the clone with the log's deviations
    regular: bool  # whether most steps follow the clone
    complete: bool  # whether its deviations look random, so that `practice` stands for the log
    noisy: bool  # whether the rewards are

    @cached_property
    def usual(self) -> float:
        """The value of the logged behaviour."""
        ground = self.ground
        return self.practice.value if self.complete else ground.logged.value(ground.discount)

    @cached_property
    def has_rule(self) -> bool:
        """Whether the clone stands for the log. It may have missed what sets off an action."""
        if not self.regular:
            return False
        # Random deviations may help a poor rule. Others were made for a reason that it lacks.
        slack = TUNING.worst_rule * abs(self.usual) * self.complete
        overrun = self.clone.overrun.max(initial=0) / self.clone.visits.sum()
        return bool(overrun <= TUNING.most_overrun and self.clone.value >= self.usual - slack)

    @property
    def reference(self) -> Course:
        """What a policy has to beat."""
        return self.clone if self.has_rule else self.practice

    @property
    def negligible(self) -> float:
        """A difference between values that does not matter."""
        ground = self.ground
        return float(TUNING.negligible * ground.logged.reward.std() / (1 - ground.discount))

    def value(self, course: Course) -> Estimate:
        """Return a policy's value, with a 95% interval."""
        ground, steps = self.ground, course.visits.sum()
        found = self._quantiles(course.values, TUNING.value_tail, TUNING.widening)
        found = self._widened(course, found, course.correction)
        missed = TUNING.surprises * steps / len(ground.logged.reward) + self.outliving(course)
        lower, higher = self._stakes(course)
        least, most = (each / (1 - ground.discount) for each in ground.reward_range)
        low, high = max(found.low - missed * lower, least), min(found.high + missed * higher, most)
        return Estimate(min(low, found.middle), found.middle, max(high, found.middle))

    def gain(self, course: Course) -> Estimate:
        """Return a policy's gain over the reference. Each end holds with 90%."""
        if not (self.has_rule or self.complete):  # so no model has the logged behaviour's value
            return Estimate(*(each - self.usual for each in self.value(course)))
        reference = self.reference
        correction = course.correction - (reference.correction if self.has_rule else 0)
        found = self._quantiles(course.values - reference.values, TUNING.gain_tail)
        return self._widened(course, found, correction)

    def merit(self, course: Course) -> float:
        """Return what to choose by. With no rule to fall back on, caution would buy nothing."""
        if self.has_rule:
            return self.gain(course).low
        likely = float(np.average(course.values, weights=self.ground.ensemble.weight))
        likely += max(self.contradiction(course.correction), 0)
        return self._widened(course, Estimate(likely, likely, likely), course.correction).low

    def overrun(self, course: Course) -> Floats:
        """Return the steps beyond each stretch, less those that the rule itself takes."""
        return np.maximum(course.overrun - (self.clone.overrun if self.has_rule else 0), 0)

    def outliving(self, course: Course) -> float:
        """Return the steps at an age that no logged episode reached, less the rule's own."""
        return max(course.outliving - (self.clone.outliving if self.has_rule else 0), 0)

    def contradiction(self, terms: Floats) -> float:
        """Return the part of a correction that chance cannot explain."""
        total = float(terms.sum())
        return float(np.sign(total) * max(abs(total) - TUNING.refuting * np.linalg.norm(terms), 0))

    def _quantiles(self, draws: Floats, tail: float, widening: float = 1) -> Estimate:
        low, middle, high = self.ground.ensemble.quantiles(draws, tail, 0.5, 1 - tail)
        return Estimate(*(middle + widening * (each - middle) for each in (low, middle, high)))

    def _widened(self, course: Course, found: Estimate, correction: Floats) -> Estimate:
        low, middle, high = found
        overrun = float(self.overrun(course).max(initial=0))
        # The more of its time a policy spends out there, the likelier that wear adds up.
        harm = max(overrun / course.visits.sum(), TUNING.least_harm)
        unknown = sum(course.untried.values()) + harm * overrun
        taken = self.ground.logged.taken
        never = sum(visits for (y, a), visits in course.untried.items() if not taken[y - START, a])
        unknown += min(never, 1) * course.visits.sum()  # it may change all that comes after
        (lower, higher), shift = self._stakes(course), self.contradiction(correction)
        low += min(shift, 0) - self._luck(course) - unknown * lower
        return Estimate(float(low), middle, float(high + max(shift, 0) + unknown * higher))

    def _luck(self, course: Course) -> float:
        """Return the gain that choosing among many departures would show if none were better.

        With the errors σ, that is about Σ σ, of which the quantiles cover only √Σ σ². As in the
        James-Stein estimate, the charge fades where the gain is far too large for luck.
        """
        errors = np.abs(course.visits - self.reference.visits) * course.errors
        whole, gain = float(errors.sum()), course.value - self.reference.value
        luck = (whole - float(np.linalg.norm(errors))) * (whole / gain if gain > whole else 1)
        if self.ground.logged.first.sum() < TUNING.few:
            luck *= TUNING.trajectory_luck
        return luck if self.noisy else TUNING.exact_luck * luck

    def _stakes(self, course: Course) -> tuple[float, float]:
        """Return how much less and more than its usual reward a step of a policy could pay."""
        usual = course.value / course.visits.sum()
        least, most = self.ground.reward_range
        return float(max(usual - least, 0)), float(max(most - usual, 0))
