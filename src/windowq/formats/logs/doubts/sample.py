"""The first rows of a log as arrays, on which other ways to read it can be tried.

A way to read a log is its set of links, each from a row to the row that is taken to follow it.
Along the right links, an observation depends on the observation and the action before it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from windowq.core.arrays import Bools, Floats, Ints
from windowq.formats.logs import casts
from windowq.formats.logs.clocks import find_clock
from windowq.formats.logs.database import Column
from windowq.formats.logs.doubts.evidence import coarse, codes, evidence
from windowq.formats.logs.options import LogOptions
from windowq.formats.logs.roles import FLAGS, Roles
from windowq.formats.logs.table import LogTable


@dataclass(frozen=True)
class Tuning:
    """The constants by which unused columns are judged."""

    rows: int = 50_000  # enough for weak dynamics to show, and quick beside any large log
    values: int = 600_000  # in all columns, so that a wide log takes no longer
    clear: float = 6.0  # nats of evidence, which chance gives less than once in 400 times
    faint: float = 2.0  # below this there is no sign of dependence
    surprising: float = 4.5  # nats, for restarts that the dynamics explain once in 100 times
    mostly: float = 0.75  # a clock may be out of step in the other share of its links
    flag_values: int = 5  # a column of states such as running, failed and retired
    pairs_of: int = 6  # the most columns whose pairs are tried as a unit's name


TUNING = Tuning()


class RowPairs(NamedTuple):
    """Row `before[i]` of the sample is followed by row `after[i]`."""

    before: Ints
    after: Ints

    def where(self, kept: Any) -> "RowPairs":
        return RowPairs(self.before[kept], self.after[kept])

    def reversed(self) -> "RowPairs":
        return RowPairs(self.after, self.before)

    def change(self, values: Any) -> Any:
        return values[self.after] - values[self.before]


class Sample:
    """Rows in the order that the options give, with labels as codes."""

    def __init__(
        self, head: LogTable, roles: Roles, options: LogOptions, keys: Sequence[str]
    ) -> None:
        self.head, self.roles, self.options = head, roles, options
        self.row, *ranks = head.arrays(
            ["row", *(f"rank() OVER (ORDER BY {k})" for k in keys)], "ORDER BY row"
        )
        self._order = np.lexsort(
            (-self.row if options.get("newest_first") else self.row, *ranks[::-1])
        )
        self.row, self.size = self.row[self._order], len(self.row)
        self.zeros = np.zeros(self.size, int)
        self.rank = codes(*ranks)[self._order] if keys else self.zeros  # the order that is known
        self.action = self.labels(roles["action"])
        self.reward = self.array(
            casts.number(roles.get("reward", roles.get("cost", []))[0], options)
        )
        self.seen, self.shown = self.labels(roles["observation"]), None
        if "next_observation" in roles:
            both = self.labels(roles["observation"], roles["next_observation"])
            self.seen, self.shown = np.split(both, 2)
        self.cause = codes(self.seen, self.action) if self.shown is None else self.shown
        self.situation, self.paid = codes(self.seen, self.action), coarse(self.reward)
        self.episode, self.ended = self.zeros, np.zeros(self.size, bool)
        if "episode" in roles:
            self.episode = codes(self.array(casts.episode(roles["episode"])))
        for role in {*FLAGS} & roles.keys():
            self.ended |= self.array(casts.flag(roles[role][0])) == 1
        if "file" in roles:
            self.episode = codes(self.episode, self.labels(roles["file"]))
        if "step" in roles and (clock := find_clock(head, roles["step"][0], options)):
            links = self.links()
            self.ended[links.before[links.change(self.numbers(clock.settled(head))) <= 0]] = True

    def array(self, sql: str) -> Any:
        return np.asarray(self.head.arrays([sql])[0])[self._order]

    def numbers(self, sql: str) -> Floats:
        return self.array(f"coalesce(({sql})::DOUBLE, 'NaN')")

    def labels(self, *groups: Sequence[Column], match_case: bool = False) -> Ints:
        """Return codes for the rows of each group of columns in turn. Readings are made coarse."""
        parts = []
        for columns in zip(
            *([p for c in g for p in self.head.parts(c)] for g in groups), strict=False
        ):
            numbers = np.concatenate([self.array(casts.number(c, self.options)) for c in columns])
            finite = numbers[np.isfinite(numbers)]
            if 2 * len(finite) > len(numbers):
                parts.append(coarse(numbers) if (finite % 1).any() else codes(numbers))
                continue
            texts = (each.text if match_case else f"lower({each.text})" for each in columns)
            parts.append(np.concatenate([self.array(f"hash({text})") for text in texts]))
        return codes(*parts)

    def links(self, unit: Any = None, clock: Any = None, past_flags: bool = False) -> RowPairs:
        """Link each episode's rows, or those of each `unit` in it, sorted by a `clock` if given."""
        group = self.episode if unit is None else codes(self.episode, unit)
        order = np.lexsort((group,) if clock is None else (clock, self.rank, group))
        links = RowPairs(order[:-1], order[1:])
        return links.where((links.change(group) == 0) & (past_flags | ~self.ended[links.before]))

    def dependence(self, links: RowPairs, unit: Any = None) -> float:
        """Return the evidence that each observation, or reward, depends on the row before.

        Rows with one value of a sensor are alike too, so their likeness to a `unit` is set aside.
        """
        before, after = links
        alike = self.zeros if unit is None or not self.reflects(unit) else unit
        seen = evidence(self.seen[after], self.cause[before], alike[after])
        earned = codes(self.action, self.paid)[before]  # it may show what is hidden
        paid = evidence(self.paid[after], earned, codes(alike, self.situation)[after])
        return max(seen, paid, seen + paid)

    def reflects(self, values: Ints) -> bool:
        """Say whether a column's codes predict the observation or reward in the same row."""
        return max(evidence(self.seen, values), evidence(self.paid, values, self.situation)) > 0

    def effect(self, links: RowPairs) -> float:
        """Return the evidence that actions affect what is seen next along these links."""
        return evidence(self.seen[links.after], self.cause[links.before], self.seen[links.before])

    def chained(self, links: RowPairs) -> bool:
        """Say whether next observations prove that the links are right."""
        if self.shown is None or not self.seen.any():
            return False
        return bool((self.shown[links.before] == self.seen[links.after]).all())

    def restarts(self, links: RowPairs, cut: Bools) -> bool:
        """Say whether the system starts afresh at the links `cut`, against its usual dynamics."""
        seen, cause = self.seen[links.after], self.cause[links.before]
        if not cut.any() or self.dependence(links.where(cut)) > TUNING.faint:
            return False
        if (seen[cut] == self.seen[0]).all():  # every episode may begin like the first
            joint = codes(cause, seen)
            chances = np.bincount(joint)[joint] / np.bincount(cause)[cause]
            if -np.log(chances[cut]).sum() > TUNING.surprising:
                return True
        return evidence(seen, cut, cause) > TUNING.clear

    def case_matters(self, role: str) -> bool:
        """Say whether labels that differ only in case lead to different things."""
        exact, links = self.labels(self.roles[role], match_case=True), self.links()
        following = self.zeros - 1
        following[links.before] = self.seen[links.after]
        outcomes = self.paid, following
        return any(evidence(each, exact, self.situation) > TUNING.clear for each in outcomes)
