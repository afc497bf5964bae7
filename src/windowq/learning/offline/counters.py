"""What a rule of thumb remembers: an age, a tally of alarms, or the place in a calendar."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from windowq.core.arrays import Bools, Ints
from windowq.evaluation.off_policy.logged import Logged
from windowq.learning.offline.tuning import TUNING


@dataclass(frozen=True, eq=False)
class Counter:
    """A number that starts at 0, and that each [situation, action] raises, resets or leaves."""

    name: str
    counts: Bools
    resets: Bools
    period: int = 0  # at which it returns to 0, if it does

    def along(self, logged: Logged) -> Ints:
        """Return the value before each step."""
        letter = logged.situation * self.counts.shape[1] + logged.action
        value = logged.counted(self.counts.take(letter), self.resets.take(letter))
        value = value % self.period if self.period else np.minimum(value, TUNING.highest_count)
        return value.astype(np.uint8)

    def after(self, value: Ints, top: int) -> Ints:
        """Return [value, situation, action]: the next value, which stops at `top`."""
        raised = (value[:, np.newaxis, np.newaxis] + self.counts) * ~self.resets
        return raised % self.period if self.period else np.minimum(raised, top)

    def passes(self, value: Ints, level: int) -> Bools:
        """The test that a rule can make: to be at a place of the period, or to reach a level."""
        return np.asarray(value == level if self.period else value >= level)

    def test_text(self, level: int, passed: bool) -> str:
        signs = ("≠", "=") if self.period else ("<", "≥")
        return f"{self.name} {signs[passed]} {level}"

    def value_text(self, value: int, top: int) -> str:
        return f"{self.name} {'≥' if value == top and not self.period else '='} {value}"


def usual_counters(
    logged: Logged, action_text: Callable[[int], str], situation_text: Callable[[int], str]
) -> Iterator[Counter]:
    """Yield the counters that a rule might keep, the simplest first."""
    taken = logged.sampled
    situation, action = np.indices(taken.shape)
    always = np.ones(taken.shape, bool)
    actions, situations = (_commonest(taken.sum(axis=axis)) for axis in (0, 1))
    for each in actions:
        name, chosen = action_text(each), action == each
        yield Counter(f"{name} in a row", chosen, ~chosen)
    for each in situations:
        seen = situation == each
        yield Counter(f"earlier {situation_text(each)} in a row", seen, ~seen)
    for size in range(1, min(len(actions) - 1, TUNING.most_resetting + 1)):
        for some in combinations(actions, size):
            chosen = np.isin(action, some)
            yield Counter(f"steps since {' or '.join(map(action_text, some))}", ~chosen, chosen)
    yield Counter("steps since the start", always, ~always)
    for each in situations:
        name, seen = situation_text(each), situation == each
        yield Counter(f"steps since {name}", ~seen, seen)
        yield Counter(f"earlier {name}", seen, ~always)
        if each != situations[0]:
            other = ~seen & (situation != situations[0])
            skipping = f"earlier {name} in a row, apart from {situation_text(situations[0])}"
            yield Counter(skipping, seen, other)
        for done in actions[1:]:
            chosen = action == done
            yield Counter(f"earlier {name} since {action_text(done)}", seen & ~chosen, chosen)
        if len(actions) > 2:
            plain = action == actions[0]
            during = f"earlier {name} during {action_text(actions[0])} in a row"
            yield Counter(during, seen & plain, ~plain)
    for period in TUNING.periods:
        if period <= logged.age.max():
            yield Counter(f"step mod {period}", always, ~always, period)


def _commonest(frequency: Ints) -> list[int]:
    order = np.argsort(-frequency, kind="stable")[: np.count_nonzero(frequency)]
    return list(order[: TUNING.most_counted].tolist())


def combinations_of(tops: dict[Counter, int]) -> int:
    """Return how many sets of values some counters can have, if each stops at its top."""
    return math.prod(top + 1 for top in tops.values())
