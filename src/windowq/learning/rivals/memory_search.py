"""Choosing a memory by how well it predicts, as in Hutter's feature reinforcement learning (ΦMDP).

A memory splits each pair of an observation and an action into contexts. With a Dirichlet prior on
each context's outcomes, its merit is the gain in evidence,

    Σ log P(a context's outcomes) - Σ log P(a pair's outcomes),

which is negative for a split that only fits noise. An outcome is the reward's level with whether
the episode ends, or else the next observation. Ours searches only two families, for what a suffix
tree is slow to grow: windows with or without their actions, and latches.
"""

from collections.abc import Iterable

import numpy as np

from windowq.core.arrays import Bools, Ints
from windowq.core.budget import Budget
from windowq.core.memories import Window
from windowq.core.steps import Block
from windowq.learning.hidden_model.dirichlet import row_evidence
from windowq.learning.hidden_model.episodes import BEGINS, ENDED, FIRST_SYMBOL, Episodes
from windowq.learning.rivals.tuning import TUNING
from windowq.memory.latch import Cue


class _Outcomes:
    """The steps whose outcome is not known from the observation and the action."""

    def __init__(self, episodes: Episodes, by_kind: Ints, most: int) -> None:
        kinds = episodes.kinds
        pair = _numbered(kinds.before, kinds.action)
        outcome = _numbered(pair, by_kind)
        owner = pair[np.unique(outcome, return_index=True)[1]]
        uncertain = (np.bincount(owner)[pair] > 1) & (kinds.before != ENDED)
        self.entry = np.flatnonzero(uncertain[episodes.kind])[:most]
        self.opening = episodes.bounds[np.searchsorted(episodes.bounds, self.entry, "right") - 1]
        used, self._outcome = np.unique(outcome[episodes.kind[self.entry]], return_inverse=True)
        self._pair = _numbered(owner[used])
        self._base = 1 / np.bincount(self._pair)[self._pair]
        self._unsplit = 0.0
        self._unsplit = self.gain(0 * self.entry)

    def gain(self, held: Ints) -> float:
        """Return the merit of a memory that holds these numbers at the steps."""
        values = int(held.max(initial=0)) + 1
        cell: Ints = self._outcome * values + held
        if values <= 2 * TUNING.most_cues + 1:  # counting is quicker than sorting
            counts = np.bincount(cell)
            cell = np.flatnonzero(counts)
            counts = counts[cell]
        else:
            cell, counts = np.unique(cell, return_counts=True)
        outcome, value = np.divmod(cell, values)
        row = _numbered(self._pair[outcome], value)
        evidence = row_evidence(row, counts.astype(float), self._base[outcome], 1.0)
        return float(evidence.sum()) - self._unsplit


