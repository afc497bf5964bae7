"""A policy's value: exact where a model's chain can be solved and checked, and else sampled."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from windowq.core.arrays import Bools, Floats, Ints
from windowq.core.budget import Budget, BudgetSpentError
from windowq.core.errors import LimitError, WindowqError
from windowq.core.labels import Label, Labels
from windowq.core.limits import DEFAULT_LIMITS, Limits
from windowq.core.objective import Objective, Sense, own_value, sign_of
from windowq.core.results import figure, python_only
from windowq.evaluation.certificate import Certificate
from windowq.evaluation.judgement import Judged
from windowq.evaluation.operation import operating_figures, shares
from windowq.evaluation.pair_chain import PairChain
from windowq.evaluation.sampled import Played, mean_and_stderr, play
from windowq.policies.policy import Policy
from windowq.sources.behaviour import Behaviour
from windowq.sources.model_source import ModelSource
from windowq.sources.shield import shielded
from windowq.sources.source import Purpose, Source

Guess = Callable[[Ints, Ints], Floats]  # from nodes and states to values that may be near

_FEWEST_EPISODES = 30  # for a standard error to mean something, unless fewer are asked for
_EXACT_SHARE = 0.8  # of a limited time; the rest is kept for sampling


@dataclass(frozen=True, repr=False, kw_only=True)
class Evaluation(Judged):
    """A policy's expected discounted total from the start, in the source's own units."""

    value: float | None = None  # None if no evaluation fitted into the time
    stderr: float | None = None
    episodes: int | None = None  # None unless the value is sampled
    unseen: float | None = None  # the discounted share of steps that used a fallback row
    mean_return: float | None = None  # undiscounted, where episodes end
    return_stderr: float | None = None
    mean_length: float | None = None
    spread: float | None = None  # the standard deviation of the discounted total
    action_shares: dict[Label, float] | None = None  # of the steps, discounted like the value
    observation_shares: dict[Label, float] | None = None
    discount: float
    horizon: int | None = None
    sense: Sense
    fitted: bool = False  # on a fitted model, the value only predicts that on the system
    certificate: Certificate | None = python_only(default=None)  # in maximised units

    @property
    def best_guess(self) -> float | None:
        """The value, or a log's estimate of it."""
        return self.estimate if self.value is None else self.value

    def summary(self) -> Iterator[tuple[str, str]]:
        yield from self.judgement_lines()
        yield from self.value_lines()
        if self.spread is not None:
            yield "spread", f"{self.spread:.4g}, the standard deviation of one run's total"
        for kind, found in (
            ("actions", self.action_shares),
            ("observations", self.observation_shares),
        ):
            if found:
                listed = (f"{label!s} {100 * share:.3g}%" for label, share in found.items())
                yield kind, Labels(dict.fromkeys(listed)).preview()
        yield "discount", f"{self.discount:g}"
        if self.horizon is not None:
            yield "horizon", f"{self.horizon:,} steps"

    def value_lines(self, beside: str = "") -> Iterator[tuple[str, str]]:
        if self.value is None:
            return
        how = "exact" if self.episodes is None else f"sampled from {self.episodes:,} episodes"
        how = "a prediction: the model is fitted" if self.fitted else how
        heading = "value" if self.sense == "reward" else "cost"
        yield heading, f"{figure(self.value, self.stderr or 0)} ({how}){beside}"
        if self.mean_return is not None:
            total = figure(self.mean_return, self.return_stderr or 0)
            yield "return", f"{total} undiscounted, over {self.mean_length:.4g} steps on average"
        if self.unseen:
            yield "unseen", f"{self.unseen:.3%} of its steps fall back to a shorter memory"


