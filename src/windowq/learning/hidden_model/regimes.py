"""Markov-switching models (Hamilton 1989): the state is the observation and a hidden regime.

Demand, weather and rush hours change whatever is done. A model that knows this has

    T(y', h' | y, h, a) = P(y' | y, h, a) Q(h' | h),

so that a rare action borrows Q from all the others. Without that, a planner takes the luck of a few
steps for an action's power over the regime.
"""

import numpy as np

from windowq.core.arrays import Floats
from windowq.learning.hidden_model.baum_welch import BaumWelch, Candidate
from windowq.learning.hidden_model.dirichlet import Parameters, Ties
from windowq.learning.hidden_model.layout import OUTSIDE, TRANSITION, Family, Layout, totals
from windowq.learning.hidden_model.settings import SETTINGS


class Switching(Parameters):
    """Each cell has a second factor. That is an entry of Q for a transition, and otherwise 1."""

    def __init__(self, family: Family, regimes: int) -> None:
        self.regimes, seen = regimes, family.classes[1:]
        layout = Layout(family, np.r_[OUTSIDE, np.tile(seen, regimes)])
        super().__init__(layout, Ties(np.arange(family.action.max() + 1), False), by_class=True)
        table, action, _, _, source, state = layout.cells
        before, after = ((each - 1) // len(seen) for each in (source, state))
        switches = (table == TRANSITION) & (state != OUTSIDE)
        self.stays = switches & (before == after)
        # Q has a row for each regime, and one for each of the two ways to open a piece.
        row, rows = np.where(source == OUTSIDE, regimes + action, before), regimes + 2
        self._second = len(self.row) + np.where(switches, row * regimes + after, rows * regimes)
        self.row = np.r_[self.row, len(self.table) + np.arange(rows * regimes + 1) // regimes]
        self.base = np.r_[self.base, np.full(rows * regimes, 1 / regimes), 1.0]
        self.table = np.pad(self.table, (0, rows + 1), constant_values=TRANSITION)
        self.owner = np.pad(self.owner, (0, rows + 1), constant_values=OUTSIDE)

    def pooled(self, counts: Floats) -> Floats:
        return super().pooled(counts) + totals(self._second, counts, len(self.row))

    def by_cell(self, probabilities: Floats) -> Floats:
        return super().by_cell(probabilities) * probabilities.take(self._second, axis=-1)


def best_switching(passes: BaumWelch, rival: Candidate, rng: np.random.Generator) -> Candidate:
    """Begin with two regimes. If they score more than the rival, add more while that pays."""
    family, starts = Family(passes.episodes, cloned=True), SETTINGS.regime_starts
    best = switching(passes, family, 2, rng, starts)
    for regimes in range(3, SETTINGS.most_regimes + 1):
        if passes.budget.over or best.score <= rival.score:
            break
        best, rival = switching(passes, family, regimes, rng, starts), best
    return rival if rival.layout.family is family and rival.score > best.score else best


def switching(
    passes: BaumWelch, family: Family, regimes: int, rng: np.random.Generator, starts: int
) -> Candidate:
    """Fit regimes that start nearly alike, so that they part along what tells them apart best."""
    parameters = Switching(family, regimes)
    _, even = passes.expect(parameters.layout, parameters.layout.base)
    even[parameters.stays] *= (regimes - 1) * SETTINGS.stickiness / (1 - SETTINGS.stickiness)

    def fitted() -> Candidate:
        noise = rng.lognormal(0, SETTINGS.regime_noise, len(parameters.row))
        return passes.improve(
            parameters, even * noise[parameters.of_cell], SETTINGS.last_iterations
        )

    return max((fitted() for _ in range(starts)), key=lambda each: each.score)
