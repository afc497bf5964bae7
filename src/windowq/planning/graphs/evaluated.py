"""A policy graph with its values V, its occupancy D, and the flows on its edges.

An edge's flow is the occupancy that passes along it: a mass, and a belief on arrival.

V and D only steer the search, so they are solved roughly. The graph's value is estimated as
start·V + D·e, where e is V's Bellman residual. The error of that is the product of their errors.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from windowq.core.arrays import Bools, Floats, Ints, Sparse
from windowq.core.automaton import ROOT
from windowq.kernels.jit import lean_kernel
from windowq.planning.graphs.evaluator import Evaluator, NodeVectors
from windowq.planning.graphs.graph import Graph
from windowq.planning.graphs.tuning import TUNING
from windowq.planning.successors import Successors, successors


@dataclass(frozen=True, eq=False)
class Evaluated:
    """The tables may still be guesses. After `visited` and then `solved`, all fields agree."""

    evaluator: Evaluator
    graph: Graph
    order: Ints  # the nodes without the root, each before its likely successors
    values: Floats
    occupancy: Floats
    backflow: Floats  # the flow against `order`, from which the next solve for D starts
    value: float = -np.inf
    size: int = 0  # the nodes that can be reached

    @classmethod
    def guessed(
        cls, evaluator: Evaluator, graph: Graph, values: Floats | None = None
    ) -> "Evaluated":
        zeros, order = np.zeros(graph.offset[-1]), np.arange(1, graph.nodes)
        return cls(evaluator, graph, order, zeros if values is None else values, zeros, zeros)

    @cached_property
    def scale(self) -> float:
        """The size of the values that the graph meets, against which errors are measured."""
        typical = np.sum(np.abs(self.values) * self.occupancy) / (self.occupancy.sum() or 1)
        return min(float(typical), self.evaluator.problem.span)

    @cached_property
    def negligible(self) -> float:
        """The share of a belief that is too small to change a choice."""
        evaluator, spread = self.evaluator, float(np.ptp(self.values))
        step = (1 - evaluator.problem.discount) * min(self.scale / spread if spread else 0, 1)
        return evaluator.coarseness(self.graph) * min(step, TUNING.negligible)

    @cached_property
    def beliefs(self) -> Sparse:
        """The occupancy as a matrix [node, state], without its negligible entries."""
        sizes = np.diff(self.graph.offset)
        cut = self.negligible * self.graph.sums(self.occupancy) / np.maximum(sizes, 1)
        return self.graph.matrix(self.occupancy, self.occupancy > np.repeat(cut, sizes))

    @cached_property
    def possible(self) -> Sparse:
        """A matrix [node, state] with a 1 wherever there is any occupancy."""
        return self.graph.matrix(np.ones(len(self.occupancy)), self.occupancy > 0)

    @cached_property
    def flows(self) -> Successors:
        """The mass and the belief on each edge that occurs, the root's included."""
        problem = self.evaluator.problem
        edges = successors(problem, self.beliefs, self.graph.action, self.negligible)
        first = np.arange(len(problem.chance))
        return Successors(
            np.append(np.full_like(first, ROOT), edges.parent),
            np.append(first, edges.symbol),
            np.append(problem.chance, problem.discount * edges.mass),
            sparse.vstack([problem.starts, edges.beliefs], "csr"),
        )

    @cached_property
    def vectors(self) -> NodeVectors:
        return self.vectors_of(np.arange(1, self.graph.nodes))

    def vectors_of(self, nodes: Ints) -> NodeVectors:
        return self.evaluator.vectors(self.graph, self.values, nodes, self.negligible / 5)

    def values_at(self, nodes: Ints, beliefs: Sparse) -> Floats:
        """Return each node's value at its row of `beliefs`. No row may be empty."""
        place = np.repeat(self.graph.base[nodes], np.diff(beliefs.indptr)) + beliefs.indices
        return np.add.reduceat(beliefs.data * self.values[place], beliefs.indptr[:-1])

    def value_terms(self) -> Floats:
        """Return the terms of the graph's value: start·V for the root, and D·e for each node."""
        backed_up = self.evaluator.backed_up(self.graph, self.values, self.order)
        terms = self.graph.sums(self.occupancy * (backed_up - self.values))
        terms[ROOT] = np.sum(self.evaluator.start(self.graph) * self.values)
        return terms

    def visited(self, graph: Graph | None = None) -> "Evaluated":
        """Solve for the occupancy, perhaps with other actions and edges on the same nodes."""
        graph = graph or self.graph
        error = TUNING.occupancy_error * self.evaluator.coarseness(graph)
        occupancy, backflow = self.evaluator.occupancy(graph, self.order, self.backflow, error)
        return replace(self, graph=graph, occupancy=occupancy, backflow=backflow)

    def solved(self) -> "Evaluated":
        """Solve for the values, given the occupancy, and drop the nodes that are never reached."""
        graph, flows = self.graph, self.flows
        order = _depth_first(graph, flows)
        idle = np.ones(graph.nodes, bool)
        idle[ROOT] = idle[order] = False
        found = replace(self, order=np.append(np.flatnonzero(idle), order), size=len(order))
        if idle.any():
            found = found.without(idle, flows)
        weights = found.occupancy + TUNING.unvisited * found.occupancy.mean()
        error = TUNING.value_error * self.evaluator.coarseness(graph) * self.scale
        values = self.evaluator.values(found.graph, found.order, found.values, weights, error)
        found = replace(found, values=values)
        found = replace(found, value=float(found.value_terms().sum()))
        if found.graph is graph:  # these depend on the occupancy, which has not changed
            vars(found).update(beliefs=self.beliefs, flows=flows)
        return found

    def supported(self) -> "Evaluated":
        """Give occupancy to just those pairs that can occur."""
        occupancy = self.evaluator.supported(self.graph, self.order, self.occupancy)
        found = replace(self, occupancy=occupancy)
        vars(found).update(flows=self.flows)  # so that the same nodes count as reached
        return found

    def settled(self) -> "Evaluated":
        """Solve for values that can be certified, at every pair with any occupancy."""
        coarseness = self.evaluator.coarseness(self.graph)
        error = TUNING.settled_error * coarseness * min(abs(self.value), self.scale)
        weights = np.where(self.occupancy > 0, 1.0, 1e-6)
        values = self.evaluator.values(self.graph, self.order, self.values, weights, error)
        found = replace(self, values=values)
        vars(found).update(flows=self.flows)
        return found

    def widened(self) -> "Evaluated":
        """Let every node serve all states. The new values are guessed from the least of the old."""
        graph, states = self.graph, len(self.graph.partition.part)
        wide = replace(graph, part=np.full(graph.nodes, graph.everywhere))
        least = graph.entries(self.values, graph.general).reshape(-1, states).min(axis=0)
        values, shift = np.tile(least, graph.nodes - 1), wide.base - graph.base
        values[np.arange(len(self.values)) + np.repeat(shift, np.diff(graph.offset))] = self.values
        return replace(Evaluated.guessed(self.evaluator, wide, values), order=self.order)

    def without(self, dropped: Bools, flows: Successors) -> "Evaluated":
        """Drop nodes. A flow into one goes to its best other node, and an idle edge to a fallback.

        One node that serves all states always stays, so that every edge has somewhere to go.
        """
        graph, evaluator, dropped = self.graph, self.evaluator, dropped.copy()
        dropped[graph.general[0]] &= not dropped[graph.general].all()
        kept, broken = np.flatnonzero(~dropped), dropped[graph.successor]
        vectors = self.vectors_of(kept[1:])
        successor = np.where(broken, evaluator.fallbacks(vectors), graph.successor)
        flows = flows.only(
            np.flatnonzero(broken[flows.parent, flows.symbol] & ~dropped[flows.parent])
        )
        successor[flows.parent, flows.symbol] = evaluator.best_nodes(vectors, flows.beliefs)[0]
        return replace(
            self,
            graph=replace(graph, successor=successor).only(kept),
            order=np.searchsorted(kept, self.order[~dropped[self.order]]),
            values=graph.entries(self.values, kept),
            occupancy=graph.entries(self.occupancy, kept),
            backflow=graph.entries(self.backflow, kept),
        )


def _depth_first(graph: Graph, flows: Successors) -> Ints:
    """Return the nodes that the flows reach, in reverse postorder with the heaviest edge first."""
    by_mass = np.lexsort((-flows.mass, flows.parent))
    target = graph.successor[flows.parent, flows.symbol][by_mass]
    first = np.searchsorted(flows.parent, np.arange(graph.nodes + 1))
    stack, order = np.zeros((2, graph.nodes), np.int64)
    finished = _postorder(first, target, np.full(graph.nodes, -1), stack, order)
    return order[: finished - 1][::-1].copy()


@lean_kernel
def _postorder(first: Ints, target: Ints, cursor: Ints, stack: Ints, order: Ints) -> int:
    depth = finished = cursor[ROOT] = 0
    while depth >= 0:
        node = stack[depth]
        if cursor[node] == first[node + 1]:
            order[finished] = node
            depth, finished = depth - 1, finished + 1
            continue
        after = target[cursor[node]]
        cursor[node] += 1
        if cursor[after] < 0:
            depth += 1
            stack[depth], cursor[after] = after, first[after]
    return finished