def measure(
    source: Source,
    policy: Policy,
    objective: Objective,
    *,
    seed: int = 0,
    episodes: int | None = None,
    threads: int = 1,
    limits: Limits = DEFAULT_LIMITS,
    budget: Budget | None = None,
    guess: Guess | None = None,
    operating: bool = False,
) -> Evaluation:
    """Evaluate a policy. With 0 `episodes` it is never sampled. A `guess` only saves time.

    With `operating`, it also finds the spread, and the shares of actions and observations.
    """
    if not same_cells(policy, source):
        raise WindowqError("the policy and the source cut their readings into different cells")
    behaviour = Behaviour.following(policy, source.actions, source.observations)
    _check_allowed(source, behaviour, objective, limits)
    fallback, budget = ~policy.learned[behaviour.automaton.row], budget or Budget()
    found = Evaluation(
        discount=objective.discount,
        horizon=objective.horizon,
        sense=source.sense,
        fitted=source.fitted,
    )
    if source.model is not None:
        source = ModelSource.under(source.model, objective, limits)
        with suppress(LimitError, BudgetSpentError):
            exactly = budget.share(_EXACT_SHARE)
            chain = PairChain.of(source.model, behaviour, limits, exactly, source.final)
            near = None if guess is None else guess(chain.node, chain.state)
            certificate = chain.value(objective, threads, exactly, near)
            found = replace(found, certificate=certificate)
            if certificate.exact is not None:
                unseen = _share_of_steps(chain, fallback, objective, threads, budget)
                if operating:
                    chained = source.model, behaviour, chain, objective, threads, budget
                    found = replace(found, **operating_figures(*chained))
                value = own_value(source.sense, certificate.exact)
                return replace(found, value=value, stderr=0.0, unseen=unseen)
    if episodes == 0 or budget.over:
        return found
    seeds = Purpose.EVALUATION.seed(seed)
    played = play(source, behaviour, objective, seeds, episodes, fallback, budget=budget)
    scarce = source.model is None or budget.total_steps is not None  # so any two must do
    if len(played.values) < (2 if scarce else min(episodes or _FEWEST_EPISODES, _FEWEST_EPISODES)):
        return found
    if operating:
        found = replace(
            found,
            spread=float(played.values.std(ddof=1)),
            action_shares=shares(source.actions, played.taken),
            observation_shares=shares(source.observations, played.seen),
        )
    return _with_episodes(found, played)


def _check_allowed(
    source: Source, behaviour: Behaviour, objective: Objective, limits: Limits
) -> None:
    """Refuse a policy that takes a forbidden action: on a model, only where it can get to."""
    allowed = source.allowed
    if allowed is None or source.masked:
        return
    choice = behaviour.probabilities.argmax(axis=1)
    split = allowed.split(behaviour.automaton, choice)
    wrong = np.arange(behaviour.automaton.nodes, split.automaton.nodes)
    if len(wrong) and source.model is not None:
        model = ModelSource.under(source.model, objective, limits).model
        wrong = np.intersect1d(
            wrong, PairChain.of(model, shielded(behaviour, allowed, split), limits).node
        )
    for node in wrong[:1].tolist():
        _, _, symbol, target = split.automaton.edges
        raise WindowqError(
            f"the policy can take the action {source.actions[int(choice[split.original[node]])]} "
            f"after the observation {source.observations[int(symbol[target == node][0])]}, which "
            f"only allows {allowed.text(split.kind[node], source.actions)}"
        )


def same_cells(policy: Policy, source: Source) -> bool:
    """Say whether both cut continuous readings alike, or have none."""
    ours, theirs = (each.codec and each.codec.quantiser for each in (policy, source))
    return (ours and ours.to_json()) == (theirs and theirs.to_json())


def _share_of_steps(
    chain: PairChain, marked: Bools, objective: Objective, threads: int, budget: Budget
) -> float | None:
    """Return the discounted share of the steps that are taken in marked nodes."""

    def steps(counted: Bools) -> float | None:
        with suppress(BudgetSpentError):
            return (
                replace(chain, reward=counted.astype(float)).value(objective, threads, budget).exact
            )
        return None

    part = steps(marked[chain.node] & chain.live)
    whole = objective.steps if chain.live.all() or not part else steps(chain.live)
    return None if part is None or whole is None else float(np.clip(part / whole, 0, 1))


def _with_episodes(found: Evaluation, played: Played) -> Evaluation:
    sign = sign_of(found.sense)
    value, stderr = mean_and_stderr(sign * played.values)
    found = replace(
        found, value=value, stderr=stderr, episodes=len(played.values), unseen=played.unseen
    )
    if not played.ended:
        return found
    total, stderr = mean_and_stderr(sign * played.returns)
    length = float(played.lengths.mean())
    return replace(found, mean_return=total, return_stderr=stderr, mean_length=length)
