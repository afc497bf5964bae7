"""The steps of a log that are kept in memory, and what all of it did after each observation."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from windowq.core.arrays import Bools, Floats, Ints
from windowq.core.steps import BEGIN, END, START, Block

_FEWEST_AT_AN_AGE = 30
_FEWEST_EPISODES = 200  # in a sample; if that is too many steps, each gives only its first ones


@dataclass(frozen=True, eq=False)
class Logged:
    """A situation is the last observation, numbered from START: its symbol less START."""

    sample: Block  # in one lane
    taken: Ints  # [situation, action], in the whole log

    @classmethod
    def of(
        cls,
        blocks: Callable[[], Iterable[Block]],
        shape: tuple[int, int],
        most_steps: int,
        rng: np.random.Generator,
    ) -> "Logged":
        """Read the blocks twice. `shape` has the numbers of observations and of actions."""
        taken, episodes, last = np.zeros((shape[0] - START, shape[1]), int), 0, START
        for block in blocks():
            acted = block.action != BEGIN
            places = np.append(last, block.symbol[:-1])[acted] - START, block.action[acted]
            taken += tally(*places, taken.shape)
            episodes, last = episodes + len(acted) - block.steps, block.symbol[-1]
        share = most_steps / taken.sum()
        chance = max(share, min(_FEWEST_EPISODES / episodes, 1))
        longest = np.inf if chance == share or share >= 1 else most_steps / (chance * episodes)
        action, symbol, reward = zip(*_thinned(blocks(), chance, longest, rng), strict=True)
        whole = np.concatenate(action), np.concatenate(symbol), np.concatenate(reward)
        return cls(Block.of(*whole), taken)

    @cached_property
    def entry(self) -> Ints:
        """The entry of each step of the sample. The entry before it holds what was known."""
        return np.flatnonzero(self.sample.action != BEGIN)

    @cached_property
    def situation(self) -> Ints:
        return self.sample.symbol[self.entry - 1] - START

    @cached_property
    def action(self) -> Ints:
        return self.sample.action[self.entry]

    @cached_property
    def reward(self) -> Floats:
        return self.sample.reward[self.entry]

    @cached_property
    def first(self) -> Bools:
        """Whether each step is the first of its episode."""
        return self.sample.action[self.entry - 1] == BEGIN

    @cached_property
    def age(self) -> Ints:
        """The steps before each one in its episode."""
        return self.counted(np.ones_like(self.first), np.zeros_like(self.first))

    @cached_property
    def sampled(self) -> Ints:
        """[situation, action], in the sample."""
        return tally(self.situation, self.action, self.taken.shape)

    def value(self, discount: float) -> float:
        """Return the discounted total of the logged behaviour, from the rewards at each age.

        The oldest steps are pooled, and go on for ever as they do there.
        """
        often = max(int((np.bincount(self.age) >= _FEWEST_AT_AN_AGE).sum()), 1)
        age = np.minimum(self.age, min(often, self.age.max() // 2))
        count, ended = np.bincount(age), self.sample.symbol[self.entry] == END
        paid, onward = np.bincount(age, self.reward) / count, np.bincount(age, ~ended) / count
        weight = np.cumprod(np.append(1, discount * onward[:-1]))
        weight[-1] /= 1 - discount * onward[-1]
        return float(weight @ paid)

    def counted(self, counts: Bools, resets: Bools) -> Ints:
        """Return how many of each step's earlier ones count, since a reset or the start."""
        total = np.cumsum(counts, dtype=np.int32) - counts
        fresh = self.first | np.roll(resets, 1)
        return total - np.maximum.accumulate(total * fresh)


def tally(row: Ints, column: Ints, shape: tuple[int, ...]) -> Ints:
    """Count the pairs of a row and a column."""
    return np.bincount(row * np.int64(shape[1]) + column, minlength=math.prod(shape)).reshape(shape)


def _thinned(
    blocks: Iterable[Block], chance: float, longest: float, rng: np.random.Generator
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Keep each episode with some chance, up to its `longest` steps."""
    left = 0.0  # the entries to keep of the episode that is under way
    for block in blocks:
        opens = np.flatnonzero(block.action == BEGIN)
        firsts, size = np.append(0, opens), len(block.action)
        wanted = np.append(left, np.where(rng.random(len(opens)) < chance, longest + 1, 0))
        lengths = np.diff(firsts, append=size)
        kept = np.minimum(lengths, wanted).astype(int)
        left = wanted[-1] - kept[-1]
        entries = np.repeat(firsts + kept - kept.cumsum(), kept) + np.arange(kept.sum())
        yield block.action[entries], block.symbol[entries], block.reward[entries]
