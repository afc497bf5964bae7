"""What is measured of a new policy: its value, the random one's, the optimum and the curves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from windowq.core.arrays import Floats
from windowq.core.budget import Budget
from windowq.core.model import Model
from windowq.core.objective import own_interval, own_value, sign_of
from windowq.core.steps import BEGIN
from windowq.evaluation.baselines import random_value
from windowq.evaluation.sampled import mean_and_stderr, play
from windowq.evaluation.value import Evaluation, Guess, measure
from windowq.kernels.automata import advance_each
from windowq.learning.exploration import steps_per_episode
from windowq.learning.job import Job
from windowq.learning.tables import Table, claim
from windowq.policies.policy import Policy
from windowq.sources.behaviour import Behaviour
from windowq.sources.source import ENDLESS, Purpose
from windowq.tasks.limit_error import q_errors
from windowq.tasks.solved import CurvePoint

if TYPE_CHECKING:
    from windowq.planning.graphs.frontier import Entry
    from windowq.planning.planner import Plan
    from windowq.planning.point_based.search import Optimum

_QUICK_EPISODES = {True: 2_000, False: 100}  # by whether the source is compiled
# Shares of what is left for evaluation, by whether a learning curve must be measured too.
_VALUE_SHARE, _RANDOM_SHARE = {False: 0.7, True: 0.4}, {False: 0.9, True: 0.25}
_FRONTIER_SECONDS = 2.0  # for its exact values, where a run has no deadline


@dataclass(frozen=True)
class Proposal:
    """What a method hands over. Nothing in it has been checked, except by a log's judge."""

    policy: Policy
    predicted: float | None = None  # what a table claims; a planner claims nothing
    left_for_good: list[Any] = field(default_factory=list)
    guess: Guess | None = None
    plan: "Plan | None" = None
    limit: Table | None = None  # to which its Q-values converge, where that is known
    deadline: Budget = field(default_factory=Budget)  # what does not fit before it is left out
    optimum: "Optimum | None" = None  # bounds that no further search would improve
    judged: dict[str, Any] | None = None  # a log's judge, if it has chosen this policy already
    rule: Policy | None = None  # of that log
    adopt: Callable[[Policy], Policy] | None = None  # for the method's other policies

    def adopted(self, adopt: Callable[[Policy], Policy]) -> "Proposal":
        """Convert what a method found on a problem that stood in for the real one."""
        return replace(self, policy=adopt(self.policy), guess=None, adopt=adopt)


