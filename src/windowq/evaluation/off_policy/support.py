"""What a log can speak for: the actions that it took, and the stretches that it went through.

A careful rule keeps slow wear out of a log, so every model of the log may say that no inspection
is ever needed. Each step of such a policy is common in the log, but its long stretches of waiting
are not. Nothing but a count can tell.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from windowq.core.allowed import Allowed
from windowq.core.arrays import Bools, Floats, Ints
from windowq.core.labels import Labels
from windowq.core.steps import END, START
from windowq.evaluation.off_policy.logged import Logged
from windowq.evaluation.off_policy.tuning import TUNING
from windowq.evaluation.pair_chain import PairChain


class Stretch(NamedTuple):
    """Steps in a row that take only some actions, and the longest that the log often shows."""

    actions: Bools
    length: int
    name: str


@dataclass(frozen=True)
class Support:
    fewest: int  # the cases that support an unusual action
    first: Bools  # the actions that may open an episode in which nothing is seen at first
    allowed: Allowed | None
    stretches: list[Stretch]
    lifetime: Stretch | None  # of an episode, if nearly all of them end for good

    @classmethod
    def of(cls, logged: Logged, actions: Labels, usual: Bools, fewest: int) -> "Support":
        """Allow the actions that are `usual` in a situation, or were taken there `fewest` times."""
        taken = logged.taken
        common = taken >= TUNING.common * taken.sum(axis=1, keepdims=True)
        # The models know an action only from the sample, however often the whole log takes it.
        shown = usual | common | (logged.sampled >= fewest)
        allowed = Allowed(len(actions))
        for symbol in np.flatnonzero(~shown[-START:].all(axis=1)).tolist():
            allowed.narrow(symbol, shown[symbol - START])
        stretches = _stretches(logged, actions, taken.sum(axis=0))
        restricting = allowed if len(allowed.restricted) else None
        return cls(fewest, shown[0], restricting, stretches, _lifetime(logged))


def overrun(
    stretches: list[Stretch], chain: PairChain, choice: Ints, visits: Floats, discount: float
) -> Floats:
    """Return a policy's discounted steps beyond each stretch, given each pair's `choice`.

    A step counts in full from `TUNING.reach` times the length on, and before that in part.
    """
    if not stretches:
        return np.zeros(0)
    inside = np.array([each.actions[choice] & chain.live for each in stretches])
    length = np.array([each.length for each in stretches])
    longer, beyond = visits * inside, np.zeros(len(length))  # steps this far into a stretch
    for steps in range(1, TUNING.reach * length.max() + 1):
        mass = longer.sum(axis=1) * (steps <= TUNING.reach * length)
        if mass.max() < 1e-6:
            break
        beyond += mass * (steps > length)
        longer = discount * (longer @ chain.acting @ chain.seeing) * inside
    return beyond / ((TUNING.reach - 1) * length)


def _lifetime(logged: Logged) -> Stretch | None:
    ended = np.count_nonzero(logged.sample.symbol == END)
    length = int(logged.age.max()) + 1
    if ended < TUNING.sure_to_end * logged.first.sum() or length > TUNING.longest_stretch:
        return None
    return Stretch(np.ones(logged.taken.shape[1], bool), length, "in one episode")


def _stretches(logged: Logged, labels: Labels, frequency: Floats) -> list[Stretch]:
    """Of the stretches of one action and those without it, return those that the log cuts off."""
    commonest = np.argsort(-frequency, kind="stable")[: TUNING.most_actions].tolist()
    sets = {}
    for action in commonest:
        only = np.arange(len(labels)) == action
        if len(labels) > 2:
            sets[f"without {labels[action]}"] = ~only
        if len(labels) > 1:
            sets[f"of {labels[action]}"] = only
    stretches = []
    for name, actions in sets.items():
        inside = actions[logged.action]
        length = 1 + logged.counted(inside, ~inside)
        reaching = np.bincount(length[inside], minlength=length.max() + 1)[1:]
        ending = np.bincount(length[~inside], minlength=len(reaching) + 2)[2:]
        # The chance that a stretch is ended at each length, held down where cases are few.
        hazard = ending / (ending + np.append(reaching[1:], 0) + 2)
        waiting = actions[commonest[0]]  # which is where wear adds up unseen
        often = max(int((reaching >= (TUNING.many if waiting else TUNING.few)).sum()), 1)
        if hazard.max() >= TUNING.deadline and often <= TUNING.longest_stretch:
            stretches.append(Stretch(actions, often, name))
    return stretches
