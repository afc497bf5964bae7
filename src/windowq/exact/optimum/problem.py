"""What the two bounds share: the model, where it starts, the budget and the random streams."""

import math

import numpy as np

from windowq.core.model import Model
from windowq.exact.optimum.beliefs import Branches, first_beliefs
from windowq.exact.optimum.budget import Budget
from windowq.kernels.draws import counter_from

P = dict(
    lmin=40,
    lgrow=0.3,
    offer=2,
    ldepth=200,
    daring=(0.05, 0.3, 1.0),
    clair=0.3,
    ltol=0.01,
    evals=30,
    etol=0.01,
    negl=0.02,
    alike=0.02,
    umin=10,
    ugrow=0.1,
    udepth=100,
    stray=(0.0, 0.2, 0.6),
    utol=(0.1, 0.9),
    cand=24,
    sweeps=50,
    stol=0.01,
    share=0.5,
)


class Problem:
    """A model to bound at some discount, and the means to do it."""

    def __init__(self, model: Model, discount: float, budget: Budget) -> None:
        self.model, self.discount, self.budget = model, discount, budget
        self.starts, self.chance = first_beliefs(model)
        self.span = float(np.ptp(model.gain)) / (1 - discount)
        self.trail_entries = max(2_000_000, len(model.states))
        seeds = np.random.SeedSequence(0)
        self.rng = np.random.default_rng(seeds)
        self.counters = [counter_from(seed) for seed in seeds.spawn(budget.threads)]
        self.branches = [Branches.of(model) for _ in self.counters]
        self._cumulative = np.cumsum(self.chance)[:-1]

    def draw_start(self) -> int:
        """Draw one of the first beliefs."""
        return int(np.searchsorted(self._cumulative, self.rng.random()))

    def depth(self, most: int) -> int:
        """Return how long a walk may be."""
        return min(math.ceil(3 / (1 - self.discount)), most)

    def negligible(self, gap: float) -> float:
        """Return the share of a belief that can be dropped at each step, at no visible cost."""
        return P["negl"] * gap / self.span