class MemorySearch:
    """A letter is 2 symbol + 1 where the symbol begins an episode, and otherwise 2 symbol."""

    def __init__(self, blocks: Iterable[Block], budget: Budget, seed: int) -> None:
        self._episodes = episodes = Episodes.of(blocks, np.random.default_rng(seed))
        self._budget, kinds = budget, episodes.kinds
        self._letter = (2 * kinds.after + (kinds.action == BEGINS))[episodes.kind]
        counts = np.bincount(self._letter)
        counts[: 2 * FIRST_SYMBOL] = 0
        commonest = np.argsort(-counts, kind="stable")[: TUNING.most_cues_tried]
        self._tried = commonest[counts[commonest] > 1]
        self._most = min(TUNING.most_predicted, TUNING.most_pairs // max(len(self._tried), 1))
        self._rewards = _Outcomes(episodes, 2 * kinds.level + (kinds.after == ENDED), self._most)

    def window(self, may_keep_actions: bool) -> Window | None:
        """Return the window that predicts rewards best, if any is better than window 0."""
        rewards, episodes, kinds = self._rewards, self._episodes, self._episodes.kinds
        best, most = None, TUNING.least_gain
        for keeps_actions in (False, True)[: 1 + may_keep_actions]:
            earlier = 1 + _numbered(kinds.before, kinds.action * keeps_actions)
            held: Ints = 0 * rewards.entry
            for length in range(1, TUNING.longest_window + 1):
                entry = rewards.entry - length
                step = earlier[episodes.kind[entry.clip(0)]] * (entry > rewards.opening)
                held = _numbered(held, step)
                if self._budget.over or len(held) < TUNING.visits_per_window * held.max(initial=1):
                    break
                if (gain := rewards.gain(held)) > most:
                    best, most = Window(length, keeps_actions), gain
        return best

    def cues(self) -> dict[Cue, int]:
        """Return the cues that predict rewards, and then those that predict observations.

        A cue is often used up when it pays. No one symbol that clears it then gains anything
        alone, so a second search begins with all of those that come before an uncertain reward.
        """
        episodes, rewards = self._episodes, self._rewards
        paying = np.unique(self._letter[rewards.entry - 1]).tolist()
        starts: list[dict[int, int]] = [{}]
        if 0 < len(paying) < len(self._tried) / 2:
            starts.append(dict.fromkeys(paying, 0))
        for outcomes in rewards, _Outcomes(episodes, episodes.kinds.after, self._most):
            grown = [self._grown(outcomes, cues) for cues in starts]
            cues = max(grown, key=lambda each: outcomes.gain(self._held(outcomes, each)[0]))
            starts = [cues] if any(cues.values()) else starts
        found = cues.items() if any(cues.values()) else ()
        return {(letter // 2 - FIRST_SYMBOL, bool(letter % 2)): value for letter, value in found}

    def _grown(self, outcomes: _Outcomes, cues: dict[int, int]) -> dict[int, int]:
        """Add the cue that gains most, with a new value or an old one, for as long as one gains.

        None may overwrite what predicts rewards.
        """
        if len(outcomes.entry) == 0:
            return cues
        tried = [each for each in self._tried.tolist() if each not in cues]
        seen_at = {each: _last(self._letter == each, outcomes) for each in tried}
        least = self._rewards.gain(self._held(self._rewards, cues)[0]) - TUNING.least_gain
        while seen_at and len(tried) - len(seen_at) < TUNING.most_cues and not self._budget.over:
            held, set_at = self._held(outcomes, cues)
            new = max(cues.values(), default=0) + 1
            taken = {letter: place > set_at for letter, place in seen_at.items()}
            letter = max(taken, key=lambda each: outcomes.gain(np.where(taken[each], new, held)))
            gains = [outcomes.gain(np.where(taken[letter], v, held)) for v in range(new + 1)]
            more = cues | {letter: int(np.argmax(gains))}
            spoils = self._rewards.gain(self._held(self._rewards, more)[0]) < least
            if spoils or max(gains) < outcomes.gain(held) + TUNING.least_gain:
                break
            cues = more
            del seen_at[letter]
        return cues

    def _held(self, outcomes: _Outcomes, cues: dict[int, int]) -> tuple[Ints, Ints]:
        """Return what a latch holds at each step, and the entry that set it."""
        value = np.full(self._letter.max() + 1, -1)
        value[list(cues)] = list(cues.values())
        place = _last((value >= 0)[self._letter], outcomes)
        held = np.where(place >= outcomes.opening, value[self._letter[place]], 0)
        return held, np.maximum(place, outcomes.opening - 1)


def _last(marked: Bools, outcomes: _Outcomes) -> Ints:
    """Return the last marked entry before each step's observation, or -1."""
    places = np.r_[-1, np.flatnonzero(marked)]
    return places[np.searchsorted(places, outcomes.entry - 1) - 1]


def _numbered(first: Ints, second: Ints | None = None) -> Ints:
    """Number the distinct values, or pairs of values, from 0."""
    key = first if second is None else first * (int(second.max(initial=0)) + 1) + second
    return np.unique(key, return_inverse=True)[1]
