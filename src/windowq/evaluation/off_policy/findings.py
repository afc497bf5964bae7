"""What a judge says of a policy, in the log's own labels and units."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from windowq.core.objective import own_interval, own_value
from windowq.core.steps import START
from windowq.evaluation.judgement import BETTER, NOT_SHOWN, Departure
from windowq.evaluation.off_policy.course import Course
from windowq.evaluation.off_policy.judge import Judge
from windowq.policies.policy import Policy

_MOST_LISTED = 8
_NOTABLE = 0.002  # of the steps


@dataclass(frozen=True)
class Findings:
    judge: Judge
    labelled: Policy  # any policy with the log's labels

    def of(self, course: Course) -> dict[str, Any]:
        """Return the fields of a `Judged` result."""
        judge, sense = self.judge, self.labelled.sense
        value, gain = judge.value(course), judge.gain(course)
        return {
            "estimate": own_value(sense, value.middle),
            "interval": own_interval(sense, value.low, value.high),
            "practice": own_value(sense, judge.usual),
            "improvement": (gain.low + 0.0, gain.high + 0.0),
            "verdict": BETTER if gain.low > 0 else NOT_SHOWN,
            "departures": self.departures(course),
            "doubts": list(self._doubts(course)),
        }

    def departures(self, course: Course) -> list[Departure]:
        """Group the logged steps at which a policy would not have followed the rule."""
        if not self.judge.has_rule:
            return []
        logged, own, actions = course.ground.logged, course.residuals, self.labelled.actions
        usual, surplus = self.judge.clone.residuals.advice, own.backed_up - own.value
        shape = (*logged.taken.shape, len(actions))
        kind = np.ravel_multi_index((logged.situation, usual, own.advice), shape)
        kinds, counts = np.unique(kind[usual != own.advice], return_counts=True)
        found, commonest = [], np.argsort(-counts, kind="stable")[:_MOST_LISTED]
        for each in commonest[
            counts[commonest] >= min(_NOTABLE * len(kind), counts.max(initial=0))
        ]:
            situation, rule, action = map(int, np.unravel_index(kinds[each], shape))
            there = kind == kinds[each]
            tried, kept = (surplus[there & (logged.action == one)] for one in (action, rule))
            gain = stderr = None
            if min(len(tried), len(kept)) > 1:
                variance = max(tried.var(ddof=1), kept.var(ddof=1))
                gain = float(tried.mean() - kept.mean())
                stderr = float(np.sqrt(variance / len(tried) + kept.var(ddof=1) / len(kept)))
            where = (
                self.labelled.observation_text(situation + START),
                actions[rule],
                actions[action],
            )
            found.append(Departure(*where, float(there.mean()), len(tried), gain, stderr))
        return found

    def wanted(self, hopeful: Course | None) -> list[str]:
        """Say what data would help, given the candidate that the models like best, if any."""
        support, ground, found = self.judge.ground.support, self.judge.ground, []
        if hopeful is not None:
            found += [
                f"more trials of {each.action} in place of {each.rule} after {each.observation} "
                f"(there are {each.tried:,})"
                for each in self.departures(hopeful)[:3]
            ]
            found += [
                f"stretches of more than {stretch.length:,} steps {stretch.name}"
                for stretch, steps in zip(
                    support.stretches, self.judge.overrun(hopeful), strict=True
                )
                if steps > _NOTABLE * hopeful.visits.sum()
            ]
        if support.allowed is not None and not found:
            met = ground.logged.taken[-START:].sum(axis=1)
            barred = ~support.allowed.after(np.arange(len(met))) * met[:, np.newaxis]
            for cell in np.argsort(-barred, axis=None, kind="stable")[
                : min(3, np.count_nonzero(barred))
            ]:
                symbol, action = divmod(int(cell), barred.shape[1])
                found.append(
                    f"at least {support.fewest} trials of {self._step_text(symbol, action)} "
                    f"(there are {ground.logged.sampled[symbol - START, action]:,})"
                )
        return found or ["nothing in particular: no model of the log finds a better policy"]

    def _doubts(self, course: Course) -> Iterator[str]:
        """Yield the reasons for which the intervals are wider than the models make them."""
        judge, steps, sampled = self.judge, course.visits.sum(), course.ground.logged.sampled
        if not judge.complete:
            cells = ", such as detail within a cell" * bool(self.labelled.codec)
            yield (
                f"the log's actions depend on something that the recovered rule misses{cells}, so "
                "that rule may be worse than the real one"
            )
        untried = sorted(course.untried.items(), key=lambda each: -each[1])
        for (symbol, action), visits in untried[:_MOST_LISTED]:
            if visits > _NOTABLE * steps:
                yield (
                    f"{visits / steps:.1%} of its steps take {self._step_text(symbol, action)}, "
                    f"which the log does {sampled[symbol - START, action]:,} times"
                )
        for stretch, visits in zip(
            judge.ground.support.stretches, judge.overrun(course), strict=True
        ):
            if visits > _NOTABLE * steps:
                yield (
                    f"{visits / steps:.1%} of its steps come after more than {stretch.length:,} "
                    f"steps {stretch.name}, which the log seldom or never goes through"
                )
        lifetime = judge.ground.support.lifetime
        if lifetime and judge.outliving(course) > _NOTABLE * steps:
            yield f"its episodes outlast the longest logged one, of {lifetime.length:,} steps"
        if abs(judge.contradiction(course.correction)) > judge.negligible:
            yield "the logged steps that follow it turn out otherwise than the models predict"

    def _step_text(self, symbol: int, action: int) -> str:
        return f"{self.labelled.actions[action]} after {self.labelled.observation_text(symbol)}"
