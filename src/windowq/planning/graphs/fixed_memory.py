"""Policy iteration on a window or on the user's φ, with a safeguard.

With D[m, s] the discounted occupancy of the row m and the hidden state s, an action is worth

    W[m, a] = Σ_s D[m, s] Q[m, s, a],

and each row is offered the action of largest W. As in `improvement`, the same sum under the new
occupancy is the exact gain, so it says whether a proposal pays and which rows spoil it.

A reward at the end of a long way gives no gain to one changed action. So some climbs begin on a
relaxed model, which after each step may pay the QMDP bound for all the rest.
"""

import math
from dataclasses import dataclass

import numpy as np

from windowq.core.arrays import Floats, Ints
from windowq.core.budget import Budget
from windowq.evaluation.baselines import observed_q
from windowq.planning.graphs.memory_values import MemoryEvaluator, Valued


@dataclass(frozen=True)
class Tuning:
    # Each climb passes through relaxed models that end after about so many steps' discount.
    # No one route is best: a slow one finds distant rewards, and may count on seeing too much.
    routes: tuple[tuple[float, ...], ...] = ((2.5,), (), (20.0, 8.0, 2.5))
    relaxed_steps: int = 8  # of improvement on each of those, which need only point the way
    tolerance: float = 1e-5  # of the rewards that the policy meets: a gain that does not count
    patience: int = 4  # steps in a row, or forced actions, that gain nothing
    tries: int = 2  # at a proposal
    raised: float = 2.0  # a refused row must offer this many times the gain, or it would never rest
    fading: float = 0.8  # of that threshold at each step, since the other rows change
    forcing_share: float = 0.05  # of the budget; climbs gain far more than forced actions


TUNING = Tuning()


class ActionSearch:
    """Improves the action of each row. It never makes the policy worse."""

    def __init__(self, evaluator: MemoryEvaluator) -> None:
        self.evaluator, self.problem = evaluator, evaluator.problem
        self.best: Valued | None = None

    def run(self, choice: Ints) -> None:
        """Search until nothing more is found, or the problem's budget is spent."""
        problem, evaluator = self.problem, self.evaluator
        with problem.workers.under(problem.budget):
            self.best = start = evaluator.evaluate(choice.astype(int))
            upper_q = observed_q(problem.model, problem.discount)
            for route in TUNING.routes:
                current, turn = start, problem.budget.share(0.5)
                for steps in route:
                    relaxed = evaluator.relaxed(upper_q, 1 - problem.discount**steps)
                    current = self._climb(relaxed, relaxed.evaluate(current.choice, current), turn)
                self._climb(evaluator, evaluator.evaluate(current.choice, current))
            failures = 0
            while failures < TUNING.patience and problem.budget.fraction < TUNING.forcing_share:
                best = self.best
                found = self._climb(evaluator, evaluator.evaluate(self._forced(best), best))
                gains = found.value > best.value + TUNING.tolerance * best.scale
                failures = 0 if gains else failures + 1

    def _forced(self, current: Valued) -> Ints:
        """Give a random action to two rows, drawn by their occupancy, to get off a peak."""
        rng, choice = self.problem.rng, current.choice.copy()
        _, mass = self.evaluator.worth(current)
        rows = self.problem.weighted_order(mass)[:2]
        choice[rows] = rng.integers(len(self.problem.model.actions), size=len(rows))
        return choice

    def _climb(
        self, evaluator: MemoryEvaluator, current: Valued, turn: Budget | None = None
    ) -> Valued:
        """Improve until that stalls. A climb on a relaxed model has only a short `turn`."""
        threshold: Floats = np.zeros(len(current.choice))
        worth, best, idle = evaluator.worth(current)[0], current, 0
        steps_left = math.inf if turn is None else TUNING.relaxed_steps
        while True:
            if turn is None and self.best is not None and best.value > self.best.value:
                self.best = best
            tolerance = TUNING.tolerance * current.scale
            gain = worth.max(axis=1) - worth[np.arange(len(worth)), current.choice]
            stalled = idle >= TUNING.patience or gain.sum() <= tolerance / 10
            if stalled or steps_left == 0 or (turn is not None and turn.over):
                return best
            switches = gain > threshold + 1e-4 * tolerance
            proposal = np.where(switches, worth.argmax(axis=1), current.choice)
            found, steps_left = _safeguarded(evaluator, current, proposal), steps_left - 1
            refused = found.choice != proposal
            threshold = np.where(refused, TUNING.raised * gain, TUNING.fading * threshold)
            idle = 0 if found.value > best.value + tolerance else idle + 1
            if found is not current:
                current, worth = found, evaluator.worth(found)[0]
            best = current if current.value > best.value else best


def _safeguarded(evaluator: MemoryEvaluator, current: Valued, proposal: Ints) -> Valued:
    """Return the policy with those proposed changes that gain together."""
    for tried in range(1, TUNING.tries + 1):
        if np.array_equal(proposal, current.choice):
            break
        trial = evaluator.visit(proposal, current)
        gains = evaluator.gains(current, trial)
        # While there are tries left, a proposal that loses half of its gains is worth mending.
        if gains.sum() > (0 if tried == TUNING.tries else -gains[gains < 0].sum()):
            return evaluator.solve(trial, current)
        proposal = np.where(gains < 0, current.choice, proposal)
    return current
