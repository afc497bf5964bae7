"""A fitted model, and the `Model` that it stands for."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from windowq.core.arrays import Bools, Floats, Ints, Sparse
from windowq.core.labels import Labels
from windowq.core.model import Model
from windowq.core.objective import sign_of
from windowq.learning.hidden_model.baum_welch import BaumWelch, Candidate
from windowq.learning.hidden_model.episodes import BEGINS, ENDED, FIRST_ACTION, FIRST_SYMBOL
from windowq.learning.hidden_model.layout import OBSERVATION, OUTSIDE, REWARD, TRANSITION, Cells
from windowq.learning.hidden_model.settings import SETTINGS
from windowq.sources.source import Source

END_STATE = "end"


class Counts(NamedTuple):
    """How often each thing is expected to have happened, in the source's numbering."""

    transition: list[Sparse]  # [action][state, next state]; a last column counts the endings
    observation: list[Sparse]  # [action][next state, observation]
    start: Floats  # [state]
    start_observation: Sparse  # [state, observation]
    visits: Floats  # [state, action]
    reward: Floats  # [state, action]: the sum of what was paid, as a quantity to maximise


@dataclass(frozen=True, eq=False)
class Fit:
    """A hidden model of a source's steps. Its states are numbered from the commonest."""

    source: Source
    observations: Labels  # as they were at the fit, since a source may go on finding new ones
    candidate: Candidate
    paid: Floats  # the sum of the rewards in each cell
    log_likelihood: float | None  # per held-out step; None if none was held out
    settled: bool = True  # whether the search ended by finding nothing more, and not for its cost
    others: tuple[Candidate, ...] = ()  # the best of each other family, perhaps on fewer steps

    @classmethod
    def of(cls, source: Source, candidate: Candidate, passes: BaumWelch) -> "Fit":
        """Complete a model with one more pass, which adds up the rewards too."""
        _, (counts, paid) = passes.expect(candidate.layout, candidate.probabilities, paid=True)
        labels = Labels(source.observations) if source.observations.open else source.observations
        return cls(source, labels, replace(candidate, counts=counts), paid, None)

    @property
    def states(self) -> int:
        """The number of hidden states. The end of an episode is not one of them."""
        return self.candidate.layout.states

    @property
    def score(self) -> float:
        """A lower bound on the log of the marginal likelihood of all the steps."""
        return self.candidate.score

    @property
    def steps(self) -> int:
        episodes = self.candidate.layout.family.episodes
        return episodes.steps(range(episodes.pieces))

    @property
    def observation_groups(self) -> list[list[int]]:
        """The actions, in groups that share one O."""
        group = self.candidate.parameters.ties.group[FIRST_ACTION:]
        if self.candidate.layout.family.cloned:
            group = 0 * group
        return [np.flatnonzero(group == each).tolist() for each in dict.fromkeys(group.tolist())]

    @cached_property
    def counts(self) -> Counts:
        counts = self.candidate.counts
        start, *transition = self._tables(TRANSITION, counts)
        start_observation, *observation = self._tables(OBSERVATION, counts)
        visits, reward = (
            np.transpose([table.sum(axis=1)[:-1] for table in self._tables(REWARD, sums)[1:]])
            for sums in (counts, self.paid)
        )
        return Counts(
            [table[:-1] for table in transition],
            [table[:-1] for table in observation],
            start[[-1]].toarray()[0, :-1],
            start_observation[:-1],
            visits,
            reward,
        )

    @property
    def tried(self) -> Bools:
        """Whether the steps show what an action does in a state, by [state, action]."""
        return self.counts.visits >= SETTINGS.least_visits

    @property
    def unexplained(self) -> float:
        """The share of the rewards' variance that is left within each state and action."""
        episodes, counts = self.candidate.layout.family.episodes, self.counts
        unit = float(np.abs(episodes.reward).max()) or 1.0  # so that no square overflows
        squares, paid = ((episodes.reward / unit) ** 2).sum(), counts.reward / unit
        left = squares - (paid**2 / np.maximum(counts.visits, 1e-9)).sum()
        return float(left / max(squares - paid.sum() ** 2 / self.steps, 1e-9 * self.steps))

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        """From a little below the least reward to the greatest. An ended episode pays 0."""
        episodes = self.candidate.layout.family.episodes
        rewards = episodes.reward
        if not np.any(episodes.kinds.after == ENDED):  # each start holds a 0
            rewards = np.delete(rewards, episodes.bounds[:-1])
        margin = SETTINGS.untried_margin * np.ptp(rewards) or 1.0
        return float(rewards.min() - margin), float(rewards.max())

    def final(self, model: Model) -> Bools:
        """Mark the state of its `model` in which ended episodes rest, if there is one."""
        return np.arange(len(model.states)) >= self.states

    def model(self, discount: float) -> Model:
        """Return the model, in the source's labels and units.

        Where an action was never tried, it changes nothing and pays less than any reward that was
        seen, so that it is worse than every action that was tried. Ended episodes rest in a last
        state, which pays nothing.
        """
        source, counts, probabilities = self.source, self.counts, self.candidate.probabilities
        ends = any(table[:, [-1]].nnz for table in counts.transition)
        size = self.states + ends
        tried = np.pad(self.tried, ((0, ends), (0, 0)))
        start, *moves = (table[:, :size] for table in self._tables(TRANSITION, probabilities))
        staying = sparse.eye_array(size)
        transition = [
            normalised_rows(table[:size], known, staying)
            for table, known in zip(moves, tried.T, strict=True)
        ]
        start_observation, *observation = (table[:size] for table in self._observations())

        means = counts.reward / np.maximum(counts.visits, 1e-9)
        means = np.where(self.tried, means, self.reward_range[0])
        first = start[[-1]].toarray()[0]
        return Model(
            transition,
            observation,
            sign_of(source.sense) * np.pad(means, ((0, ends), (0, 0))) + 0.0,
            discount,
            first / first.sum(),
            states=[f"s{state}" for state in range(self.states)] + [END_STATE] * ends,
            actions=source.actions,
            observations=self.observations,
            sense=source.sense,
            start_observation=start_observation if source.observed_start else None,
            name=f"the model fitted to {source.name}",
            fitted=True,
        )

    def _observations(self) -> list[Sparse]:
        """Return O for the start and for each action, with a row for every state and the end."""
        parameters, size = self.candidate.parameters, self.states + 1
        seen: Sparse = sum(self.counts.observation, self.counts.start_observation)
        # Nothing matters after the end, so it shows what is least likely to be taken for it.
        rarest = np.full(size, seen.sum(axis=0).argmin())
        ending = sparse.csr_array((np.ones(size), (np.arange(size), rarest)), (size, seen.shape[1]))
        # Where an action never led to a state, the state shows what it shows after the others.
        usual = sparse.vstack([seen, ending[[0]]], "csr")
        usual = normalised_rows(usual, usual.sum(axis=1) > 0, ending)
        shared = parameters.pooled(self.candidate.counts)[parameters.of_cell]
        return [
            normalised_rows(table, count.sum(axis=1) >= SETTINGS.least_visits, usual)
            for table, count in zip(
                self._tables(OBSERVATION, self.candidate.probabilities, tied=True),
                self._tables(OBSERVATION, shared, tied=True),
                strict=True,
            )
        ]

    @cached_property
    def number(self) -> Ints:
        """Each state's number here. The outside comes last."""
        visits = self.candidate.layout.visits(self.candidate.counts)
        visits[OUTSIDE] = -1
        return np.argsort(np.argsort(-visits, kind="stable"))

    def _tables(self, table: int, values: Floats, tied: bool = False) -> list[Sparse]:
        """Return a table's cells as a matrix for the start, and one for each action.

        With `tied`, an action also gets the cells that only others of its group have.
        """
        parameters, size = self.candidate.parameters, self.states + 1
        cells: Cells = parameters.layout.cells
        row, column, width = self.number[cells.state], 0 * cells.state, 1
        if table == TRANSITION:
            row, column, width = self.number[cells.source], row, size
        elif table == OBSERVATION:
            column, width = cells.symbol - FIRST_SYMBOL, len(self.observations)
        own = np.flatnonzero((cells.table == table) & (column >= 0))
        group = np.arange(FIRST_ACTION + len(self.source.actions))
        if tied:
            group[: len(parameters.ties.group)] = parameters.ties.group
            own = own[np.unique(parameters.of_cell[own], return_index=True)[1]]
        places = group[cells.action[own]] * size + row[own], column[own]
        stacked = sparse.csr_array((values[own], places), (len(group) * size, width))
        return [stacked[each * size : (each + 1) * size] for each in group[BEGINS:]]


def normalised_rows(weights: Sparse, known: Bools, otherwise: Sparse) -> Sparse:
    """Return the known rows of `weights`, normalised, and the other rows from `otherwise`."""
    scale = known / np.where(known, weights.sum(axis=1), 1)
    return sparse.csr_array(
        sparse.diags_array(scale) @ weights + sparse.diags_array(1.0 - known) @ otherwise
    )
