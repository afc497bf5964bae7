"""The occupancy and the Q-values of a policy on a window or on the user's φ.

Both are solved on its graph of afterstates, and on no more of that than they need. They only steer
the search, so they are solved roughly, each from those of a similar policy.
"""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from windowq.core.arrays import Bools, Floats, Ints
from windowq.core.automaton import Automaton
from windowq.core.limits import Limits
from windowq.planning.graphs.afterstates import Afterstates, Excerpt
from windowq.planning.graphs.evaluator import Evaluator
from windowq.planning.graphs.sweeps import Choices
from windowq.planning.graphs.tuning import TUNING
from windowq.planning.problem import Problem

_COPIES = 14  # of a table, while it is being solved
_STEP_OPERATIONS = 500_000  # what the Python of an evaluation costs
_UNVISITED = 0.1  # the weight of the values that only another action would meet
_LEAST_SCALE = 1e-4  # of the span of values, for a policy that meets no reward


@dataclass(frozen=True, eq=False)
class Visited:
    """An action for each row, and the occupancy of the afterstates that it reaches."""

    choice: Ints
    met: Bools  # by row
    reached: Excerpt
    occupancy: Floats
    backflow: Floats


@dataclass(frozen=True, eq=False)
class Valued(Visited):
    """Also the values of every action in the rows that are `met`."""

    options: Excerpt
    values: Floats
    value: float
    scale: float  # the size of the rewards that it meets, against which errors are measured


class MemoryEvaluator:
    """Works on any policy of one memory. It raises `BudgetSpentError` where it cannot finish."""

    def __init__(self, problem: Problem, automaton: Automaton, limits: Limits) -> None:
        self.problem, self._limits, self._graphs = problem, limits, Evaluator(problem)
        self._afterstates = Afterstates(self._graphs, automaton, limits)

    def relaxed(self, upper_q: Floats, chance: float) -> "MemoryEvaluator":
        """Return one for the model that ends after each step by `chance`, and pays `upper_q`."""
        relaxed = copy(self)
        relaxed._graphs = self._graphs.relaxed(upper_q, chance)
        return relaxed

    def evaluate(self, choice: Ints, like: Valued | None = None) -> Valued:
        return self.solve(self.visit(choice, like), like)

    def visit(self, choice: Ints, like: Visited | None) -> Visited:
        """Solve for a policy's occupancy."""
        reached, met = self._afterstates.reached(choice)
        self._check_size(_COPIES * reached.offset[-1])
        self.problem.budget.add_work(_STEP_OPERATIONS + 20 * len(reached.base))
        guess = (
            reached.carried(like.backflow, like.reached) if like else np.zeros(reached.offset[-1])
        )
        solution = self._graphs.occupancy(reached, reached.order, guess, TUNING.occupancy_error)
        return Visited(choice, met, reached, *solution)

    def solve(
        self, policy: Visited, like: Valued | None, error: float = TUNING.value_error
    ) -> Valued:
        """Solve for the values of a policy, and of one other action in any row that it meets."""
        graphs, reached = self._graphs, policy.reached
        live, options = self._afterstates.options(reached, policy.met)
        self._check_size(_COPIES * live.offset[-1] + 3 * options.offset[-1])

        paid = policy.occupancy * graphs.backed_up(reached, 0 * policy.occupancy, reached.order)
        span, weights = self.problem.span, live.carried(policy.occupancy, reached)
        scale = float(np.clip(np.abs(paid).sum(), _LEAST_SCALE * span, span))
        guess = np.full(len(weights), paid.sum())
        guess = live.carried(like.values, like.options, paid.sum()) if like else guess
        weights += _UNVISITED * weights.mean()
        solved = graphs.values(live, live.order, guess, weights, error * scale)
        values = graphs.backed_up(options, options.carried(solved, live), options.order)
        # As for any graph, the value is start·V + D·e, where e is V's Bellman residual.
        own = reached.carried(solved, live)
        residual = reached.carried(values, options) - own
        value = float(np.sum(graphs.start(reached) * own + policy.occupancy * residual))
        visited = policy.choice, policy.met, reached, policy.occupancy, policy.backflow
        return Valued(*visited, options, values, value, scale)

    def settled(self, policy: Valued) -> Valued:
        """Count every pair that can occur, and if there is time solve for values to certify."""
        reached, problem = policy.reached, self.problem
        occupancy = self._graphs.supported(reached, reached.order, policy.occupancy)
        policy = replace(policy, occupancy=occupancy)
        with problem.workers.under(problem.budget.share(0.7)):
            return self.solve(policy, policy, TUNING.settled_error)
        return policy

    def worth(self, policy: Valued) -> tuple[Floats, Floats]:
        """Return D·Q for each row and action, and the occupancy of each row."""
        wanted = np.repeat(policy.met[:, np.newaxis], len(self.problem.model.actions), axis=1)
        return self._weighed(policy, policy, wanted)

    def gains(self, old: Valued, new: Visited) -> Floats:
        """Return what each row adds to the value, by the performance difference lemma."""
        rows, changed = np.arange(len(old.choice)), new.choice != old.choice
        wanted = np.zeros((len(rows), len(self.problem.model.actions)), bool)
        wanted[rows, new.choice] = wanted[rows, old.choice] = changed
        worth, _ = self._weighed(old, new, wanted)
        return worth[rows, new.choice] - worth[rows, old.choice]

    def _weighed(self, valued: Valued, visited: Visited, wanted: Bools) -> tuple[Floats, Floats]:
        afterstates, reached = self._afterstates, visited.reached
        ahead = Choices(
            afterstates.row, afterstates.of_node, wanted, valued.options.base, valued.values
        )
        return self._graphs.weigh(reached, reached.order, visited.occupancy, ahead)

    def _check_size(self, entries: int) -> None:
        self._limits.check("entries", entries, "the values of each memory and hidden state")
