"""The parameters of a hidden model: rows of probabilities, each with a Dirichlet prior.

A row with the counts n, whose prior has the mean b and the concentration c, has the evidence

    log Γ(c) - log Γ(c + Σ n) + Σ [log Γ(c b + n) - log Γ(c b)].

Each table takes the concentration that gives it the most evidence. Cells may be tied to one
parameter: actions can share O or T, and a reward's level may ignore the observation after it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, xlogy

from windowq.core.arrays import Floats, Ints
from windowq.learning.hidden_model.episodes import ENDED, LEVELS
from windowq.learning.hidden_model.layout import (
    OBSERVATION,
    REWARD,
    TABLES,
    TRANSITION,
    Layout,
    totals,
)
from windowq.learning.hidden_model.settings import SETTINGS

_LEAST_WEIGHT = 1e-12  # keeps every step possible, and every product far from underflow
_EMPTY = 1e-6  # a count


class Ties(NamedTuple):
    """Which cells share a parameter."""

    group: Ints  # for each action, the first action that has the same O
    reward_sees_next: bool  # if not, a level depends on the next symbol only by its being the end
    paid_like: Ints | None = None  # for each of the first states, the one that it pays like
    moves_like: Ints | None = None  # for each action, the one whose T it shares


class Parameters:
    """The distinct probabilities of a layout, sorted by table and row."""

    def __init__(self, layout: Layout, ties: Ties, by_class: bool = False) -> None:
        """With `by_class`, a transition only tells the class of the next state."""
        self.layout, self.ties = layout, ties
        table, action, symbol, level, source, state = layout.cells
        moves, sees, pays = (table == each for each in TABLES)
        owner = np.where(moves, source, state)
        if ties.paid_like is not None:
            shares = pays & (state < len(ties.paid_like))
            owner = np.where(shares, ties.paid_like.take(state, mode="clip"), owner)
        given = pays * (symbol if ties.reward_sees_next else symbol == ENDED)
        mover = action if ties.moves_like is None else ties.moves_like[action]
        fields = table, np.select([sees, moves], [ties.group[action], mover], action), owner, given
        row = np.ravel_multi_index(fields, [int(field.max()) + 1 for field in fields])
        target = layout.classes[state] if by_class else state
        outcome = np.where(moves, target, np.where(sees, symbol, level))
        _, cell, self.of_cell = np.unique(
            row * max(LEVELS, outcome.max() + 1) + outcome, return_index=True, return_inverse=True
        )
        opens = np.diff(row[cell], prepend=-1) != 0
        base = layout.base * np.where(moves & by_class, layout.sizes[layout.classes[state]], 1)
        self.row, self.base = np.cumsum(opens) - 1, base[cell]
        self.table, self.owner = table[cell][opens], owner[cell][opens]  # by row

    def pooled(self, counts: Floats) -> Floats:
        """Turn counts by cell into counts by parameter."""
        return totals(self.of_cell, counts, len(self.row))

    def by_cell(self, probabilities: Floats) -> Floats:
        """Turn probabilities by parameter, along the last axis, into probabilities by cell."""
        return probabilities.take(self.of_cell, axis=-1)

    def mean(self, pooled: Floats, concentration: Floats | float = SETTINGS.smoothing) -> Floats:
        """Return the posterior mean. The concentration is one number, or one for each parameter."""
        mass = totals(self.row, pooled)[self.row]
        return np.maximum((pooled + concentration * self.base) / (mass + concentration), 1e-30)

    def variational(self, pooled: Floats, concentration: Floats) -> Floats:
        """Return exp E[log θ], the weights of variational Bayes, which starve the small counts."""
        mass = totals(self.row, pooled)[self.row]
        logs = digamma(pooled + concentration * self.base) - digamma(mass + concentration)
        return np.maximum(np.exp(logs), _LEAST_WEIGHT)

    def evidence(self, pooled: Floats) -> tuple[Floats, Floats]:
        """Return the evidence of each row, and the concentration for each parameter."""
        choices = np.array(SETTINGS.concentrations)
        by_row = np.array([row_evidence(self.row, pooled, self.base, each) for each in choices])
        by_table = [by_row[:, self.table == each].sum(axis=1) for each in TABLES]
        best = np.argmax(by_table, axis=1)[self.table]
        return by_row[best, np.arange(len(best))], choices[best][self.row]

    def prices(self, pooled: Floats) -> Floats:
        """Return what each state's parameters cost: their best likelihood less their evidence."""
        mass = totals(self.row, pooled)
        best = totals(self.row, xlogy(pooled, pooled)) - xlogy(mass, mass)
        return totals(self.owner, best - self.evidence(pooled)[0], len(self.layout.classes))


def row_evidence(row: Ints, counts: Floats, base: Floats, concentration: float) -> Floats:
    """Return the log-probability of each row's outcomes, in the order in which they came."""
    mass, used = totals(row, counts), counts > _EMPTY
    prior = concentration * base[used]
    outcomes = totals(row[used], gammaln(prior + counts[used]) - gammaln(prior), len(mass))
    return outcomes + gammaln(concentration) - gammaln(concentration + mass)


def best_ties(layout: Layout, counts: Floats) -> Parameters:
    """Return the parameters, tied so as to give these counts the most evidence."""
    group = _action_groups(layout, counts)

    def evidence(parameters: Parameters) -> float:
        by_row, _ = parameters.evidence(parameters.pooled(counts))
        simpler = SETTINGS.progress * (not parameters.ties.reward_sees_next)
        return by_row[parameters.table == REWARD].sum() + simpler

    return max((Parameters(layout, Ties(group, sees)) for sees in (False, True)), key=evidence)


def _action_groups(layout: Layout, counts: Floats) -> Ints:
    """Let each action, the commonest first, join the group whose O suits it, or found one."""
    cells, sees = layout.cells, layout.cells.table == OBSERVATION
    actions = int(cells.action.max()) + 1
    group = np.arange(actions)
    if layout.family.cloned:
        return group
    keys = cells.state[sees] * (cells.symbol.max() + 1) + cells.symbol[sees]
    _, cell, outcome = np.unique(keys, return_index=True, return_inverse=True)
    row, base, shown = cells.state[sees][cell], layout.base[sees][cell], counts[sees]

    def evidence(pooled: Floats) -> float:
        return max(row_evidence(row, pooled, base, each).sum() for each in SETTINGS.concentrations)

    groups: dict[int, tuple[Floats, float]] = {}
    taken = totals(cells.action, counts * (cells.table == TRANSITION))
    for action in np.argsort(-taken, kind="stable").tolist():
        own = totals(outcome, shown * (cells.action[sees] == action), len(cell))
        gains = {first: evidence(own + pooled) - was for first, (pooled, was) in groups.items()}
        gains[action] = evidence(own)
        group[action] = first = max(gains, key=gains.__getitem__)
        pooled, was = groups.get(first, (0 * own, 0.0))
        groups[first] = pooled + own, was + gains[first]
    return group
