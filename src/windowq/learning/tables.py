"""From what a learner found to a complete policy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from windowq.core.arrays import Bools, Floats, Ints
from windowq.core.automaton import ROOT
from windowq.core.memories import Tabulated
from windowq.core.objective import sign_of
from windowq.core.steps import BEGIN, START
from windowq.kernels.empirical_mdp import EmpiricalMdp, TransitionCounts
from windowq.kernels.jit import lean_kernel
from windowq.memory.suffix_tree import first_letters
from windowq.policies.policy import Policy
from windowq.sources.behaviour import Behaviour
from windowq.sources.source import Source

TIE = 1e-9
_OUTWEIGHED = 10  # a start-up row gives way to a suffix with this many times its visits


def greedy(q: Floats) -> Ints:
    """Return each row's best tried action. Ties go to the first.

    >>> greedy(np.array([[np.nan, -1.0, -1.0 + 1e-10], [0.0, 2.0, np.nan]]))
    array([1, 1], dtype=int32)
    """
    choice = np.zeros(len(q), np.int32)
    _choose(np.ascontiguousarray(q), choice)
    return choice


@dataclass(frozen=True)
class Table:
    """A learner's result, by row and in maximised units."""

    memory: Tabulated
    q: Floats  # [row, action]; it is ignored where there are no visits
    visits: Floats  # [row, action]
    start: Floats  # weights of the first row of an episode
    choice: Ints | None = None  # if the action to take is not simply the greedy one
    allowed: Bools | None = None  # [row, action], if a row may not take every action
    lanes: int = 0  # the trajectories that ran side by side, if it was learned from samples
    memory_name: str | None = None  # for the summary, if a method chose one that is not a tree

    @classmethod
    def of(cls, policy: Policy, source: Source) -> "Table":
        """Return a policy as a table in the source's numbering, with no weights for its start."""
        own = policy.memory.automaton
        behaviour = Behaviour.following(policy, source.actions, source.observations)
        automaton, memory = behaviour.automaton, policy.memory
        if not (
            np.array_equal(automaton.key, own.key) and np.array_equal(automaton.target, own.target)
        ):
            # Other numbers put a tree's strings out of order, so it cannot grow any more.
            texts = memory.row_labels or (None, *map(policy.row_text, range(1, memory.rows)))
            memory = Tabulated(automaton, texts)
        columns = np.array([source.actions.require(each, "action") for each in policy.actions])
        q, visits = np.zeros((2, memory.rows, len(source.actions)))
        q[:, columns] = sign_of(policy.sense) * policy.q_values
        # A table ignores whatever has no visits, so a trace of one keeps each choice and Q-value.
        known = np.isfinite(policy.q_values) | (
            np.arange(len(columns)) == policy.choice[:, np.newaxis]
        )
        visits[:, columns] = np.maximum(policy.visits, 1e-9) * (
            known & policy.learned[:, np.newaxis]
        )
        return cls(memory, q, visits, np.zeros(memory.rows), columns[policy.choice])

    @classmethod
    def optimal(
        cls,
        memory: Tabulated,
        transitions: TransitionCounts,
        actions: int,
        discount: float,
        threads: int = 1,
    ) -> "Table":
        """Solve (14) for the MDP of some transitions."""
        estimate = EmpiricalMdp.of(transitions, memory.rows, actions, discount)
        return cls(memory, estimate.optimal_q(threads), estimate.visits, estimate.start)

    def policy(self, source: Source, discount: float, settings: dict[str, Any]) -> Policy:
        """Freeze the table. A row without visits pools the rows that fall back to it."""
        learned = self.visits.sum(axis=1) > 0
        visits = np.array(self.visits, np.float64, order="C")
        q = np.array(self.q, np.float64, order="C")
        _pool(self.memory.row_fallback, learned, q, visits)
        if self.allowed is not None:
            q[~self.allowed] = np.nan
        choice = greedy(q) if self.choice is None else self.choice.astype(np.int32)
        if self.allowed is not None:
            choice[:] = np.where(np.isnan(q).all(axis=1), self.allowed.argmax(axis=1), choice)
        if 0 < self.start.sum() <= self.lanes and self.memory.row_labels is None:
            self._give_way(choice, visits.sum(axis=1), to_root=not source.recorded)
        return Policy(
            actions=source.actions,
            observations=source.observations,
            memory=self.memory,
            choice=choice,
            q_values=q if source.sense == "reward" else 0.0 - q,
            visits=visits,
            learned=learned,
            discount=discount,
            sense=source.sense,
            observed_start=source.observed_start,
            lists_observations=source.lists_observations,
            codec=source.codec,
            settings=settings,
        )

    def behaviour(self, epsilon: float = 0.0) -> Behaviour:
        """Take each row's `choice`, or with the chance ε any action."""
        assert self.choice is not None
        actions = self.q.shape[1]
        exact = Behaviour.deterministic(self.memory.automaton, self.choice, actions)
        return exact.reweighted((1 - epsilon) * exact.probabilities + epsilon / actions)

    def _give_way(self, choice: Ints, visits: Floats, to_root: bool) -> None:
        """Give each start-up row the action of its longest suffix that recurs.

        If no episode ever began again, those rows are visited finitely often. The convergence
        theorems do not cover them, and more steps would never correct their Q-values.
        """
        tree = self.memory.automaton
        action, symbol = first_letters(tree)
        for row in np.flatnonzero((action == BEGIN) | (symbol == START)):
            suffix, enough = tree.fallback[row], _OUTWEIGHED * visits[row]
            while suffix != ROOT and visits[suffix] < enough:
                suffix = tree.fallback[suffix]
            if visits[suffix] >= enough and (to_root or suffix != ROOT):
                choice[row] = choice[suffix]


