"""The way into planning: from a model to a policy, which claims no value of its own."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from windowq.core.arrays import Floats, Ints
from windowq.core.budget import Budget
from windowq.core.limits import Limits
from windowq.core.memories import Tabulated
from windowq.evaluation.value import Guess
from windowq.kernels.interpreter import interpreting
from windowq.planning.graphs.completion import bare_policy, total_policy
from windowq.planning.graphs.evaluated import Evaluated
from windowq.planning.graphs.evaluator import Evaluator
from windowq.planning.graphs.fixed_memory import ActionSearch
from windowq.planning.graphs.frontier import Entry
from windowq.planning.graphs.graph import Graph
from windowq.planning.graphs.memory_values import MemoryEvaluator
from windowq.planning.graphs.search import GraphSearch
from windowq.planning.point_based.search import Optimum
from windowq.planning.problem import Problem
from windowq.policies.policy import Policy


@dataclass(frozen=True)
class Draft:
    """A policy, and a guess at its values that saves its evaluation time."""

    policy: Policy
    guess: Guess | None = None


@dataclass(frozen=True)
class Plan:
    """What a search for a graph found."""

    chosen: Draft
    optimum: Optimum
    converged: bool
    evaluator: Evaluator
    frontier: list[Entry]
    records: list[tuple[int, Entry]]  # the best graph, after so many were tried

    def draft(self, entry: Entry, budget: Budget) -> Draft:
        """Return any graph of the search in a form that can be evaluated."""
        problem, graph, values = self.evaluator.problem, entry.graph, entry.values
        found = Evaluated.guessed(self.evaluator, graph, values)
        with problem.workers.under(budget), interpreting(problem.interpreted_until):
            values = replace(found, occupancy=np.ones(len(values))).settled().values
        guess = partial(_guess, problem, graph, values, np.arange(graph.nodes))
        return Draft(bare_policy(problem, graph), guess)


def plan_graph(
    problem: Problem, max_rows: int | None, keeps_actions: bool, deadline: Budget
) -> Plan:
    """Search within the problem's budget, and complete the chosen graph by the `deadline`."""
    with interpreting(problem.interpreted_until):
        search = GraphSearch(problem, max_rows)
        converged, frontier, entry = search.run(), search.frontier, search.chosen
    chosen = None
    with problem.workers.under(deadline.share(0.9)), interpreting(problem.interpreted_until):
        graph = _settled(frontier.evaluated(entry))
        policy, nodes = total_policy(graph, keeps_actions)
        chosen = Draft(policy, partial(_guess, problem, graph.graph, graph.values, nodes))
    chosen = chosen or Draft(bare_policy(problem, entry.graph))
    return Plan(
        chosen, search.optimum, converged, search.evaluator, frontier.entries, frontier.records
    )


@dataclass(frozen=True)
class Actions:
    """What a search on a fixed memory found, by row."""

    choice: Ints
    q: Floats
    visits: Floats
    guess: Guess
    converged: bool


def plan_actions(
    problem: Problem, memory: Tabulated, choice: Ints, limits: Limits, deadline: Budget
) -> Actions | None:
    """Improve the actions of a memory. Return None if there was no time to evaluate any."""
    evaluator = MemoryEvaluator(problem, memory.automaton, limits)
    search = ActionSearch(evaluator)
    search.run(choice)
    converged = not problem.budget.over
    with problem.workers.under(deadline.share(0.8)):
        if search.best is not None:
            best = evaluator.settled(search.best)
            (worth, mass), options = evaluator.worth(best), best.options
            q = worth / np.where(mass > 0, mass, np.nan)[:, np.newaxis]
            visits = np.eye(q.shape[1])[best.choice] * (mass / mass.sum())[:, np.newaxis]
            guess = partial(_guess, problem, options, best.values, options.taken)
            return Actions(best.choice, q, visits, guess, converged)
    return None


def _settled(found: Evaluated) -> Evaluated:
    """Rough values still make a whole policy, so settling them may not take all of the time."""
    problem, found = found.evaluator.problem, found.supported()
    with problem.workers.under(problem.budget.share(0.7)):
        return found.settled()
    return found


def _guess(
    problem: Problem, graph: Graph, values: Floats, nodes: Ints, node: Ints, state: Ints
) -> Floats:
    return graph.lookup(values, nodes[node], problem.renumbered[state])
