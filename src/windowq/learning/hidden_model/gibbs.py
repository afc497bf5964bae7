"""Blocked Gibbs sampling of a hidden model's posterior (Chib 1996).

Each turn draws all the hidden states given the probabilities, by filtering forward and sampling
backward. It then draws each row of probabilities from its Dirichlet posterior given those states.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from windowq.core.arrays import Floats
from windowq.learning.hidden_model.baum_welch import Candidate, laid_out
from windowq.learning.hidden_model.episodes import LEVELS
from windowq.learning.hidden_model.forward_backward import sampled_counts
from windowq.learning.hidden_model.layout import REWARD, totals
from windowq.learning.hidden_model.settings import SETTINGS

_LEAST = 1e-12  # keeps every step possible


class Draw(NamedTuple):
    """One model from the posterior, by parameter."""

    probability: Floats
    reward: Floats  # the mean of a reward level in its state


def gibbs_draws(candidate: Candidate, rng: np.random.Generator) -> Iterator[Draw]:
    """Yield the chain's models, starting from a fit. Neighbours in it are alike."""
    parameters, layout = candidate.parameters, candidate.layout
    episodes, counts = layout.family.episodes, parameters.pooled(candidate.counts)
    _, concentration = parameters.evidence(counts)
    # A row must neither rule out what it never showed, nor take a mean from these steps as known.
    moving = parameters.table[parameters.row] != REWARD
    prior = parameters.base * np.clip(concentration, SETTINGS.sparsest * moving, SETTINGS.firmest)
    level_mean, level_spread = _levels(candidate)
    paid = counts * level_mean
    while True:
        weight = rng.standard_gamma(counts + prior) + _LEAST * prior
        probability = np.maximum(weight / totals(parameters.row, weight)[parameters.row], _LEAST)
        error = level_spread * rng.standard_normal(len(counts)) / np.sqrt(counts + 1)
        yield Draw(probability, (paid + level_mean) / (counts + 1) + error)

        weights, sums = (
            laid_out(layout, parameters.by_cell(probability)),
            np.zeros((2, layout.size)),
        )
        steps = episodes.kind, episodes.reward, rng.random(len(episodes.kind))
        sampled_counts(*steps, episodes.bounds, layout.addresses, weights, *sums)
        counts, paid = (parameters.pooled(each[layout.place]) for each in sums)


def _levels(candidate: Candidate) -> tuple[Floats, Floats]:
    """Return the mean and the spread of the rewards in each parameter's level, over all states."""
    cells, episodes = candidate.layout.cells, candidate.layout.family.episodes
    level = (episodes.kinds.action * LEVELS + episodes.kinds.level)[episodes.kind]
    size = (cells.action.max() + 1) * LEVELS
    count = np.maximum(np.bincount(level, minlength=size), 1)
    mean = totals(level, episodes.reward, size) / count
    unit = float(np.abs(episodes.reward).max()) or 1.0  # so that no square overflows
    variance = totals(level, ((episodes.reward - mean[level]) / unit) ** 2, size) / count
    own = np.zeros(len(candidate.parameters.row), int)
    own[candidate.parameters.of_cell] = cells.action * LEVELS + cells.level
    return mean[own], unit * np.sqrt(variance[own])