def claim(policy: Policy, start: Floats) -> float:
    """Return the Q-value that a policy claims at the start, given weights for the first row."""
    (rows,) = np.nonzero(start)
    witness, choice = rows, policy.choice[rows]
    # An action that a row inherited, and never tried, is worth what it is in the suffix.
    while (untried := np.isnan(policy.q_values[witness, choice]) & (witness != ROOT)).any():
        witness = np.where(untried, policy.memory.row_fallback[witness], witness)
    claims = policy.q_values[witness, choice]
    known = ~np.isnan(claims)
    weights = start[rows[known]]
    return float(weights @ claims[known] / weights.sum()) if known.any() else float("nan")


@lean_kernel
def _choose(q: Floats, choice: Any) -> None:
    for row in range(len(q)):
        best, largest = -np.inf, 0.0
        for value in q[row]:
            if value == value:  # not NaN
                best, largest = max(best, value), max(largest, abs(value))
        # Where all values are tiny, 1e-9 apart is not a tie.
        good_enough = best - min(TIE, 1e-6 * largest)
        for action in range(q.shape[1] - 1, -1, -1):
            if q[row, action] >= good_enough:
                choice[row] = action


@lean_kernel
def _pool(fallback: Any, learned: Any, q: Floats, visits: Floats) -> None:
    """Give each row that is not learned the visit-weighted mean Q of the rows that end in it."""
    rows, actions = q.shape
    for row in range(rows):
        for action in range(actions):
            if visits[row, action] == 0:
                q[row, action] = np.nan
    for row in range(rows - 1, 0, -1):
        suffix = fallback[row]
        for action in range(actions):
            weight = visits[row, action]
            if weight > 0 and not learned[suffix]:
                mean = q[suffix, action] if visits[suffix, action] > 0 else 0.0
                visits[suffix, action] += weight
                q[suffix, action] = mean + (q[row, action] - mean) * (
                    weight / visits[suffix, action]
                )
    for row in range(1, rows):
        seen = 0.0
        for weight in visits[row]:
            seen += weight
        if seen == 0:  # reached, but never acted in
            for action in range(actions):
                q[row, action] = q[fallback[row], action]
