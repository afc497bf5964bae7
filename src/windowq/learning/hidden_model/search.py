"""Choosing the states, by splitting and merging them.

A round gives many states a twin, lets Baum-Welch pull the twins apart, and merges states again for
as long as the score rises. It is kept if it ends above where it began. Passing through a model
that is too large gets around most of the local optima of the right size.
"""

from collections.abc import Iterator

import numpy as np

from windowq.core.arrays import Ints
from windowq.learning.hidden_model import moves
from windowq.learning.hidden_model.aliasing import aliased
from windowq.learning.hidden_model.baum_welch import BaumWelch, Candidate
from windowq.learning.hidden_model.dirichlet import Parameters, best_ties
from windowq.learning.hidden_model.episodes import FIRST_ACTION
from windowq.learning.hidden_model.latches import Latch
from windowq.learning.hidden_model.settings import SETTINGS


class Search:
    """The best model so far of one family, on the pieces that `passes` is set to."""

    def __init__(
        self, passes: BaumWelch, start: moves.Start, rng: np.random.Generator, most: float
    ) -> None:
        self.passes, self.rng, self.most_states = passes, rng, most
        self.best = self._pruned(self._improved(start, SETTINGS.settle_iterations))
        self.failures = 0  # rounds in a row that found nothing
        self.turn = 0  # 0 for a split of all states; a move keeps its turn while it succeeds
        self._tried = np.zeros(0, bool)  # the states whose neighbourhood has been split in vain

    @property
    def large(self) -> bool:
        """Whether splits of a neighbourhood take turns with those of all states."""
        return not self.best.layout.family.cloned and self.best.layout.states > SETTINGS.large

    @property
    def young(self) -> bool:
        """Whether it may trail only for want of rounds, as one state does behind many classes."""
        small = not self.best.layout.family.cloned and self.best.layout.states < SETTINGS.young
        return small and self.failures < SETTINGS.patience

    def refresh(self) -> None:
        """Fit the best model again, as is needed when the pieces have changed."""
        found = self._improved(_start(self.best), SETTINGS.merge_iterations)
        self.best = self._retied(self._unswapped(found), SETTINGS.merge_iterations)

    def try_split(self, latch: Latch | None = None) -> None:
        """Make one round, whose twins differ by a latch, by the way in, or else by chance."""
        best, iterations = self.best, SETTINGS.split_iterations
        if len(self._tried) != len(best.layout.classes) or self._tried[1:].all():
            self._tried = np.zeros(len(best.layout.classes), bool)
        if latch is None and self.large and self.turn:
            size = int(self.rng.integers(*SETTINGS.neighbourhoods))
            states = moves.neighbourhood(best, self._tried, size)
            self._tried[states], iterations = True, SETTINGS.local_iterations
            start = moves.split_by_entry(best, states, self.rng)
        elif latch is None:
            start = moves.split_at_random(best, self._states_to_split(), self.rng)
        else:
            parameters, counts = self._split_by(latch, best, np.arange(best.layout.states) + 1)
            start = moves.Start(parameters, counts + parameters.layout.base)
        self._try(start, iterations)
        if latch is None and self.large and self.best.layout.states <= best.layout.states:
            self.turn = (self.turn + 1) % (1 + SETTINGS.local_splits)

    def _try(self, start: moves.Start, iterations: int) -> None:
        """Fit and prune a model, and keep it if it is the best."""
        self.failures += 1
        if start.parameters.layout.sizes.max() > SETTINGS.widest_class:
            return
        found = self.passes.improve(*start, iterations)
        tied = moves.Start(best_ties(found.layout, found.counts), found.counts)
        found = self._pruned(self._improved(tied, 0), self.best)
        if found.layout.states > self.most_states:
            return
        if found.layout.states != self.best.layout.states or found.score > self.best.score:
            found = self._retied(self._unswapped(found), SETTINGS.settle_iterations)
        if found.score > self.best.score + SETTINGS.progress:
            self.failures = 0
        self.best = max(self.best, found, key=_score)

    def grown(self, candidate: Candidate, states: int) -> Candidate:
        """Split the commonest states until there are this many, whether or not that pays."""
        while (missing := states - candidate.layout.states) > 0:
            commonest = np.argsort(-candidate.layout.visits(candidate.counts)[1:], kind="stable")
            start = moves.split_at_random(candidate, commonest[:missing] + 1, self.rng)
            candidate = self._improved(start, SETTINGS.split_iterations)
        return candidate

    def separated(self, candidate: Candidate) -> Candidate:
        """Give a state of its own to each observation that is `aliased`."""
        done: set[int] = set()
        while len(done) < SETTINGS.most_separated:
            pairs = (pair for pair in aliased(candidate) if pair[1] not in done)
            if (pair := next(pairs, None)) is None:
                break
            state, symbol = pair
            done.add(symbol)
            latch = Latch.just_seen(self.passes.episodes, symbol)
            _, counts = start = self._split_by(latch, candidate, np.array([state]))
            tied = Parameters(start.parameters.layout, candidate.parameters.ties)
            candidate = self.passes.improve(tied, counts, 0)
        return candidate

    def _split_by(self, latch: Latch, candidate: Candidate, states: Ints) -> moves.Start:
        episodes = self.passes.episodes
        sheet = latch.sheets(episodes, episodes.bounds[self.passes.pieces.stop])
        _, sheets = self.passes.expect(candidate.layout, candidate.probabilities, sheet=sheet)
        return moves.split(candidate, states, sheets)

    def _states_to_split(self) -> Ints:
        layout = self.best.layout
        states = self.rng.permutation(layout.states) + 1
        if layout.family.cloned:
            states = states[layout.visits(self.best.counts)[states] >= SETTINGS.least_to_split]
        by_class = states[np.argsort(layout.classes[states], kind="stable")]
        classes = layout.classes[by_class]
        rank = np.arange(len(by_class)) - np.searchsorted(classes, classes)
        return by_class[rank < SETTINGS.most_splits]

    def _improved(self, start: moves.Start, iterations: int) -> Candidate:
        return self.passes.improve(*start, iterations)

    def _unswapped(self, candidate: Candidate) -> Candidate:
        """Apply `moves.swap_actions` for as long as the score rises."""
        layout, episodes = candidate.layout, self.passes.episodes
        if layout.sizes.max() < 2 or not 1 < len(episodes.edges) <= SETTINGS.most_swapped_actions:
            return candidate
        kind = episodes.kind[: episodes.bounds[self.passes.pieces.stop]]
        next_action = np.roll(episodes.kinds.action[kind], -1)
        while not self.passes.budget.over:
            _, sheets = self.passes.expect(layout, candidate.probabilities, sheet=next_action)
            start = moves.swap_actions(candidate, sheets)
            found = start and self._improved(start, SETTINGS.merge_iterations)
            if not found or found.score < candidate.score + SETTINGS.progress:
                break
            candidate = found
        return candidate

    def _retied(self, candidate: Candidate, iterations: int) -> Candidate:
        """Tie what the counts allow. Untied rows drift apart unseen, so try tying all O too."""
        layout, counts = candidate.layout, candidate.counts
        tries = [best_ties(layout, counts)]
        ties, taken = tries[0].ties, np.arange(len(tries[0].ties.group)) >= FIRST_ACTION
        if not layout.family.cloned and np.ptp(ties.group[taken]):
            shared = np.where(np.isin(ties.group, ties.group[taken]), FIRST_ACTION, ties.group)
            tries.append(Parameters(layout, ties._replace(group=shared)))
        for parameters in tries:
            found = self._improved(moves.Start(parameters, counts), iterations)
            candidate = max(candidate, found, key=_score)
        return candidate

    def _pruned(self, candidate: Candidate, rival: Candidate | None = None) -> Candidate:
        """Merge states while that pays, or until it has only led back to the rival."""
        while True:
            states = candidate.layout.states
            too_many = states > self.most_states
            in_vain = (
                rival is not None
                and states <= rival.layout.states
                and abs(candidate.score - rival.score) < SETTINGS.progress
            )
            if in_vain or (self.passes.budget.over and not too_many):
                return candidate
            smaller = self._merged(candidate)
            if smaller is None or (smaller.score <= candidate.score and not too_many):
                return candidate
            candidate = smaller

    def _merged(self, candidate: Candidate) -> Candidate | None:
        """Return the first smaller model that scores more, or else the one that comes nearest."""
        tries = []
        for start in self._smaller(candidate):
            tries.append(self._improved(start, SETTINGS.merge_iterations))
            if tries[-1].score > candidate.score or self.passes.budget.over:
                return tries[-1]
        if not tries:
            return None
        return self._improved(_start(max(tries, key=_score)), SETTINGS.settle_iterations)

    def _smaller(self, candidate: Candidate) -> Iterator[moves.Start]:
        """Yield models with fewer states: many merges at once, then fewer, then single ones."""
        layout, parameters = candidate.layout, candidate.parameters
        left, right = layout.pairs.left, layout.pairs.right
        (pairs,) = np.nonzero(left < right)
        if len(pairs) == 0:
            return
        prices = parameters.prices(parameters.pooled(candidate.counts))
        losses = self.passes.merge_losses(candidate)
        ratio = (losses / (np.minimum(prices[left], prices[right]) + SETTINGS.progress))[pairs]
        order = np.argsort(ratio, kind="stable")
        ranked, paying = pairs[order], pairs[order[ratio[order] < SETTINGS.merge_ratio]]
        batch = moves.disjoint(left, right, paying)
        while len(batch) > 1:
            yield moves.merge(candidate, left[batch], right[batch])
            batch = batch[: len(batch) // 2]
        for pair in ranked[: SETTINGS.merge_tries, np.newaxis]:
            yield moves.merge(candidate, left[pair], right[pair])
        visits = np.where(layout.sizes[layout.classes] > 1, layout.visits(candidate.counts), np.inf)
        yield moves.drop(candidate, int(visits.argmin()))


def _start(candidate: Candidate) -> moves.Start:
    return moves.Start(candidate.parameters, candidate.counts)


def _score(candidate: Candidate) -> float:
    return candidate.score
