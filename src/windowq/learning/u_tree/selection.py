"""U-Tree (McCallum): keep the strings after which returns differ, solve the MDP, and repeat.

A step's return is r + β V(s'), with V from the empirical MDP of the strings kept so far. Ours works
in a batch: the memory of any subtree is a function of the fringe's, so every subtree's MDP follows
from one set of counts. The k-th commonest string needs a log likelihood ratio of log k, so false
ones are few. Policy iteration follows, in which an action gives way only to a clearly better one.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from windowq.core.arrays import Bools, Floats, Ints, grown
from windowq.core.automaton import ROOT, Automaton, unpack
from windowq.core.limits import MAX_NODES
from windowq.core.memories import Tabulated
from windowq.core.steps import BEGIN, Block
from windowq.kernels.edges import Edges, EdgeTable, Path, number_of
from windowq.kernels.empirical_mdp import NOWHERE, EmpiricalMdp, TransitionCounts, sums_by
from windowq.kernels.jit import lean_kernel
from windowq.learning.counts import EdgeCounts
from windowq.learning.job import Job
from windowq.learning.pruning import pruned
from windowq.learning.split_test import TOTAL, VISITS, evidence, visits_of
from windowq.learning.tables import Table
from windowq.learning.u_tree.improvement import INHERITED, choose_actions, variances
from windowq.learning.u_tree.tuning import TUNING
from windowq.memory.suffix_tree import memoryless, owners, prune, suffix_totals


class SquaredCounts(EdgeCounts):
    """Counts with the squares of the rewards, taken about the first so that none cancel."""

    def __init__(self, job: Job, tree: Automaton) -> None:
        super().__init__(job.source, Tabulated(tree), job.max_rows)
        self.squares, self.centre = np.zeros(0), np.nan

    def consume(self, block: Block) -> Path:
        path = super().consume(block)
        self.squares = grown(self.squares, len(self.tracker.table))
        if block.steps:
            if np.isnan(self.centre):
                self.centre = float(block.reward[np.argmax(block.action != BEGIN)])
            _add_squares(path.edge, block.reward, self.centre, self.squares)
        return path


class Selection:
    """The strings that are `kept`, and what to do after each."""

    def __init__(self, job: Job, counts: SquaredCounts) -> None:
        memory, transitions = counts.transitions()
        self._job, self._tree, self._centre = job, memory.automaton, counts.centre
        self._shape = (memory.rows, len(job.source.actions))
        stepping, starts = transitions.action >= 0, transitions.only(transitions.action == BEGIN)
        self._steps = transitions.only(stepping)
        self._squares = counts.squares[: len(stepping)][stepping]
        self._start = sums_by(starts.target, starts.weight, memory.rows)

        self._symbols = memoryless(self._tree)
        self.kept = self._symbols.copy()
        self._find_returns(np.zeros(memory.rows))
        self._visits = self._moments[:, :, VISITS].sum(axis=1)
        for _ in range(TUNING.most_rounds):
            self._find_returns(self._values())
            if not self._grow(_log_rank(self._visits)):
                break

    def memory(self) -> Tabulated:
        """Return all the strings that matter to the values."""
        return Tabulated(prune(self._tree, self.kept & (self._visits > 0))[0])

    def table(self) -> Table:
        """Return the policy on the strings that matter to the action. Its Q-values are its own."""
        own = np.full(self._shape[0], INHERITED, np.int32)
        choice = self._improve(own)
        # A small loss that is repeated for ever only shows under the policy's own values.
        for _ in range(TUNING.most_rounds):
            self._find_returns(self._values(choice))
            needed = _log_rank(self._occupancy(choice)) - TUNING.discounted_evidence
            grew = self._grow(np.maximum(needed, TUNING.least_evidence))
            before, choice = choice, self._improve(own)
            if (np.array_equal(before, choice) and not grew) or self._job.budget.over:
                break
        self._find_returns(self._values(choice, pessimistic=False))
        visits = self._own[:, :, VISITS]
        q = self._offset + self._own[:, :, TOTAL] / np.maximum(visits, 1)
        table = Table(Tabulated(self._tree), q, visits, self._start, choice)
        return pruned(table, self._symbols & (self._visits > 0), np.ones(len(q), bool), visits)

    def _grow(self, needed: Floats) -> bool:
        """Keep the strings with the `needed` evidence, and say if there were any."""
        before, tree, allowance = self.kept.sum(), self._tree, math.log(1 + self._shape[1])
        links = tree.fallback, unpack(tree.key)[0]
        _keep_what_differs(*links, self._moments, needed, self._rounding, allowance, self.kept)
        return bool(self.kept.sum() > before)

    def _improve(self, own: Ints) -> Ints:
        choice, owner = np.zeros(self._shape[0], np.int32), owners(self._tree, self.kept)
        z = np.where(self._symbols, TUNING.symbol_errors, TUNING.string_errors)[:, np.newaxis]
        stderr = np.sqrt(self._variances() / np.maximum(self._moments[:, :, VISITS], 1))
        suffix, logged = owner[self._tree.fallback], self._job.source.recorded
        choose_actions(suffix, self._moments, z * stderr + self._rounding, logged, own, choice)
        own[~self.kept] = INHERITED
        return choice[owner]

    def _occupancy(self, choice: Ints) -> Floats:
        """Return how often the policy meets each string, which need not be as in the data."""
        steps, visits = self._steps, self._own[:, :, VISITS]
        taken = steps.only((steps.action == choice[steps.row]) & (steps.target != NOWHERE))
        chance = self._job.discount * taken.weight / visits[taken.row, taken.action]
        # Half starts anywhere in the data, since a long trajectory has only one true start.
        here = self._start / self._start.sum() + visits.sum(axis=1) / visits.sum()
        total = np.zeros(len(here))
        moves = sparse.csr_array((chance, (taken.target, taken.row)), (len(here), len(here)))
        for _ in range(TUNING.occupancy_steps):
            total += here
            here = moves @ here
        return suffix_totals(self._tree, total)

    def _values(self, choice: Ints | None = None, pessimistic: bool = True) -> Floats:
        """Solve the MDP of the kept strings, or value a `choice` in it, for every string."""
        owner, (nodes, actions) = owners(self._tree, self.kept), self._shape
        steps = _merged(self._steps, owner, actions)
        if pessimistic:  # by a standard error, or the values would be the luckiest rows'
            pair = steps.row * actions + steps.action
            variance = self._variances().ravel()[pair] / sums_by(pair, steps.weight)[pair]
            steps = steps._replace(reward=steps.reward - np.sqrt(variance) * steps.weight)
        if choice is not None:
            # A row whose action was never tried keeps the others. If it were valued as the worst,
            # the policy would chase that loss from row to row.
            chosen = steps.action == choice[steps.row]
            steps = steps.only(chosen | (sums_by(steps.row, chosen, nodes) == 0)[steps.row])
        empirical = EmpiricalMdp.of(steps, nodes, actions, self._job.discount)
        return empirical.optimal_values(self._job.threads)[owner]

    def _find_returns(self, values: Floats) -> None:
        """Find the moments of the returns r + βV, less an offset that is common to all."""
        steps, discount = self._steps, self._job.discount
        ahead = discount * np.append(values, 0.0)[steps.target]
        usual = float(ahead @ steps.weight / steps.weight.sum())
        self._offset, ahead = self._centre + usual, ahead - usual
        paid = steps.reward - self._centre * steps.weight
        squares = self._squares + ahead * (2 * paid + ahead * steps.weight)
        pair, pairs = steps.row * np.int64(self._shape[1]) + steps.action, math.prod(self._shape)
        sums = (steps.weight, paid + ahead * steps.weight, squares)
        own = np.column_stack([sums_by(pair, each, pairs) for each in sums])
        self._own = own.reshape(*self._shape, -1)
        self._moments = suffix_totals(self._tree, self._own)
        spread = np.sqrt((squares / steps.weight).max(initial=0))
        self._rounding = TUNING.rounding * (spread + 1e-3 * abs(self._offset)) + 1e-300

    def _variances(self) -> Floats:
        suffix = owners(self._tree, self.kept)[self._tree.fallback]
        borrowed = np.where(self._symbols, TUNING.symbol_borrowed, TUNING.string_borrowed)
        return variances(suffix, self._moments, borrowed)


def _log_rank(weights: Floats) -> Floats:
    return np.log(len(weights) - np.searchsorted(np.sort(weights), weights))


def _merged(steps: TransitionCounts, owner: Ints, actions: int) -> TransitionCounts:
    """Return the steps between owners, with one entry for each that is distinct."""
    table, which = EdgeTable(actions), np.empty(len(steps.row), np.int64)
    table.reserve(len(which), MAX_NODES, len(owner))
    _number_steps(steps.row, steps.action, steps.target, owner, table.arrays, which)
    row, action, target, _ = table.edges
    return TransitionCounts(row, action, target, *(sums_by(which, part) for part in steps[3:]))


@lean_kernel
def _keep_what_differs(
    fallback: Any,
    parent: Any,
    moments: Floats,
    needed: Floats,
    rounding: float,
    allowance: float,
    kept: Bools,
) -> None:
    """Test each string, shortest first, against its longest kept suffix."""
    for node in range(1, len(kept)):
        if not kept[node] and visits_of(moments, node) > 0:
            suffix = fallback[node]
            while not kept[suffix]:
                suffix = fallback[suffix]
            kept[node] = evidence(moments, node, suffix, rounding, allowance) > needed[node]
    for node in range(len(kept) - 1, ROOT, -1):  # a string is only reached through its prefixes
        kept[parent[node - 1]] |= kept[node]


@lean_kernel
def _add_squares(edge: Ints, reward: Floats, centre: float, squares: Floats) -> None:
    for entry in range(len(edge)):
        squares[edge[entry]] += (reward[entry] - centre) ** 2


@lean_kernel
def _number_steps(
    row: Ints, action: Ints, target: Ints, owner: Ints, edges: Edges, which: Ints
) -> None:
    """The target takes the place of an edge's symbol."""
    for step in range(len(row)):
        after = np.int64(NOWHERE if target[step] == NOWHERE else owner[target[step]])
        which[step] = number_of(edges, np.int64(owner[row[step]]), action[step], after, np.int64(0))
