"""Running a policy one step at a time."""

import logging
from collections.abc import Callable
from typing import Any

from windowq.core.automaton import ROOT, advance
from windowq.core.errors import WindowqError
from windowq.core.labels import Label
from windowq.core.steps import BEGIN, START, UNSEEN
from windowq.policies.table import PolicyTable

_NO_ADVICE = "the policy has no advice after an observation that it never saw, and falls back on %r"


class _Visited:
    """A node with its action, and the nodes that each observation has led to from it."""

    __slots__ = ("action", "after", "choice", "node")

    def __init__(self, node: int, choice: int, action: Any) -> None:
        self.node, self.choice, self.action = node, choice, action
        self.after: dict[Label, _Visited] = {}


class Controller:
    """Call `reset` at the start of each episode, then `step` with each observation."""

    def __init__(self, policy: PolicyTable) -> None:
        self._policy = policy
        self._visited: dict[int, _Visited] = {}
        self._read: Callable[[Any], Label] | None = None
        # A caller may write to an array, so such an action is built anew each time.
        self._mutable = policy.codec is not None and policy.codec.action is not None
        self._here = self._idle = _Visited(ROOT, BEGIN, None)

    def reset(self, observation: Any = None) -> Any:
        """Begin an episode and return the first action. Pass what is seen, if the start is."""
        policy = self._policy
        if policy.observed_start and observation is None:
            raise WindowqError("this policy sees the start: call reset(observation)")
        self._read = policy.reader()
        if policy.sees_nothing(observation):
            symbol = START
        else:
            symbol = policy.symbol(self._read(observation) if self._read else observation)
        self._here = self._follow(BEGIN, symbol)
        return self._action()

    def step(self, observation: Any, action: Any = None) -> Any:
        """Return the next action. Pass `action` if the last one taken was not the one returned."""
        if self._read is not None:
            observation = self._read(observation)
        if action is None:
            try:
                self._here = here = self._here.after[observation]
                return self._action() if self._mutable else here.action
            except (KeyError, TypeError):  # a first visit, or an array
                pass
        return self._step_slowly(observation, action)

    def _step_slowly(self, label: Label, action: Any) -> Any:
        before = self._here
        if before is self._idle:
            raise WindowqError("call reset() before step()")
        taken = before.choice if action is None else self._policy.action_index(action)
        symbol = self._policy.symbol(label)
        self._here = self._follow(taken, symbol)
        if action is None and symbol != UNSEEN:
            before.after[self._policy.observations[symbol]] = self._here
        return self._action()

    def _action(self) -> Any:
        return self._policy.raw_action(self._here.choice) if self._mutable else self._here.action

    def _follow(self, action: int, symbol: int) -> _Visited:
        automaton = self._policy.memory.automaton
        node = advance(automaton, self._here.node, action, symbol)
        if node not in self._visited:
            choice = int(self._policy.choice[automaton.row[node]])
            if node == ROOT and not self._policy.learned[ROOT]:
                logging.getLogger("windowq").warning(_NO_ADVICE, self._policy.actions[choice])
            self._visited[node] = _Visited(node, choice, self._policy.raw_action(choice))
        return self._visited[node]
