"""Behaviour cloning: the rule that made a log, as a decision tree over counters.

The log is taken to follow a rule in most steps, and to deviate at random in the rest. Each leaf of
the tree has an action for every last observation, and a test on a counter splits a leaf if that
shortens the description of the logged actions (minimum description length). With E deviations in
n steps, that description takes

    n H(E / n) + E log(actions - 1)

nats. The counters that the tree tests, with the last observation, are the rule's memory.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtrc, entr

from windowq.core.arrays import Bools, Ints
from windowq.core.automaton import ROOT, Automaton
from windowq.core.memories import Tabulated
from windowq.core.steps import ANY, START
from windowq.evaluation.off_policy.logged import Logged, tally
from windowq.learning.offline.counters import Counter, combinations_of, usual_counters
from windowq.learning.offline.tuning import TUNING
from windowq.policies.policy import Policy
from windowq.sources.behaviour import Behaviour


class Test(NamedTuple):
    counter: Counter
    level: int
    passed: bool


@dataclass(frozen=True, eq=False)
class Leaf:
    tests: tuple[Test, ...]
    steps: Ints  # of the sample
    taken: Ints  # [situation, action]
    choice: Ints  # by situation
    usual: int  # the choice in most situations
    exceptions: int = 0  # the choices that had to be spelt out, here or on the way here

    @property
    def deviations(self) -> float:
        return float(self.taken.sum() - self.taken[np.arange(len(self.choice)), self.choice].sum())

    def part(self, test: Test, steps: Ints, taken: Ints, logged: Bools) -> "Leaf":
        """A rare observation keeps an exception, such as a repair when down, until that fails."""
        changed = self.choice != self.usual
        ordinary = taken[~changed].sum(axis=0)
        usual = int(ordinary.argmax()) if ordinary.any() else self.usual
        expected = np.where(changed | ~logged[:, usual], self.choice, usual)
        choice = (taken + TUNING.exception * np.eye(taken.shape[1])[expected]).argmax(axis=1)
        exceptions = int((choice != expected).sum()) + test.passed * self.exceptions
        return Leaf((*self.tests, test), steps, taken, choice, usual, exceptions)


@dataclass(frozen=True, eq=False)
class Clone:
    """The recovered rule. `blank` is any policy with the log's labels and objective."""

    leaves: list[Leaf]
    blank: Policy
    known: Bools  # the situations in which the log acts

    @property
    def deviations(self) -> float:
        """The share of the logged steps that do not follow the rule."""
        steps = sum(leaf.taken.sum() for leaf in self.leaves)
        return float(sum(leaf.deviations for leaf in self.leaves) / steps)

    def is_complete(self, logged: Logged) -> bool:
        """Say whether the log deviates alike in all situations, after all rewards, and all along.

        Where an action is taken clearly more often than elsewhere, something sets it off.
        """
        steps, actions = len(logged.action), logged.taken.shape[1]
        advice, place = np.zeros((2, steps), int)
        for number, leaf in enumerate(self.leaves):
            situation = logged.situation[leaf.steps]
            advice[leaf.steps] = leaf.choice[situation]
            place[leaf.steps] = number * len(self.known) + situation
        before, off = np.roll(logged.reward, 1), advice != logged.action
        paid = np.searchsorted(np.quantile(before, [0.03, 0.2, 0.5, 0.8, 0.97]), before)
        for group in place, (1 + paid) * ~logged.first, 4 * np.arange(steps) // steps:
            shape = int(group.max()) + 1, actions
            advised, deviating = (
                tally(group, advice, shape),
                tally(group[off], logged.action[off], shape),
            )
            chances = advised.sum(axis=1, keepdims=True) - advised
            rate = deviating.sum(axis=0) / chances.sum(axis=0).clip(1)
            unusual = bdtrc(deviating - 1, chances, np.minimum(TUNING.unevenness * rate, 1))
            excess = (deviating - rate * chances)[unusual * unusual.size < TUNING.level]
            if excess.sum() > TUNING.least_missed * steps:
                return False
        return True

    @property
    def usual(self) -> Bools:
        """[situation, action]: whether the rule ever takes the action there."""
        usual = np.zeros(self.leaves[0].taken.shape, bool)
        for leaf in self.leaves:
            usual[np.arange(len(usual)), leaf.choice] = True
        return usual

    @cached_property
    def policy(self) -> Policy:
        memory, (leaf, situation) = self._memory, self._places
        choice = np.array([each.choice for each in self.leaves])[leaf, situation]
        table = np.append(self.blank.choice[ROOT], choice).astype(np.int32)
        visits, learned = np.zeros((memory.rows, len(self.blank.actions))), np.arange(memory.rows)
        return replace(
            self.blank,
            memory=memory,
            choice=table,
            q_values=visits + np.nan,
            visits=visits,
            learned=learned != ROOT,
        )

    @property
    def behaviour(self) -> Behaviour:
        """The rule with its deviations, as often as each occurs in the log."""
        policy = self.policy
        taken = np.array([each.taken for each in self.leaves])[self._places]
        taken = np.vstack([0 * taken[0], taken])
        taken[np.arange(len(taken)), policy.choice] += taken.sum(axis=1) == 0
        return Behaviour(policy.memory.automaton, taken / taken.sum(axis=1, keepdims=True))

    def lines(self) -> list[str]:
        """Put the rule into words, with a line for each leaf."""
        return [self._line(leaf) for leaf in self.leaves]

    def _line(self, leaf: Leaf) -> str:
        actions, met = self.blank.actions, self.known
        parts = [
            f"{actions[action]} after {self._listed(np.flatnonzero(met & (leaf.choice == action)))}"
            for action in np.unique(leaf.choice[met]).tolist()
            if action != leaf.usual
        ]
        if (met & (leaf.choice == leaf.usual)).any():
            parts.append(f"{'otherwise ' * bool(parts)}{actions[leaf.usual]}")
        tests = " and ".join(own.test_text(level, passed) for own, level, passed in leaf.tests)
        return f"if {tests}: " * bool(tests) + "; ".join(parts)

    def _listed(self, situations: Ints) -> str:
        texts = [self.blank.observation_text(each + START) for each in situations[:6].tolist()]
        return " or ".join(texts) + f" or {len(situations) - 6:,} more" * (len(situations) > 6)

    @cached_property
    def _tops(self) -> dict[Counter, int]:
        return _tops([test for leaf in self.leaves for test in leaf.tests])

    @cached_property
    def _values(self) -> Ints:
        """[counter, combination]. The first combination is all zeros."""
        shape = [top + 1 for top in self._tops.values()]
        return np.indices(shape).reshape(len(shape), math.prod(shape))

    @cached_property
    def _leaf(self) -> Ints:
        """The leaf of each combination."""
        value = dict(zip(self._tops, self._values, strict=True))
        leaf = np.zeros(self._values.shape[1], int)
        for number, each in enumerate(self.leaves):
            fits = [own.passes(value[own], level) == passed for own, level, passed in each.tests]
            leaf[np.all(fits, axis=0)] = number
        return leaf

    @cached_property
    def _moves(self) -> Ints:
        """[combination, situation, action]: the next combination."""
        moves = np.zeros((len(self._leaf), *self.leaves[0].taken.shape), int)
        for (counter, top), value in zip(self._tops.items(), self._values, strict=True):
            moves = moves * (top + 1) + counter.after(value, top)
        if not self.blank.memory.automaton.keeps_actions:  # so it counts on its own advice
            choice = np.array([each.choice for each in self.leaves])[self._leaf]
            moves = np.take_along_axis(moves, choice[:, :, np.newaxis], axis=2)
        return moves

    @cached_property
    def _nodes(self) -> Bools:
        """[combination, situation]: whether it can occur. Each that can is a node, in order."""
        reached, before = np.arange(len(self._leaf)) == 0, 0
        while reached.sum() > before:
            before, reached[self._moves[reached]] = reached.sum(), True
        nodes = np.outer(reached, self.known)
        nodes[1:, 0] = False  # START only begins an episode
        return nodes

    @property
    def _places(self) -> tuple[Ints, Ints]:
        """The leaf and the situation of each node but the root."""
        combination, situation = np.nonzero(self._nodes)
        return self._leaf[combination], situation

    @cached_property
    def _memory(self) -> Tabulated:
        """The root leads to the nodes whose counters are 0, so no other edge to those is needed."""
        keeps_actions = self.blank.memory.automaton.keeps_actions
        number = self._nodes.cumsum().reshape(self._nodes.shape)
        moves, (opening,) = self._moves[self._nodes], np.nonzero(self._nodes[0])
        node, action = (each[:, np.newaxis] for each in np.nonzero(moves))
        symbol = np.flatnonzero(self.known[-START:])
        onward = number[moves[node, action], symbol - START]
        groups = (
            np.broadcast_arrays(ROOT, ANY, opening + START, number[0, opening]),
            np.broadcast_arrays(1 + node, action if keeps_actions else ANY, symbol, onward),
        )
        edges: Any = tuple(np.append(*parts) for parts in zip(*groups, strict=True))
        rows = np.arange(1 + len(moves))
        automaton = Automaton.of(edges, 0 * rows, rows, keeps_actions)
        if not self._tops:
            return Tabulated(automaton)
        return Tabulated(automaton, (None, *map(self._row_text, *np.nonzero(self._nodes))))

    def _row_text(self, combination: int, situation: int) -> str:
        values = zip(self._tops.items(), self._values[:, combination].tolist(), strict=True)
        texts = (counter.value_text(value, top) for (counter, top), value in values)
        return ", ".join([self.blank.observation_text(int(situation) + START), *texts])


