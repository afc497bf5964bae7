"""Solving for the values V[n, s] and the discounted occupancy D[n, s] of a policy graph."""

from copy import copy
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy import sparse

from windowq.core.arrays import Floats, Ints, Sparse
from windowq.core.automaton import ROOT
from windowq.core.budget import BudgetSpentError
from windowq.kernels.jit import lean_kernel
from windowq.planning.alpha_vectors import AlphaVectors, row_of
from windowq.planning.graphs.fixed_point import fixed_point
from windowq.planning.graphs.graph import Graph
from windowq.planning.graphs.sweeps import (
    Choices,
    Sweepable,
    sweep_occupancy,
    sweep_values,
    weigh_choices,
)
from windowq.planning.graphs.tuning import TUNING
from windowq.planning.problem import Problem

_CALL_OPERATIONS = 25_000  # what the Python around a kernel costs
_PAID_TOGETHER = 1_000_000  # operations; a look at the budget costs more than a small sweep
_TRACE = 1e-100  # the occupancy of a pair that can occur, but too rarely for a solve to find


class NodeVectors(NamedTuple):
    """Some nodes' values as alpha vectors. A node that serves all states has one in each part."""

    alpha: AlphaVectors
    node: Ints  # of each vector


class Evaluator:
    """Works on any graph of one problem. It raises `BudgetSpentError` where it cannot finish."""

    def __init__(self, problem: Problem) -> None:
        self.problem, model = problem, problem.model
        self._model = Sweepable.of(model, problem.partition, problem.discount)
        self._future = np.zeros(len(model.states))
        self._unpaid = 0.0
        self.most_sweeps = 0  # that any solve for values has taken
        # The operations for one entry of a table, in one step of GMRES.
        self.sweep_cost = 4 + problem.moves + len(self._model.likelihood) / model.reward.size / 4

    @cached_property
    def observation_beliefs(self) -> tuple[Ints, Sparse]:
        """The observations that can occur, and for each the belief that knows nothing else."""
        likelihood: Sparse = sum(self.problem.model.observation)
        likelihood = likelihood.T.tocsr()
        symbols = np.flatnonzero(np.diff(likelihood.indptr))
        return symbols, likelihood[symbols]

    def relaxed(self, upper_q: Floats, chance: float) -> "Evaluator":
        """Return one for the model that ends after each step by `chance`, and pays `upper_q`."""
        relaxed, model = copy(self), self._model
        reward = np.ascontiguousarray((1 - chance) * model.reward + chance * upper_q.T)
        relaxed._model = model._replace(reward=reward, discount=(1 - chance) * model.discount)
        return relaxed

    def followers(self, action: Ints, part: Ints) -> Sparse:
        """Return [node, observation], with an entry for each successor that a sweep looks at."""
        model, parts = self._model, len(self.problem.partition.sizes)
        reached, groups = model.reached, len(model.first_run) - 1
        line = np.repeat(np.arange(len(reached.first) - 1), np.diff(reached.first))
        group = line // (parts + 1) * parts + reached.column[: len(line)]
        ahead = sparse.csr_array(
            (np.ones(len(line)), group, reached.first), (len(reached.first) - 1, groups)
        )
        runs = np.ones(len(model.runs) - 1), model.runs[:-1, 0], model.first_run
        seen = sparse.csr_array(runs, (groups, len(self.problem.model.observations)))
        return (ahead @ seen)[action * (parts + 1) + part]

    def coarseness(self, graph: Graph) -> float:
        """Return the share of the tuned errors that a graph's solves may have."""
        return float(np.clip(self.sweep_cost * graph.offset[-1] / TUNING.costly_sweep, 0.003, 1))

    def start(self, graph: Graph) -> Floats:
        """Return the law of the first node and state, as a table."""
        starts, chance = self.problem.starts, self.problem.chance
        row = np.repeat(np.arange(len(chance)), np.diff(starts.indptr))
        place = graph.base[graph.successor[ROOT, row]] + starts.indices
        return np.bincount(place, chance[row] * starts.data, graph.offset[-1]).astype(float)

    def backed_up(self, graph: Graph, values: Floats, nodes: Ints, in_turn: bool = False) -> Floats:
        """Return the values after one backup of each of these nodes, at once or `in_turn`."""
        swept = values.copy()
        sweep_values(*self._sweeping(graph, nodes), 1.0, swept if in_turn else values, swept)
        return swept

    def values(
        self, graph: Graph, order: Ints, guess: Floats, weights: Floats, error: float
    ) -> Floats:
        """Return V, to about this `error` in a weighted mean. `order` has successors last."""
        backwards, scale = order[::-1].copy(), np.sqrt(weights / weights.sum())
        scaled, sweeps = guess * scale, count(1)

        def sweep(table: Floats, paid: bool) -> None:
            self.most_sweeps = max(self.most_sweeps, next(sweeps))
            table /= scale
            sweep_values(*self._sweeping(graph, backwards), float(paid), table, table)
            table *= scale

        if not fixed_point(sweep, scaled, error * (1 - self.problem.discount)):
            raise BudgetSpentError
        return scaled / scale

    def occupancy(
        self, graph: Graph, order: Ints, guess: Floats, error: float
    ) -> tuple[Floats, Floats]:
        """Return D, and the mass that flows back against the order, which is what to `guess`."""
        start, occupancy, backflow = self.start(graph), np.zeros(len(guess)), guess.copy()

        def sweep(table: Floats, starting: bool) -> None:
            if starting:
                table += start
            sweep_occupancy(*self._sweeping(graph, order), table, occupancy)

        if not fixed_point(sweep, backflow, error):
            raise BudgetSpentError
        sweep(backflow, True)
        return np.maximum(occupancy, 0), backflow

    def weigh(
        self, graph: Graph, order: Ints, occupancy: Floats, choices: Choices
    ) -> tuple[Floats, Floats]:
        """Return D·Q for each wanted row and action of a fixed memory, and each row's occupancy."""
        worth, mass = np.zeros(choices.wanted.shape), np.zeros(len(choices.wanted))
        weigh_choices(*self._sweeping(graph, order), occupancy, choices, worth, mass)
        starts = self.problem.starts
        first = graph.successor[ROOT, : starts.shape[0]] - len(graph.action)
        np.add.at(mass, choices.row[first], self.problem.chance)
        belief = np.repeat(np.arange(len(first)), np.diff(starts.indptr))
        entry, action = np.nonzero(choices.wanted[choices.row[first[belief]]])
        node, weight = first[belief[entry]], self.problem.chance[belief] * starts.data
        place = choices.base[choices.afterstate[node, action]] + starts.indices[entry]
        np.add.at(worth, (choices.row[node], action), weight[entry] * choices.values[place])
        return worth, mass

    def supported(self, graph: Graph, order: Ints, occupancy: Floats) -> Floats:
        """Give occupancy to just those (node, state) pairs that can occur, however rarely."""
        waiting = self.start(graph)
        support, taken = np.zeros(len(waiting), bool), np.zeros(len(waiting))
        while waiting.any():
            sweep_occupancy(*self._sweeping(graph, order), waiting, taken)
            support |= taken > 0
            waiting = ((waiting > 0) & ~support).astype(float)
        return np.where(support, np.maximum(occupancy, _TRACE), 0)

    def vectors(self, graph: Graph, values: Floats, nodes: Ints, negligible: float) -> NodeVectors:
        """Lay out some nodes' values for scoring."""
        parts, general = graph.everywhere, graph.part[nodes] == graph.everywhere
        node = np.append(np.tile(nodes[general], parts), nodes[~general])
        part = np.append(np.repeat(np.arange(parts), general.sum()), graph.part[nodes[~general]])
        node = node[np.argsort(part, kind="stable")]
        alpha = AlphaVectors.constant(graph.partition, np.bincount(part, minlength=parts), 0.0)
        _transpose(values, graph.base[node], alpha)
        self.problem.budget.add_work(4 * _CALL_OPERATIONS + 2 * len(alpha.values))
        return NodeVectors(alpha._replace(action=graph.action[node], negligible=negligible), node)

    def best_nodes(
        self, vectors: NodeVectors, beliefs: Sparse, barred: Ints | None = None
    ) -> tuple[Ints, Floats]:
        """Return the best node at each belief, and its value. That is -∞ if none serves there."""
        best, value = self.problem.score(vectors.alpha, beliefs, barred)
        self.problem.budget.check()
        return vectors.node[best], value

    def fallbacks(self, vectors: NodeVectors) -> Ints:
        """Return the best node after each observation, for a controller that knows no more."""
        symbols, beliefs = self.observation_beliefs
        nodes = np.full(len(self.problem.model.observations), vectors.node[0], np.int32)
        nodes[symbols] = self.best_nodes(vectors, beliefs)[0]
        return nodes

    def _sweeping(
        self, graph: Graph, order: Ints
    ) -> tuple[Sweepable, Ints, Ints, Ints, Ints, Ints, Ints, Floats]:
        """Charge a sweep to the budget, and return the arguments that every sweep takes."""
        entries = graph.offset[-1] * len(order) / graph.nodes
        self._unpaid += _CALL_OPERATIONS + self.sweep_cost * entries
        if self._unpaid > _PAID_TOGETHER:
            self.problem.budget.add_work(self._unpaid)
            self._unpaid = 0.0
            self.problem.budget.check()
        return (
            self._model,
            graph.action,
            graph.successor,
            graph.part,
            graph.base,
            graph.offset,
            order,
            self._future,
        )


@lean_kernel
def _transpose(values: Floats, base: Ints, alpha: AlphaVectors) -> None:
    for state, part in enumerate(alpha.partition.part):
        row, bases = alpha.values[row_of(alpha, state)], base[alpha.first[part] :]
        for k in range(len(row)):
            row[k] = values[bases[k] + state]
