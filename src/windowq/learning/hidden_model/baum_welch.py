"""Baum-Welch, and the Cheeseman-Stutz estimate of a model's marginal likelihood.

With weights θ, a forward-backward pass gives the log-likelihood L and the expected counts n. Then

    score = L - Σ n log θ + evidence(n)

is a lower bound on the marginal likelihood, for any θ. It charges for each probability that the
data need, so more states do not always score more. A geometric prior on their number breaks
ties.

Ours differs from the textbook's in two ways. Iterations have momentum, in the logarithms of the
counts, which is dropped whenever a step loses. The last few are those of variational
Bayes, which raise the score itself.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from windowq.core.arrays import Floats, Ints, grown
from windowq.core.budget import Budget
from windowq.kernels.threads import side_by_side
from windowq.learning.hidden_model.dirichlet import Parameters
from windowq.learning.hidden_model.episodes import Episodes
from windowq.learning.hidden_model.forward_backward import expected_counts, merge_losses
from windowq.learning.hidden_model.layout import Layout
from windowq.learning.hidden_model.settings import SETTINGS

_NO_SHEETS, _NOT_WANTED = np.zeros(0, np.int64), np.zeros(0)
# About nanoseconds, outside the kernel.
_WORK_PER_PASS, _WORK_PER_CELL, _WORK_PER_COUNT = 2e5, 100, 10


@dataclass(frozen=True, eq=False)
class Candidate:
    """A hidden model, as the expected counts from which its probabilities follow."""

    parameters: Parameters
    counts: Floats  # by cell
    score: float  # or the log-likelihood, within the ordinary iterations

    @property
    def layout(self) -> Layout:
        return self.parameters.layout

    @property
    def probabilities(self) -> Floats:
        """By cell."""
        return self.parameters.by_cell(self.parameters.mean(self.parameters.pooled(self.counts)))


class BaumWelch:
    """Passes over some of the pieces, on several threads, charged to a budget.

    The pieces are summed in chunks that do not depend on the threads, and so no result does.
    """

    def __init__(self, episodes: Episodes, budget: Budget, threads: int) -> None:
        self.episodes, self.budget, self.threads = episodes, budget, threads
        self.pieces = range(episodes.training)

    def improve(
        self,
        parameters: Parameters,
        counts: Floats,
        iterations: int,
        sharpening: int = SETTINGS.sharpening,
    ) -> Candidate:
        """Climb from the model that these counts give: by its likelihood, and then by its score."""

        def ordinary(pooled: Floats) -> Candidate:
            weights = parameters.by_cell(parameters.mean(pooled))
            likelihood, counts = self.expect(parameters.layout, weights)
            return Candidate(parameters, counts, likelihood)

        def variational(pooled: Floats) -> Candidate:
            weights = parameters.by_cell(parameters.variational(pooled, concentration))
            likelihood, counts = self.expect(parameters.layout, weights)
            evidence = parameters.evidence(parameters.pooled(counts))[0].sum()
            evidence -= SETTINGS.state_price * parameters.layout.states
            return Candidate(
                parameters, counts, likelihood - (counts * np.log(weights)).sum() + evidence
            )

        if iterations and not self.budget.over:
            counts = self._climb(ordinary, parameters.pooled(counts), iterations).counts
        pooled = parameters.pooled(counts)
        _, concentration = parameters.evidence(pooled)
        return self._climb(variational, pooled, sharpening)

    def _climb(self, step: Callable[[Floats], Candidate], pooled: Floats, most: int) -> Candidate:
        """Repeat a step, with momentum, until it converges or the budget is over."""
        best, streak, small = step(pooled), 0, 0
        for _ in range(most - 1):
            if small == 2 or self.budget.over:
                break
            before, pooled = pooled, best.parameters.pooled(best.counts)
            growth = ((pooled + 1e-9) / (before + 1e-9)).clip(1 / 3, 3)
            found = step(pooled * growth ** (streak / (streak + 2)))
            if found.score < best.score and streak:
                streak = 0
                continue
            small = small + 1 if found.score - best.score < SETTINGS.tolerance else 0
            best, streak = found, streak + 1
        return best

    def expect(
        self,
        layout: Layout,
        probabilities: Floats,
        *,
        sheet: Ints | None = None,
        paid: bool = False,
    ) -> tuple[float, Floats]:
        """Return the log-likelihood and the expected count of each cell.

        With `sheet`, which numbers each entry, there is a row of counts for each number. With
        `paid`, a second row has the sum of the rewards in each cell.
        """
        weights, chunks = laid_out(layout, probabilities), self._chunks(layout)
        rows = 1 + paid if sheet is None else int(sheet.max()) + 1
        shifts = _NO_SHEETS if sheet is None else sheet.astype(np.int64) * layout.size
        sums = _aligned_zeros(len(chunks) * rows * layout.size).reshape(len(chunks), -1)
        likelihoods = np.zeros(len(chunks))
        kind, reward = self.episodes.kind, self.episodes.reward

        def count(thread: int) -> None:
            for chunk in range(thread, len(chunks), self.threads):
                outputs = sums[chunk], sums[chunk, layout.size :] if paid else _NOT_WANTED
                likelihoods[chunk] = expected_counts(
                    kind, reward, shifts, chunks[chunk], layout.addresses, weights, *outputs
                )

        side_by_side(count, range(min(self.threads, len(chunks))))
        counts = sums.sum(axis=0).reshape(rows, -1).take(layout.place, axis=1)
        counts[:, : len(layout.transposed)] *= probabilities[: len(layout.transposed)]
        return float(likelihoods.sum()), counts if paid or sheet is not None else counts[0]

    def merge_losses(self, candidate: Candidate) -> Floats:
        """Estimate the log-likelihood that each of the layout's `pairs` would lose by merging."""
        layout, pairs = candidate.layout, candidate.layout.pairs
        weights, chunks = laid_out(layout, candidate.probabilities), self._chunks(layout, passes=4)
        visits = layout.visits(candidate.counts) + 1e-9
        share = visits[pairs.left] / (visits[pairs.left] + visits[pairs.right])
        first, losses = pairs.first[layout.family.source], np.zeros((len(chunks), len(share)))

        def estimate(thread: int) -> None:
            for chunk in range(thread, len(chunks), self.threads):
                losses[chunk] = merge_losses(
                    self.episodes.kind, chunks[chunk], layout.addresses, weights, first, share
                )

        side_by_side(estimate, range(min(self.threads, len(chunks))))
        return losses.sum(axis=0) + losses.sum(axis=0)[pairs.mirror]

    def _chunks(self, layout: Layout, passes: int = 1) -> list[Ints]:
        """Divide the pieces, and charge for the passes over them."""
        bounds = self.episodes.bounds[self.pieces.start : self.pieces.stop + 1]
        entries = int(bounds[-1] - bounds[0])
        overhead = _WORK_PER_PASS + _WORK_PER_CELL * len(layout.place)
        self.budget.add_work(passes * entries * layout.work_per_step + overhead)
        each = SETTINGS.chunk_work + _WORK_PER_COUNT * layout.size  # it has counts of its own
        most = min(int(passes * entries * layout.work_per_step / each), len(bounds) - 1)
        chunks = min(1 << max(most.bit_length() - 1, 0), SETTINGS.most_chunks)
        cuts = np.searchsorted(bounds, bounds[0] + entries * np.arange(chunks + 1) // chunks)
        return [bounds[first : last + 1] for first, last in pairwise(cuts)]


def _aligned_zeros(size: int) -> Floats:
    """A vector that straddles two cache lines takes twice as long."""
    return grown(np.zeros(0), size)


def laid_out(layout: Layout, probabilities: Floats) -> Floats:
    """Return the probabilities of the cells as the kernels take them."""
    weights = _aligned_zeros(layout.weights)
    weights[layout.place] = probabilities
    weights[layout.transposed] = probabilities[: len(layout.transposed)]
    return weights
