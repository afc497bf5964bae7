"""Bound a model's optimal value from both sides, for as long as the budget lasts.

Each bound has two moves, `extend` and `iterate`. The four take turns, and one that has lately
narrowed the gap quickly gets more of the time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

from windowq.core.budget import Budget
from windowq.core.model import Model
from windowq.kernels.interpreter import interpreting
from windowq.planning.point_based.hsvi import UpperBound
from windowq.planning.point_based.initial_bounds import blind_policy, qmdp_bound
from windowq.planning.point_based.interpolation import ROUNDING
from windowq.planning.point_based.pbvi import LowerBound
from windowq.planning.problem import Problem

PRECISION = 1e-3
MOVE_OPERATIONS = 700_000  # what the Python of a move costs
DECAY = 0.8  # the weight that a move's record keeps from one of its turns to the next
SWEEP_WEIGHT = 0.3  # the upper bound's sweeps get the credit for what its trials found
STEERING_WEIGHT = 0.15  # of the upper bound, where it only has to steer and to give a fair gap


@dataclass(frozen=True)
class Optimum:
    """Bounds on the optimal value from the start, in maximised units."""

    low: float
    high: float
    precision: float  # the gap at which a search counts as finished


@dataclass
class _Move:
    """One way to narrow the gap, and how well it has done lately."""

    play: Callable[[float], None]
    share: float  # its least claim on the time, to which its recent merit adds from 0 to 1
    weight: float = 1.0
    used: float = 0.0
    progress: float = 0.0
    cost: float = 1e-9


class BoundSearch:
    """Both bounds, which are true whenever the search stops.

    They are close enough within `precision`, which is relative where values are smaller than 1.
    A search `for_policy` gives the upper bound less time, and keeps the vectors that the lower
    one's policy uses. With counted work, the search is reproducible.
    """

    def __init__(
        self, problem: Problem, precision: float = PRECISION, for_policy: bool = False
    ) -> None:
        self.problem, self._precision = problem, precision
        self.blind_action, blind = blind_policy(problem)
        self.lower = lower = LowerBound(problem, self.blind_action, blind, for_policy)
        self.upper = upper = UpperBound(problem, qmdp_bound(problem, blind))
        self._best_reward = max(float(problem.model.signed_reward.max()), 0.0)
        upper_weight = STEERING_WEIGHT if for_policy else 1.0
        self._moves = [
            _Move(upper.iterate, 0.3, SWEEP_WEIGHT * upper_weight),
            _Move(lambda gap: upper.extend(lower.vectors, gap), 0.4, upper_weight),
            _Move(lambda gap: lower.extend(upper.upper_q, upper.recent, gap), 0.3),
            _Move(lambda gap: lower.iterate(upper.upper_q, gap), 0.15),
        ]

    @property
    def optimum(self) -> Optimum:
        """The bounds so far, widened for rounding."""
        low, high, horizon = self.lower.value, self.upper.value, 1 / (1 - self.problem.discount)
        # Rounding is relative to a sum's terms. The negative ones can only outweigh the others by
        # the sum itself, so a huge penalty that the bound avoids costs no accuracy.
        below, above = (
            2 * ROUNDING * horizon * (self._best_reward * horizon + abs(end)) for end in (low, high)
        )
        close = self._precision * min(1.0, self.problem.span, max(abs(low), abs(high)))
        return Optimum(low - below, high + above, max(close, 3 * above))

    @property
    def closed(self) -> bool:
        found = self.optimum
        return found.high - found.low <= found.precision

    def run(self, turn: Budget | None = None, pause: Callable[[], bool] = lambda: False) -> Optimum:
        """Tighten the bounds until they are close, or the problem's budget is spent.

        A `turn` that is over, or a `pause`, stops it only between moves, so it can go on later.
        """
        budget, idle = self.problem.budget, None
        while not (budget.over or self.closed or (turn and turn.over) or pause()):
            move = min((each for each in self._moves if each is not idle), key=attrgetter("used"))
            idle = None if self._play(move) else move
        return self.optimum

    def _play(self, move: _Move) -> bool:
        """Say if a move helped. The faster it narrows the gap, the less its time counts."""
        budget, before = self.problem.budget, self.upper.value - self.lower.value
        seconds, work = budget.elapsed, budget.work
        move.play(before)
        budget.add_work(MOVE_OPERATIONS)
        took = (
            budget.elapsed - seconds if budget.total_work is None else (budget.work - work) * 1e-9
        )
        progress = max(1 - (self.upper.value - self.lower.value) / before, 0.0)
        move.progress, move.cost = DECAY * move.progress + progress, DECAY * move.cost + took
        total = sum(each.progress / each.cost for each in self._moves)
        merit = move.progress / move.cost / total if total else 0.0
        move.used += took / (move.weight * (move.share + merit))
        return progress >= 1e-6


def bound_optimum(
    model: Model, discount: float, budget: Budget, threads: int = 1, precision: float = PRECISION
) -> Optimum:
    """Search until the bounds are within `precision`, or the budget is spent."""
    problem = Problem(model, discount, budget, threads)
    with interpreting(problem.interpreted_until):
        return BoundSearch(problem, precision).run()
