"""Bound a model's optimal value from both sides, for as long as there is time."""

import itertools
from dataclasses import dataclass

import numpy as np

from windowq.core.model import Model
from windowq.exact.optimum.budget import Budget
from windowq.exact.optimum.interpolation import ROUNDING
from windowq.exact.optimum.lower import LowerBound
from windowq.exact.optimum.plans import Plans
from windowq.exact.optimum.problem import P, Problem
from windowq.exact.optimum.upper import UpperBound
from windowq.kernels.jit import clock


@dataclass(frozen=True)
class Optimum:
    """Bounds on the optimal value of `model.gain` from the start, and plans that earn `low`."""

    low: float
    high: float
    plans: Plans


def bound_optimum(
    model: Model,
    discount: float,
    *,
    seconds: float,
    threads: int = 1,
    precision: float = 1e-3,
    rounds: int | None = None,
) -> Optimum:
    """Tighten both bounds until the time or the rounds are spent, or they meet.

    They meet within `precision`, which is relative where values are smaller than 1. With
    `rounds`, one thread and time to spare, the result is reproducible.
    """
    budget = Budget(seconds, threads)
    problem = Problem(model, discount, budget)
    lower = LowerBound(problem)
    upper = UpperBound(problem, int(lower.sizes.max()))
    largest = float(np.abs(model.gain).max()) / (1 - discount)
    rounding = 2 * ROUNDING * largest / (1 - discount)
    effort = [0.0, 0.0]
    for turn in itertools.count() if rounds is None else range(2 * rounds):
        gap = upper.value - lower.value
        scale = min(1.0, problem.span, max(abs(lower.value), abs(upper.value)))
        if budget.spent or gap <= max(precision * scale - 2 * rounding, 2 * rounding):
            break
        side = (
            int(effort[1] * P["share"] < effort[0] * (1 - P["share"]))
            if rounds is None
            else turn % 2
        )
        began = clock()
        if side:
            lower.improve(upper.ceiling, gap, upper.recent)
        else:
            upper.improve(lower.plans, gap)
        effort[side] += clock() - began
    P["last"] = lower, upper, turn if rounds != 0 else 0
    return Optimum(lower.value - rounding, upper.value + rounding, lower.plans)
