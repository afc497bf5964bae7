"""What can be told about a log's behaviour policy, which decides how far to trust the log."""

from typing import Any

import numpy as np

from windowq.core.memories import Window
from windowq.learning.exploration import Schedule
from windowq.learning.job import Job
from windowq.policies.policy import Policy
from windowq.sources.behaviour import Behaviour
from windowq.theory.markov_test.laws import action_dependence
from windowq.theory.markov_test.split_counts import SplitCounts

_TESTED_STEPS = 100_000
_LEVEL = 0.001
_WELL_TRIED = 30


def behaviour_facts(job: Job, policy: Policy, rule: Policy | None = None) -> dict[str, Any]:
    """Return the summary's lines on coverage, and on actions that depend on older history.

    That is older than the log's recovered `rule` remembers, if one is given, or else the policy.
    """
    source, steps = job.source, min(job.budget.steps, _TESTED_STEPS)
    window = policy.settings.get("window")
    memory = (
        Window(window, job.keeps_actions) if isinstance(window, int) else (rule or policy).memory
    )
    blocks = Schedule(source, Behaviour.uniform(len(source.actions)), steps, 0, 0).blocks()
    found = action_dependence(SplitCounts(source, memory, job.max_rows).add(blocks))
    finding = "no sign that its actions depend on older history"
    if found.p <= _LEVEL:
        finding = (
            f"its actions depend on more than the {'rule' if rule else 'table'}'s memory shows "
            f"({found.split}, at level {_LEVEL}), so the estimates may be biased"
        )
    return {
        "coverage": _coverage(policy),
        "logger": finding,
        "actions_use_history": bool(found.p <= _LEVEL),
    }


def _coverage(policy: Policy) -> str:
    (rows,) = np.nonzero(policy.learned)
    visits = policy.visits[rows]
    well_tried = policy.visits[rows, policy.choice[rows]] >= _WELL_TRIED
    share = visits[well_tried].sum() / max(visits.sum(), 1)
    return (
        f"{np.count_nonzero(visits) / visits.size:.1%} of the table's actions were tried; "
        f"{share:.1%} of the steps are in rows whose chosen "
        f"action was tried {_WELL_TRIED} times or more"
    )