@dataclass(frozen=True)
class Assessment:
    """Measures a proposal. With no `bound_seconds`, it uses the planner's own bounds."""

    job: Job
    proposal: Proposal
    episodes: int | None
    bound_seconds: float | None
    operating: bool = False  # whether the policy's operating figures are wanted

    def findings(self) -> Iterator[dict[str, Any]]:
        """Yield fields of the result, the most important first, since Ctrl-C may come."""
        job, source = self.job, self.job.source
        stopped = job.budget.failure is not None
        if self.proposal.judged is not None:
            yield self.proposal.judged
        if stopped and source.model is None:
            return
        if source.recorded:
            yield from self._by_log()
        else:
            share = _VALUE_SHARE[bool(job.curve.snapshots)] if source.model is None else 1.0
            with self.proposal.deadline.portion(share) as budget:
                measured = self._measure(
                    self.proposal.policy, self.episodes, budget, self.proposal.guess, self.operating
                )
            yield vars(measured) | {"source": source.facts()}
            yield self._at_random()
            if stopped:
                return
            if self.proposal.plan is not None:
                yield self._other_graphs(self.proposal.plan, measured)
            if source.model is not None and self.bound_seconds != 0:
                yield self._bounds(source.model, measured)
            endless = steps_per_episode(source, job.restart) >= ENDLESS
            if source.model is None and endless and (first := self._first_rows()).any():
                yield {"predicted": claim(self.proposal.policy, first)}
        if snapshots := job.curve.snapshots:
            turns = enumerate(snapshots)
            yield {"curve": [self._curve_point(*each, len(snapshots) - i) for i, each in turns]}

    def _by_log(self) -> Iterator[dict[str, Any]]:
        from windowq.theory.markov_test.behaviour_policy import behaviour_facts  # slow to import

        job, policy = self.job, self.proposal.policy
        facts = behaviour_facts(job, policy, self.proposal.rule)
        yield {"source": job.source.facts_after(job.budget.steps) | facts}
        if self.proposal.judged is None and self.episodes != 0 and not job.budget.over:
            from windowq.learning.offline.study import Study

            yield Study(job).judged(policy)

    def _measure(
        self,
        policy: Policy,
        episodes: int | None,
        budget: Budget,
        guess: Guess | None = None,
        operating: bool = False,
    ) -> Evaluation:
        job, proposal = self.job, self.proposal
        if proposal.adopt is not None and policy is not proposal.policy:
            policy, guess = proposal.adopt(policy), None
        options: dict[str, Any] = {"seed": job.seed, "threads": job.threads, "limits": job.limits}
        return measure(
            job.source,
            policy,
            proposal.policy.objective,
            episodes=episodes,
            budget=budget,
            guess=guess,
            operating=operating,
            **options,
        )

    def _at_random(self) -> dict[str, Any]:
        job, source, objective = self.job, self.job.source, self.proposal.policy.objective
        if source.model is not None:
            budget = self.proposal.deadline.share(0.5)
            exact = random_value(source.model, objective, budget, job.limits).exact
            return {"random_value": own_value(source.sense, exact)}
        if self.episodes == 0:
            return {}
        uniform, seed = Behaviour.uniform(len(source.actions)), Purpose.EVALUATION.seed(job.seed)
        episodes = min(_QUICK_EPISODES[source.compiled], self.episodes or ENDLESS)
        with self.proposal.deadline.portion(_RANDOM_SHARE[bool(job.curve.snapshots)]) as budget:
            played = play(source, uniform, objective, seed, episodes, None, False, budget)
        if len(played.values) < 2:
            return {}
        value, stderr = mean_and_stderr(played.values)
        return {"random_value": own_value(source.sense, value), "random_stderr": stderr}

    def _bounds(self, model: Model, measured: Evaluation) -> dict[str, Any]:
        from windowq.planning.optimum import optimum  # slow to import

        job, plan, known = self.job, self.proposal.plan, []
        if self.proposal.optimum is not None:
            known.append(self.proposal.optimum)
        elif self.bound_seconds and not (plan and plan.converged):
            objective, budget = self.proposal.policy.objective, Budget(self.bound_seconds)
            known.append(optimum(model, objective, budget, job.threads, limits=job.limits))
        known += [] if plan is None else [plan.optimum]
        low, high = max(each.low for each in known), min(each.high for each in known)
        earned = -np.inf if measured.certificate is None else measured.certificate.low
        low = max(low, earned)  # what a policy surely earns is itself a bound on the optimum
        if measured.value is not None and measured.episodes is not None:
            earned = min(model.sign * measured.value, high)
        return {
            "optimum": own_interval(model.sense, low, high),
            "bound_seconds": self.bound_seconds,
            "gap": high - earned if np.isfinite(earned) else None,
        }

    def _other_graphs(self, plan: "Plan", measured: Evaluation) -> dict[str, Any]:
        """Evaluate the graphs of other sizes, or as even a spread of them as there is time for."""
        asked, budget = self.job.budget, Budget(_FRONTIER_SECONDS)
        if asked.seconds is not None:
            seconds = max(asked.seconds - asked.elapsed, 0.03 * asked.seconds + 0.1)
            budget = Budget(seconds, parent=self.proposal.deadline)
        sign, rows = sign_of(self.proposal.policy.sense), self.proposal.policy.rows

        def exact(entry: "Entry") -> float | None:
            if budget.over:
                return None
            found = plan.draft(entry, budget)
            return self._measure(found.policy, 0, budget, found.guess).value

        curve = [
            CurvePoint(tried, entry.size, value, value, 0.0)
            for tried, entry in plan.records[: len(plan.records) * self.job.curve.wanted]
            if (value := exact(entry)) is not None
        ]
        # Every fourth first, and so on, so that a short time still spans all the sizes.
        turns = sorted(enumerate(plan.frontier), key=lambda each: -min(each[0] & -each[0] or 8, 8))
        values = {entry.size: exact(entry) for _, entry in turns if entry.size != rows}
        values[rows] = measured.value if measured.episodes is None else None
        frontier: list[tuple[int, float]] = []
        for size, value in sorted(values.items()):
            if value is not None and size == rows:
                frontier = [point for point in frontier if sign * point[1] < sign * value]
            if value is not None and (not frontier or sign * value > sign * frontier[-1][1]):
                frontier.append((size, value))
        return {"frontier": frontier, "curve": curve}

    def _first_rows(self) -> Floats:
        """Count the rows after fresh resets. One endless run has seen a single start."""
        source, memory = self.job.source, self.proposal.policy.memory
        budget = self.proposal.deadline
        steps = budget.affords(_QUICK_EPISODES[source.compiled])
        if self.episodes == 0 or steps == 0 or budget.over:
            return np.zeros(memory.rows)
        stream = source.open(Purpose.EVALUATION.seed(self.job.seed), steps, horizon=1)
        with budget.portion(1.0) as own:
            blocks = stream.blocks(Behaviour.uniform(len(source.actions)), steps)
            firsts = [each.symbol[each.action == BEGIN] for each in own.through_or_raise(blocks)]
        symbol = np.concatenate(firsts)
        nodes = advance_each(memory.automaton, 0 * symbol, np.full_like(symbol, BEGIN), symbol)
        return np.bincount(memory.automaton.row[nodes], minlength=memory.rows).astype(float)

    def _curve_point(self, effort: int, table: Table, left: int) -> CurvePoint:
        """Measure one of the `left` points that share what remains for evaluation."""
        source = self.job.source
        policy = table.policy(source, self.job.discount, {})
        point = CurvePoint(effort, policy.rows, claim(policy, table.start), None, None)
        if self.proposal.limit is not None:
            largest, mean = q_errors(table, self.proposal.limit)
            point = replace(point, q_error=largest, mean_q_error=mean)
        if source.recorded:
            return point
        episodes = 0 if self.episodes == 0 else _QUICK_EPISODES[source.compiled]
        with self.proposal.deadline.portion(1 / left) as budget:
            measured = self._measure(policy, episodes, budget)
        return replace(point, value=measured.value, stderr=measured.stderr)
