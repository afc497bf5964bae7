"""Models from a posterior, side by side in one `Model`, so that one chain evaluates them all."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy import sparse

from windowq.core.arrays import Bools, Floats, Ints, Sparse
from windowq.core.budget import Budget
from windowq.core.model import Model
from windowq.evaluation.off_policy.ensemble import Ensemble
from windowq.learning.hidden_model.baum_welch import Candidate
from windowq.learning.hidden_model.episodes import BEGINS, FIRST_ACTION, FIRST_SYMBOL
from windowq.learning.hidden_model.fitted import Fit, normalised_rows
from windowq.learning.hidden_model.gibbs import Draw, gibbs_draws
from windowq.learning.hidden_model.layout import OBSERVATION, OUTSIDE, REWARD, TRANSITION
from windowq.learning.hidden_model.settings import SETTINGS

_NEGLIGIBLE = 1e-7  # a probability; leaving these out keeps the chain sparse
_PER_CELL = 50  # nanoseconds to draw a probability


class _Tables(NamedTuple):
    """The draws of one candidate. Each has a state for the outside, which comes first."""

    transition: list[Sparse]
    observation: list[Sparse]
    reward: Floats
    start: Floats
    start_observation: Sparse


def posterior(
    fit: Fit,
    starts: list[Candidate],
    budget: Budget,
    rng: np.random.Generator,
    threads: int,
) -> Ensemble:
    """Run a chain from each of some models of a fit's steps. The first is the fit's own."""
    cells = sum(len(each.counts) for each in starts)
    kept = int(
        np.clip(SETTINGS.ensemble_cells // cells, SETTINGS.fewest_draws, SETTINGS.most_draws)
    )
    work = np.mean([fit.steps * each.layout.work_per_step for each in starts]) + _PER_CELL * cells
    turns = int(np.clip(SETTINGS.chain_work / work, kept, SETTINGS.most_turns))
    every = max(int((1 - SETTINGS.burn_in) * turns) // kept, 1)

    def chain(start: tuple[Candidate, np.random.Generator]) -> tuple[Candidate, list[Draw]]:
        draws: deque[Draw] = deque(maxlen=kept)
        for turn, draw in zip(range(turns), gibbs_draws(*start), strict=False):
            if turn % every == 0:
                draws.append(draw)
            budget.check()  # fewer draws would pass for more certainty
        return start[0], list(draws)

    with ThreadPoolExecutor(threads) as pool:
        chains = list(pool.map(chain, zip(starts, rng.spawn(len(starts)), strict=True)))
    return ensemble_of(fit, chains)


def ensemble_of(fit: Fit, chains: Sequence[tuple[Candidate, Sequence[Draw]]]) -> Ensemble:
    """Return the draws of a fit and of other models of its steps, in maximised units."""
    parts = [_Draws(fit, *each).tables() for each in chains]
    actions, start = range(len(fit.source.actions)), np.concatenate([each.start for each in parts])
    first = sparse.vstack([each.start_observation for each in parts])
    model = Model(
        [sparse.block_diag([each.transition[a] for each in parts], "csr") for a in actions],
        [sparse.vstack([each.observation[a] for each in parts], "csr") for a in actions],
        np.concatenate([each.reward for each in parts]),
        start=start / start.sum(),
        start_observation=first if fit.source.observed_start else None,
    )
    draws = np.array([len(each) for _, each in chains])
    sizes = np.repeat([len(each.layout.classes) for each, _ in chains], draws)
    # Exact Bayes would give one model all the weight, since it believes that one of them is true.
    behind = np.array([max(fit.score - each.score, 0) for each, _ in chains]) / fit.steps
    return Ensemble(
        whole=model,
        member=np.repeat(np.arange(len(sizes)), sizes),
        weight=np.repeat(np.exp(-behind / SETTINGS.tempering) / draws, draws),
        alike=sizes[0] * np.arange(draws[0])[:, np.newaxis] + np.argsort(fit.number)[:-1],
        visits=fit.counts.visits,
    )


class _Draws:
    """As in `Fit.model`, an action of which nothing is known stays put and pays the worst."""

    def __init__(self, fit: Fit, candidate: Candidate, draws: Sequence[Draw]) -> None:
        self.fit, self.candidate, self.cells = fit, candidate, candidate.layout.cells
        self.probability, self.reward = map(np.array, zip(*draws, strict=True))
        self.by_cell = candidate.parameters.by_cell(self.probability)
        self.states, self.symbols = len(candidate.layout.classes), len(fit.observations)
        self.state = np.tile(np.arange(self.states), len(draws))
        self.shift = self.states * np.arange(len(draws))[:, np.newaxis]

    def tables(self) -> _Tables:
        actions = range(FIRST_ACTION, FIRST_ACTION + len(self.fit.source.actions))
        steps, channels = (
            [table(each) for each in actions] for table in (self._moves, self._shown)
        )
        rewards = np.column_stack(list(map(self._rewards, actions, steps, channels)))
        start = self._moves(BEGINS)[self.state == OUTSIDE].sum(axis=0)
        seen = list(map(self._labelled, channels))
        return _Tables(steps, seen, rewards, start, self._labelled(self._shown(BEGINS)))

    def _moves(self, action: int) -> Sparse:
        cells, size = self.cells, len(self.state)
        own = (cells.table == TRANSITION) & (cells.action == action)
        places = cells.source[own], cells.state[own] + self.shift
        return _filled(self._matrix(self._of(own), *places, size), sparse.eye_array(size))

    def _shown(self, action: int) -> Sparse:
        """Return O over the shifted symbols, with those that only the action's group has shown."""
        cells, group = self.cells, self.candidate.parameters.ties.group
        peers = np.flatnonzero(group == (group[action] if action < len(group) else -1))
        own = np.flatnonzero((cells.table == OBSERVATION) & np.isin(cells.action, peers))
        own = own[np.unique(self.candidate.parameters.of_cell[own], return_index=True)[1]]
        places = cells.state[own], cells.symbol[own]
        return self._matrix(self._of(own), *places, FIRST_SYMBOL + self.symbols)

    def _labelled(self, shown: Sparse) -> Sparse:
        """Return O over the real symbols. A state that shows none there shows its commonest."""
        cells = self.cells
        own = np.flatnonzero((cells.table == OBSERVATION) & (cells.symbol >= FIRST_SYMBOL))
        own, usual = own[np.argsort(self.candidate.counts[own])], np.zeros(self.states, int)
        usual[cells.state[own]] = cells.symbol[own] - FIRST_SYMBOL
        otherwise = sparse.eye_array(self.symbols, format="csr")[usual[self.state]]
        return _filled(shown[:, FIRST_SYMBOL:], otherwise)

    def _rewards(self, action: int, steps: Sparse, shown: Sparse) -> Floats:
        """Average the mean reward before each next symbol, by the chance of that symbol."""
        cells, parameters = self.cells, self.candidate.parameters
        own = np.flatnonzero((cells.table == REWARD) & (cells.action == action))
        pairs = cells.state[own] * shown.shape[1] + cells.symbol[own]
        own = own[np.unique(pairs, return_index=True)[1]]
        firsts = np.flatnonzero(np.diff(parameters.row, prepend=-1))
        means = np.add.reduceat(self.probability * self.reward, firsts, axis=1)
        means = means[:, parameters.row[parameters.of_cell[own]]]
        places, ahead = (cells.state[own], cells.symbol[own], shown.shape[1]), steps @ shown
        paid, known = (
            (ahead * self._matrix(each, *places)).sum(axis=1)
            for each in (means, np.ones(means.shape))
        )
        rewards = np.where(known > 0, paid / np.maximum(known, 1e-300), self.fit.reward_range[0])
        return rewards * (self.state != OUTSIDE)

    def _of(self, cells: Ints | Bools) -> Floats:
        probability = self.by_cell[:, cells]
        return probability * (probability > _NEGLIGIBLE)

    def _matrix(self, values: Floats, state: Ints, column: Ints, width: int) -> Sparse:
        """Put values [draw, cell] into the rows of each draw's own states."""
        values, row, column = np.broadcast_arrays(values, state + self.shift, column)
        kept = values != 0
        return sparse.csr_array((values[kept], (row[kept], column[kept])), (len(self.state), width))


def _filled(weights: Sparse, otherwise: Sparse) -> Sparse:
    return normalised_rows(weights, weights.sum(axis=1) > 0, otherwise)
