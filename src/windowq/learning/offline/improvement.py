"""The default for a log: the candidate with the highest sure gain, or else the log's own rule."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from windowq.core.budget import BudgetSpentError
from windowq.core.errors import LimitError
from windowq.core.objective import sign_of
from windowq.evaluation.off_policy.course import Course
from windowq.learning.offline.candidates import candidates
from windowq.learning.offline.study import STOPPED, TOO_LARGE, Study, unjudged
from windowq.memory.allowed_rows import kept_to
from windowq.policies.policy import Policy

RULE, TREE, GRAPH = "logged rule", "tree", "fitted graph"


class Improved(NamedTuple):
    policy: Policy
    kind: str  # of its memory
    predicted: float | None
    judged: dict[str, Any]  # the fields of a `Judged` result


def improve(study: Study) -> Improved:
    """If the run is stopped or a limit is met, return the best of what has been judged."""
    job, rule = study.job, study.clone.policy
    job.budget.add_steps(int(study.logged.taken.sum()))
    try:
        job.budget.check()
        found = _best(study)
    except (LimitError, BudgetSpentError) as error:
        judged = unjudged(TOO_LARGE if isinstance(error, LimitError) else STOPPED)
        judged |= {"rule": study.clone.lines(), "wanted": []}
        found = Improved(kept_to(rule, job.source.allowed), RULE, None, judged)
    if found.policy.rows > job.max_rows:
        raise LimitError(
            f"the log shows no policy of {job.max_rows:,} rows to be better than its own rule: "
            f"raise --max-rows to {found.policy.rows}"
        )
    return found


def _best(study: Study) -> Improved:
    job, judge, rule = study.job, study.judge, study.clone.policy
    policy = fallback = kept_to(_with_values(rule, judge.clone), job.source.allowed)
    course = judge.clone if np.array_equal(policy.choice, rule.choice) else study.course(policy)
    merit, hopeful = judge.merit(course), course
    if policy.rows > job.max_rows and not judge.has_rule:
        merit = -np.inf
    margin = judge.negligible  # in favour of the simpler candidates, which come first
    for rival, its_course in candidates(study):
        with suppress(LimitError):
            if rival.rows <= job.max_rows and (its := judge.merit(its_course)) > merit + margin:
                policy, course, merit = rival, its_course, its
            hopeful = max(hopeful, its_course, key=lambda each: each.value)

    judged, kind = study.described(course), RULE if judge.has_rule else TREE
    if course is judge.reference:
        judged["wanted"] = study.findings.wanted(None if hopeful is course else hopeful)
    if policy is not fallback:
        kind = TREE if policy.memory.row_labels is None else GRAPH
        policy = policy if kind == TREE else _with_values(policy, course)
    claim = float(course.residuals.value[study.logged.first].mean())
    return Improved(policy, kind, sign_of(policy.sense) * claim, judged)


def _with_values(policy: Policy, course: Course) -> Policy:
    """Give each row the log's visits, and as Q the mean of r + β v' over those steps."""
    residuals, actions = course.residuals, len(policy.actions)
    cell = policy.memory.automaton.row[residuals.node] * actions + course.ground.logged.action
    visits, totals = (
        np.bincount(cell, weights, policy.visits.size).reshape(-1, actions).astype(float)
        for weights in (None, residuals.backed_up)
    )
    q = sign_of(policy.sense) * totals / np.where(visits > 0, visits, np.nan)
    return replace(policy, q_values=q, visits=visits)
