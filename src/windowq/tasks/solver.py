"""The methods of `solve`, and how they keep to `--seconds`."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from windowq.core.arrays import Floats
from windowq.core.budget import Budget
from windowq.core.memories import Tabulated, Window
from windowq.core.model import Model
from windowq.core.objective import Objective
from windowq.learning.job import Job
from windowq.learning.tables import Table, claim
from windowq.tasks import options
from windowq.tasks.assessment import Proposal
from windowq.theory.limit_mdp import limit_transitions

if TYPE_CHECKING:
    from windowq.planning.problem import Problem

BOUND_SHARE = 0.15  # of `--seconds`, for the bounds beside a fixed memory

_ROUND, _DEFAULT_ROUNDS = 1e8, 50  # a round's operations take very roughly a tenth of a second
_OVERRUN, _GRACE = 1.16, 0.36  # by this share and these seconds, the evaluation has to end
_SEARCH_SHARE = 0.85  # of the budget for a finite horizon; the rest shrinks and evaluates
_SOLVED = 1e-9  # the gap at which a finite horizon's search ends
_EXPLORED_COST = 200  # of the limit on entries, for each row, state and action


class Solver:
    """Runs one method on a model, and adds to `settings` what it was allowed and how it ended."""

    def __init__(
        self, job: Job, model: Model, rounds: int | None, settings: dict[str, Any]
    ) -> None:
        self.job, self.model, self.settings = job, model, settings
        seconds = job.budget.seconds
        self.deadline = Budget(None if seconds is None else _OVERRUN * seconds + _GRACE)
        asked = {"rounds": rounds, "seconds": seconds}
        self._asked: dict[str, Any] = {
            name: given for name, given in asked.items() if given is not None
        }
        self._work = rounds and rounds * _ROUND if self._asked else _DEFAULT_ROUNDS * _ROUND

    def graph(self, max_rows: int | None) -> Proposal:
        """Search for a policy graph."""
        from windowq.planning.planner import plan_graph  # slow to import

        job = self.job
        job.budget.total_work = self._work
        plan = plan_graph(self._problem(job.budget), max_rows, job.keeps_actions, self.deadline)
        policy = replace(plan.chosen.policy, settings=self._ended(plan.converged))
        return Proposal(policy, guess=plan.chosen.guess, plan=plan)

    def finite_horizon(self, objective: Objective, max_rows: int | None) -> Proposal:
        """Search for a graph with a layer for each period, and merge its nodes."""
        from windowq.planning.finite_horizon.controller import controller  # slow to import
        from windowq.planning.finite_horizon.search import HorizonSearch

        job = self.job
        job.budget.total_work = self._work
        budget = job.budget.share(_SEARCH_SHARE)
        search = HorizonSearch(self.model, objective, budget, _SOLVED, job.limits, job.seed)
        optimum = search.run()
        policy = controller(search.layers, optimum.high, max_rows)
        return Proposal(replace(policy, settings=self._ended(search.closed)), optimum=optimum)

    def fixed_memory(self, memory: Window | Tabulated) -> Proposal:
        """Improve the limit policy of uniform exploration."""
        from windowq.planning.planner import plan_actions  # slow to import

        job, actions = self.job, len(self.model.actions)
        job.budget.total_work = self._work
        budget = job.budget.share(1 - BOUND_SHARE)
        table, found = self._limit_table(memory, np.full(actions, 1 / actions), None), None
        if not budget.over:
            choice = table.policy(job.source, job.discount, {}).choice
            problem = self._problem(budget)
            found = plan_actions(problem, table.memory, choice, job.limits, self.deadline)
        if found is not None:
            table = Table(table.memory, found.q, found.visits, table.start, found.choice)
        policy = table.policy(
            job.source, job.discount, self._ended(bool(found and found.converged))
        )
        if found is not None:  # a row keeps the Q-values of the actions that it does not take
            q = np.where(policy.learned[:, np.newaxis], self.model.sign * found.q, policy.q_values)
            policy = replace(policy, q_values=q)
        return Proposal(policy, guess=found.guess if found else None)

    def limit(
        self, memory: Window | Tabulated | None, explore: Floats, prior: Floats | None
    ) -> Proposal:
        """Solve the limit MDP of fixed exploration. With no memory given, a graph is the memory."""
        job, model, transient = self.job, self.model, []
        self.settings |= {"restart": job.restart} | ({} if prior is None else {"prior": "given"})
        if prior is None:
            transient = options.states_left_for_good(job.source, explore, job.restart)
        if memory is None:
            # Exploring takes every action from every row, so its chain is far larger.
            most = job.limits.entries // (_EXPLORED_COST * model.reward.size)
            most = min(job.max_rows, max(most, 1))
            memory = self.graph(most if most < 2_000 else None).policy.memory
        table = self._limit_table(memory, explore, prior)
        policy = table.policy(job.source, job.discount, self.settings)
        return Proposal(policy, claim(policy, table.start), transient)

    def _limit_table(
        self, memory: Window | Tabulated, explore: Floats, prior: Floats | None
    ) -> Table:
        """A limit cannot be stopped halfway, so a timed run works up to its window."""
        job, model, budget = self.job, self.model, self.job.budget

        def solved(memory: Window | Tabulated) -> Table:
            found = limit_transitions(
                model, memory, explore, job.restart, prior, job.max_rows, job.limits
            )
            return Table.optimal(*found, len(model.actions), job.discount, job.threads)

        if budget.seconds is None or not isinstance(memory, Window):
            return solved(memory)
        rows = 1
        for length in range(memory.length + 1):
            began, table = budget.elapsed, solved(replace(memory, length=length))
            growth = min(table.memory.rows / rows, len(model.actions) * len(model.observations))
            expected, rows = (budget.elapsed - began - 0.005) * growth, table.memory.rows
            if length < memory.length and budget.elapsed + expected > budget.seconds + _GRACE / 2:
                self.settings["window"] = length
                self.settings["too_slow"] = f"window {length + 1}"
                break
        return table

    def _problem(self, budget: Budget) -> "Problem":
        from windowq.planning.problem import Problem  # slow to import

        return Problem(self.model, self.job.discount, budget, self.job.threads, self.job.seed)

    def _ended(self, converged: bool) -> dict[str, Any]:
        """Say what the run was allowed, and what ended it."""
        count = math.ceil(self.job.budget.work / _ROUND)
        rounds = f"after {count} round{'s' * (count != 1)}"
        self.settings |= self._asked or {"budget": "default"}
        self.settings["converged" if converged else "stopped"] = rounds
        return self.settings
