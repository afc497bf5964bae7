"""Fitting a hidden model: an input-output HMM, whose input is the action.

The search runs in stages, on more and more of the steps, so that most passes are short. Before
the last stage, the likelihood is measured on the steps that no stage has yet seen. Both families
of `layout` are searched, and the one that is behind gets little of the work.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from windowq.core.budget import Budget
from windowq.core.errors import LimitError
from windowq.core.steps import Block
from windowq.learning.hidden_model import moves
from windowq.learning.hidden_model.baum_welch import BaumWelch, Candidate
from windowq.learning.hidden_model.episodes import Episodes, levels
from windowq.learning.hidden_model.fitted import Fit
from windowq.learning.hidden_model.latches import telling_latches
from windowq.learning.hidden_model.layout import REWARD, Family
from windowq.learning.hidden_model.regimes import Switching, best_switching
from windowq.learning.hidden_model.search import Search
from windowq.learning.hidden_model.settings import SETTINGS
from windowq.sources.source import Source


def fit_blocks(
    blocks: Iterable[Block],
    source: Source,
    budget: Budget,
    *,
    states: int | None = None,
    start_from: Fit | None = None,
    thorough: bool = False,
    effort: float = 1.0,
    seed: int = 0,
    threads: int = 1,
) -> Fit:
    """Fit a hidden model to steps of a source, which any policy of the history may have taken.

    Args:
        blocks: The steps, a stream after another. Each stream's blocks are in order.
        source: What gives the labels. No steps are taken in it.
        budget: When it is over, the best model so far is returned after a few more passes.
        states: The number of hidden states, or None to choose it.
        start_from: An earlier fit of the same source, from which the search goes on in its
            family. Its steps are not kept, so pass them again. The likelihood is then no longer
            quite held out.
        thorough: Whether to search for as long as the budget allows, and not for `usual_work`.
        effort: A multiple of the `usual_work`. Above 1, more splits may fail as well.
        seed: For the order of the episodes and the splits.
        threads: The result does not depend on them.
    """
    rng = np.random.default_rng(seed)
    episodes = Episodes.of(blocks, rng)
    budget = budget.share(1.0)
    if not thorough:
        work = effort * usual_work(len(episodes.kind))
        budget.total_work = min(work, budget.total_work or math.inf)
    fitting = _Fitting(BaumWelch(episodes, budget, threads), rng, states)
    *early, main = [episodes.training] if start_from else _stages(episodes)
    fitting.begin([*early, main][0], start_from)
    for stage, pieces in enumerate(early):
        fitting.stage(pieces, 1 / (len(early) - stage + 1), patience=1)
        fitting.try_regimes()
    patience = SETTINGS.patience if early or start_from else SETTINGS.small_patience
    patience = SETTINGS.thorough_patience if thorough else math.ceil(max(effort, 1) * patience)
    settled = fitting.stage(main, SETTINGS.main_share, patience)
    fitting.try_regimes()
    held_out = fitting.held_out_likelihood()
    leader = fitting.leader
    others = [each.best for each in fitting.searches if each is not leader]
    fitting.searches = [leader]
    fitting.stage(episodes.pieces, 1.0, patience=1)
    best = Fit.of(source, fitting.finished(), fitting.passes)
    others += [each for each in (leader.best, fitting.switching) if each is not None]
    others = [each for each in others if each.layout.family is not best.candidate.layout.family]
    return replace(best, log_likelihood=held_out, settled=settled, others=tuple(others))


def usual_work(steps: int) -> float:
    """Return the work that a fit may take. It is counted, not timed, so a fit is repeatable."""
    return SETTINGS.work * max(steps / 1e5, 0.5) ** 0.5


def _stages(episodes: Episodes) -> list[int]:
    """Return how many pieces each stage has."""
    entries, stages = int(episodes.bounds[episodes.training]), [episodes.training]
    while (entries := entries // SETTINGS.stage_growth) >= SETTINGS.first_stage * 0.9:
        stages.append(int(np.searchsorted(episodes.bounds, entries)))
    return sorted(set(stages))


class _Fitting:
    """The searches of one fit, and how they share its budget."""

    def __init__(self, passes: BaumWelch, rng: np.random.Generator, states: int | None) -> None:
        self.passes, self.episodes, self.rng, self.states = passes, passes.episodes, rng, states
        self.searches: list[Search] = []
        self.switching: Candidate | None = None
        self._regimes_wanted, self._regimes_led = states is None, False

    @property
    def spent(self) -> float:
        """The share that is gone of what the search may spend."""
        budget = self.passes.budget
        return math.inf if budget.over else budget.fraction / SETTINGS.searching_share

    @property
    def leader(self) -> Search:
        return max(self.searches, key=lambda search: search.best.score)

    def begin(self, pieces: int, earlier: Fit | None) -> None:
        self.passes.pieces, most = range(pieces), self.states or math.inf
        self._regimes_wanted &= not earlier or isinstance(earlier.candidate.parameters, Switching)
        for cloned in [earlier.candidate.layout.family.cloned] if earlier else [False, True]:
            family = Family(self.episodes, cloned)
            widest = SETTINGS.widest_class * (len(family.classes) - 1)
            if len(family.classes) - 1 <= most and (self.states or 0) <= widest:
                start = _warm(family, earlier) if earlier else moves.smallest(family)
                self.searches.append(Search(self.passes, start, self.rng, most))
                self.searches[-1].turn = int(earlier is not None)
        if not self.searches:
            raise LimitError(
                f"a fit has at most {SETTINGS.widest_class} states, or from 1 to as many for each "
                f"observation, so not {self.states:,}"
            )

    def stage(self, pieces: int, share: float, patience: int) -> bool:
        """Search with a share of what is left. Return whether the leader ran out of ideas."""
        until = self.spent + share * (1 - self.spent)
        if pieces != len(self.passes.pieces):
            self._move_to(pieces)
        if not self.spent < until:
            return False
        latches = []
        if pieces <= self.episodes.training:
            latches = telling_latches(self.episodes, self.episodes.bounds[pieces])
        untried = {search: list(latches) for search in self.searches}
        trailing = SETTINGS.trailing_share * (until - self.spent)
        while self.spent < until:
            leader, before = self.leader, self.spent
            others = (each for each in self.searches if each is not leader)
            hopeful = (
                each for each in others if each.young or (trailing > 0 and not each.failures)
            )
            search = next(hopeful, leader)
            if search.failures >= min(1 + search.large, patience) and untried[search]:
                failures = search.failures
                search.try_split(untried[search].pop(0))
                search.failures = min(search.failures, failures)
            elif search.failures < patience or search is not leader:
                search.try_split()
            else:
                return True
            trailing -= 0.0 if search is leader else self.spent - before
        return self.leader.failures > 0

    def _move_to(self, pieces: int) -> None:
        """More steps may show more, so the leader and the more general family get a new chance."""
        gap = SETTINGS.hopeless * self.passes.episodes.steps(self.passes.pieces) * (self.spent < 1)
        least = self.leader.best.score - gap
        self.searches = [search for search in self.searches if search.best.score >= least]
        far_more = pieces >= 2 * len(self.passes.pieces)
        self.passes.pieces = range(pieces)
        for search in self.searches:
            search.refresh()
            search.turn *= not far_more
        for search in self.searches:
            if search is self.leader or not search.best.layout.family.cloned:
                search.failures = 0

    def try_regimes(self) -> None:
        """Regimes have few parameters, so they lead in the first stage if they ever do."""
        if self._regimes_wanted and not self.passes.budget.over:
            self.switching = best_switching(self.passes, self.leader.best, self.rng)
            self._regimes_led = self.switching.score > self.leader.best.score
        self._regimes_wanted = False

    def _or_switching(self, rival: Candidate) -> Candidate:
        """Fit the regimes to the present pieces, and return the better model."""
        if self.switching is None or not self._regimes_led:
            return rival
        start = self.switching.parameters, self.switching.counts
        self.switching = self.passes.improve(*start, SETTINGS.settle_iterations)
        return max(rival, self.switching, key=lambda each: each.score)

    def held_out_likelihood(self) -> float | None:
        pieces = range(self.episodes.training, self.episodes.pieces)
        if not pieces:
            return None
        best = self._or_switching(self.leader.grown(self.leader.best, self.states or 0))
        parameters, pooled = best.parameters, best.parameters.pooled(best.counts)
        predicted = parameters.by_cell(parameters.mean(pooled, parameters.evidence(pooled)[1]))
        training, self.passes.pieces = self.passes.pieces, pieces
        likelihood, _ = self.passes.expect(best.layout, predicted)
        self.passes.pieces = training
        return likelihood / self.episodes.steps(pieces)

    def finished(self) -> Candidate:
        best = self.leader.grown(self.leader.best, self.states or 0)
        iterations = SETTINGS.last_iterations
        found = self.passes.improve(best.parameters, best.counts, iterations // 2, iterations)
        best = max(best, found, key=lambda each: each.score)
        return best if self.states else self.leader.separated(self._or_switching(best))


def _warm(family: Family, earlier: Fit) -> moves.Start:
    """Carry a fit over to new steps, whose rewards may fall into other levels."""
    layout, counts = earlier.candidate.layout, earlier.candidate.counts
    cells, mean = layout.cells, earlier.paid / np.maximum(counts, 1e-300)
    # Rounding must not put an exact reward just below its own level.
    level = levels(family.episodes.edges, cells.action, mean + 1e-9 * np.abs(mean))
    moved = cells._replace(level=level.astype(np.int64) * (cells.table == REWARD))
    return moves.carry_over(family, layout.classes, moved, counts)