def clone(logged: Logged, blank: Policy) -> Clone:
    """Grow the tree, the best split first."""
    taken = logged.taken
    overall = taken.sum(axis=0)
    # Where one step says to carry on and one says to act, acting is the safer guess.
    choice = (taken - overall / (2 * overall.sum())).argmax(axis=1)
    leaves = [Leaf((), np.arange(len(logged.action)), taken, choice, int(overall.argmax()))]
    known = taken.sum(axis=1) > 0
    room = min(
        max(TUNING.most_rows // len(taken), 4), TUNING.most_edges // (taken.size * len(taken))
    )
    if room < 2:
        return Clone(leaves, blank, known)

    def situation_text(situation: int) -> str:
        return blank.observation_text(situation + START)

    counters = usual_counters(logged, lambda each: str(blank.actions[each]), situation_text)
    splitter = _Splitter(logged, {counter: counter.along(logged) for counter in counters})
    splits: dict[Leaf, tuple[Leaf, Leaf] | None] = {}
    while len(leaves) < TUNING.most_leaves:
        tests = [test for leaf in leaves for test in leaf.tests]

        def fits(test: Test, tests: list[Test] = tests) -> bool:
            return combinations_of(_tops([*tests, test])) <= room

        for leaf in leaves:
            if leaf not in splits or ((found := splits[leaf]) and not fits(found[0].tests[-1])):
                splits[leaf] = splitter.best(leaf, fits)
        options = [
            [part for each in leaves for part in (parts if each is leaf else [each])]
            for leaf in leaves
            if (parts := splits[leaf])
        ]
        best = min(options, key=splitter.length, default=leaves)
        if splitter.length(best) >= splitter.length(leaves):
            break
        leaves = best
    return Clone(leaves, blank, known)


def _tops(tests: list[Test]) -> dict[Counter, int]:
    """Return the highest value of each counter that the tests need to tell apart."""
    tops: dict[Counter, int] = {}
    for counter, level, _ in tests:
        tops[counter] = max(tops.get(counter, 0), counter.period - 1, level)
    return tops


class _Splitter:
    """Scores tests on the sample, given each counter's value before each step."""

    def __init__(self, logged: Logged, values: dict[Counter, Ints]) -> None:
        self._values, self._shape, self._logged = values, logged.taken.shape, logged.taken > 0
        self._letter = logged.situation * self._shape[1] + logged.action

    def length(self, leaves: list[Leaf]) -> float:
        """Return the nats that describe the tree, and then the sample's actions."""
        steps, actions = len(self._letter), self._shape[1]
        wrong = sum(self._wrong(leaf.steps, leaf.choice).sum() for leaf in leaves)
        deviating = steps * entr([wrong / steps, 1 - wrong / steps]).sum()
        tree = sum(TUNING.leaf + leaf.exceptions * math.log(leaf.taken.size) for leaf in leaves)
        return float(tree + deviating + wrong * math.log(max(actions - 1, 1)))

    def best(self, leaf: Leaf, fits: Callable[[Test], bool]) -> tuple[Leaf, Leaf] | None:
        """Return the parts after the test that explains most deviations, if it is like a rule."""
        letter, size = self._letter[leaf.steps], math.prod(self._shape)
        changing = TUNING.exception * (np.arange(self._shape[1]) != leaf.choice[:, np.newaxis])
        whole = self._tally(leaf.steps)
        record, found = (whole - changing).max(axis=1).sum(), None
        for counter, values in self._values.items():
            value = values[leaf.steps].astype(np.int64)
            table = np.bincount(value * size + letter, minlength=(value.max() + 1) * size)
            table = table.reshape(-1, *self._shape)
            passing = table if counter.period else table[::-1].cumsum(axis=0)[::-1]
            sides = np.array([passing, whole - passing]) - changing
            explained = sides.max(axis=3).sum(axis=(0, 2))
            test = Test(counter, int(explained.argmax()), True)
            if explained[test.level] > record and fits(test):
                record, found = explained[test.level], test
        return found and self._parts(leaf, found)

    def _parts(self, leaf: Leaf, test: Test) -> tuple[Leaf, Leaf] | None:
        passes = test.counter.passes(self._values[test.counter][leaf.steps], test.level)
        parts, mended, marred = [], 0, 0
        for passed in True, False:
            steps = leaf.steps[passes == passed]
            taken = self._tally(steps)
            parts.append(leaf.part(test._replace(passed=passed), steps, taken, self._logged))
            before, after = (self._wrong(steps, each.choice) for each in (leaf, parts[-1]))
            mended, marred = mended + (before & ~after).sum(), marred + (after & ~before).sum()
        # Where two actions are about as common, chance alone lets some test mend more than it mars.
        return (parts[0], parts[1]) if mended > TUNING.decisive * marred else None

    def _tally(self, steps: Ints) -> Ints:
        counts = np.bincount(self._letter[steps], minlength=math.prod(self._shape))
        return counts.reshape(self._shape)

    def _wrong(self, steps: Ints, choice: Ints) -> Bools:
        situation, action = np.divmod(self._letter[steps], self._shape[1])
        return np.asarray(choice[situation] != action)
