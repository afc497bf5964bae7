"""Planning a policy graph on a fitted model, within a learning job's own limits."""

from windowq.core.budget import Budget
from windowq.core.limits import DEFAULT_MAX_ROWS
from windowq.core.model import Model
from windowq.core.objective import Objective
from windowq.learning.job import Job
from windowq.planning.planner import plan_graph
from windowq.planning.problem import Problem
from windowq.planning.reductions import discounted
from windowq.policies.policy import Policy

_SEARCHING_SHARE = 0.7  # of a limited time; the rest completes the chosen graph


def fitted_graph(job: Job, model: Model, work: float, budget: Budget) -> Policy:
    """Search for so many operations. The model's forbidden actions are only fined."""
    search = budget.share(_SEARCHING_SHARE)
    search.total_work = work
    problem = Problem(*discounted(model, Objective(job.discount)), search, seed=job.seed)
    most = None if job.max_rows == DEFAULT_MAX_ROWS else job.max_rows
    return plan_graph(problem, most, job.keeps_actions, budget).chosen.policy
