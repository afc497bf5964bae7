"""A policy: a memory and a table, complete enough to act on raw observations."""

import os
import zipfile
from collections.abc import Sequence
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from windowq.core.automaton import ROOT, advance
from windowq.core.errors import WindowqError, printable
from windowq.core.files import PathLike, is_file
from windowq.core.labels import Label
from windowq.core.limits import Limits
from windowq.core.steps import ANY, BEGIN, START
from windowq.encoding.codec import Codec
from windowq.encoding.structure import stacked, unstacked
from windowq.policies.controller import Controller
from windowq.policies.file import POLICY_FILE, read_policy, write_policy
from windowq.policies.rules import read_rules
from windowq.policies.table import PolicyTable

RULES_SUFFIX = ".rules.csv"


class Policy(PolicyTable):
    """What to do after each history.

    A history is given oldest first. With as many observations as actions it begins at START.
    With one more observation it begins the episode if the start is observed, and is otherwise
    the end of a longer history.
    """

    def q(self, observations: Sequence[Any], actions: Sequence[Any] = ()) -> dict[Label, float]:
        """Return {action: Q} after a history. Actions that were never tried there are left out."""
        values = self.q_values[self.row(observations, actions)].tolist()
        return {label: q for label, q in zip(self.actions, values, strict=True) if not np.isnan(q)}

    def action(self, observations: Sequence[Any], actions: Sequence[Any] = ()) -> Any:
        """Return the action to take after a history."""
        return self.raw_action(int(self.choice[self.row(observations, actions)]))

    def advises(self, observation: Label) -> bool:
        """Say whether the policy knows what to do after an observation's label, or only guesses."""
        symbol = self.observations.find(observation)
        if symbol is None or self.lists_observations:
            return symbol is not None
        return bool(self.learned[ROOT] or advance(self.memory.automaton, ROOT, ANY, symbol) != ROOT)

    def controller(self) -> Controller:
        """Return an object that runs this policy one step at a time."""
        return Controller(self)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[Any, Any]:
        """Return the actions for a batch of observations, and the `state` for the next call.

        This is the call of Stable-Baselines3. An episode begins where `episode_start` is true,
        and everywhere if there is no state. The state is the array of nodes, and beside it the
        last observations if the policy uses their changes. The policy is always deterministic.
        """
        automaton, codec = self.memory.automaton, self.codec or Codec()
        batch = unstacked(codec.observation, observation)
        nodes, before = state if codec.differences and state is not None else (state, batch)
        starts = np.full(len(batch), state is None) | np.asarray(episode_start, bool)
        nodes = np.full(len(batch), ROOT) if nodes is None else np.array(nodes)
        if nodes.shape != starts.shape or not np.all((nodes >= 0) & (nodes < automaton.nodes)):
            raise WindowqError("the state must be what the last call on this batch returned")
        taken = np.where(starts, BEGIN, self.choice[automaton.row[nodes]]).tolist()
        follow, read = cache(partial(advance, automaton)), codec.reader()
        for i, (node, action, raw) in enumerate(zip(nodes.tolist(), taken, batch, strict=True)):
            if codec.differences:
                read(raw if action == BEGIN else before[i])
            blind = action == BEGIN and self.sees_nothing(raw)
            nodes[i] = follow(node, action, START if blind else self.symbol(read(raw)))
        actions = [self.raw_action(each) for each in self.choice[automaton.row[nodes]].tolist()]
        return stacked(actions), (nodes, deepcopy(batch)) if codec.differences else nodes

    def save(self, path: PathLike) -> None:
        """Write the policy as an `.npz` file. A failure leaves an older file whole."""
        write_policy(self, path)

    def row(self, observations: Sequence[Any], actions: Sequence[Any] = ()) -> int:
        """Return the row of the table that a history leads to."""
        read = self.reader() or (lambda label: label)
        symbols = [self.symbol(read(observation)) for observation in observations]
        taken = [self.action_index(action) for action in actions]
        if len(symbols) == len(taken) + 1:
            opening = BEGIN if self.observed_start else ANY
        elif len(symbols) == len(taken) and not self.observed_start:
            opening, symbols = BEGIN, [START, *symbols]
        else:
            fewer = "one more observation than actions"
            expected = fewer if self.observed_start else f"as many of each, or {fewer}"
            raise WindowqError(
                f"this history has {len(symbols)} observations and {len(taken)} actions; "
                f"it needs {expected}"
            )
        node = ROOT
        for action, symbol in zip([opening, *taken], symbols, strict=True):
            node = advance(self.memory.automaton, node, action, symbol)
        return int(self.memory.automaton.row[node])

    def __repr__(self) -> str:
        return printable(f"<Policy: {self.rows:,} rows, actions {self.actions.preview()}>")


def load_policy(path: PathLike, limits: Limits | dict[str, float] | None = None) -> Policy:
    """Read an `.npz` or `.rules.csv` file. This imports no Numba, and runs no code from the file.

    `limits={"file_bytes": N}` allows a file that unpacks to more than the default.
    """
    if not is_file(path):
        raise WindowqError(f"{path}: no such policy file")
    read = read_rules if os.fspath(path).lower().endswith(".csv") else read_policy
    return Policy(**vars(read(path, Limits.of(limits))))


def is_policy(given: Any) -> bool:
    """Say whether a task was given a policy or its file, where it also takes a source."""
    name = os.fspath(given) if isinstance(given, str | os.PathLike) else ""
    if zipfile.is_zipfile(name):  # a workbook is a zip file too
        return name.endswith(".npz") or POLICY_FILE.recognises(Path(name))
    return isinstance(given, Policy) or name.lower().endswith((".npz", RULES_SUFFIX))


def as_policy(given: Any, limits: Limits | dict[str, float] | None) -> Policy:
    """Return the policy that a task was given, as itself or as its file."""
    if isinstance(given, str | os.PathLike):
        return load_policy(given, limits)
    if not isinstance(given, Policy):
        raise WindowqError(f"a {type(given).__name__} is not a policy: give `.policy`, or its file")
    return given
