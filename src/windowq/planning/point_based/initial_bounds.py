"""Where the two bounds begin: the best blind policy, and the QMDP bound."""

from contextlib import suppress

import numpy as np

from windowq.core.arrays import Floats
from windowq.core.errors import ConvergenceError
from windowq.core.model import Dynamics
from windowq.evaluation.baselines import observed_q
from windowq.kernels.jit import lean_kernel
from windowq.planning.problem import Problem

MOST_SWEEPS = 200  # the search carries on from wherever these stop
SOLVED_ENTRIES = 100_000  # of T; policy iteration then helps at discounts near 1, but cannot stop
BLIND_ENTRIES = 30_000_000  # of T, read while comparing the actions


def blind_policy(problem: Problem) -> tuple[int, Floats]:
    """Return the best action to repeat for ever, and at most what that earns from each state."""
    model = problem.model
    sweeps = min(1 + BLIND_ENTRIES // len(model.dynamics.transition.weight), MOST_SWEEPS)
    floors = model.signed_reward.min(axis=0) / (1 - problem.discount)
    values = (
        _value_iteration(
            problem, range(action, action + 1), sweeps, np.full(len(model.states), floor)
        )[0]
        for action, floor in enumerate(floors)
    )
    return max(enumerate(values), key=lambda vector: vector[1] @ model.start)


def qmdp_bound(problem: Problem, achievable: Floats) -> Floats:
    """Return at least Q[s, a] of a controller that sees the state, given values it can earn."""
    model, discount = problem.model, problem.discount
    actions = range(len(model.actions))
    value, rise = _value_iteration(problem, actions, MOST_SWEEPS, achievable)
    small = len(model.dynamics.transition.weight) <= SOLVED_ENTRIES
    if rise > _settled(problem) and small and not problem.budget.over:
        with suppress(ConvergenceError):  # one more sweep makes a true bound of any values
            value, rise = _value_iteration(
                problem, actions, 1, observed_q(model, discount).max(axis=1)
            )
    value = np.minimum(
        value + rise * discount / (1 - discount), model.signed_reward.max() / (1 - discount)
    )
    return model.signed_reward + discount * np.column_stack(
        [moves @ value for moves in model.transition]
    )


def _settled(problem: Problem) -> float:
    return 1e-9 * problem.span * (1 - problem.discount)


def _value_iteration(
    problem: Problem, actions: range, sweeps: int, start: Floats
) -> tuple[Floats, float]:
    """Iterate from below, which is far faster where walking in circles earns nothing."""
    dynamics, value = problem.model.dynamics, start.copy()
    for turn in range(sweeps):
        rise = _relax(dynamics, problem.discount, actions.start, actions.stop, turn % 2, value)
        problem.budget.add_work(3 * len(value) * len(actions) * problem.moves)
        if rise <= _settled(problem) or problem.budget.over:
            break
    return value, rise


@lean_kernel
def _relax(
    dynamics: Dynamics, discount: float, first: int, last: int, backwards: int, value: Floats
) -> float:
    """Do a Gauss-Seidel sweep over some actions, solving self-loops. Return the largest rise."""
    size, rise, (ends, targets, chances) = len(value), 0.0, dynamics.transition
    for turn in range(size):
        state = np.uint64(size - 1 - turn if backwards else turn)
        best = -np.inf
        for action in range(first, last):
            line = np.uint64(action * size) + state
            stay = future = 0.0
            for j in range(np.uint64(ends[line]), np.uint64(ends[line + np.uint64(1)])):
                if targets[j] == state:
                    stay = chances[j]
                else:
                    future += chances[j] * value[targets[j]]
            worth = (dynamics.reward[state, np.uint64(action)] + discount * future) / (
                1 - discount * stay
            )
            best = max(best, worth)
        rise, value[state] = max(rise, best - value[state]), best
    return rise
