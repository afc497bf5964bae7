"""The unused columns whose values could be times, or the names of units."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from windowq.core.arrays import Floats, Ints
from windowq.formats.logs import casts
from windowq.formats.logs.clocks import Clock, find_clock
from windowq.formats.logs.database import Column, name_key
from windowq.formats.logs.doubts.evidence import determines
from windowq.formats.logs.doubts.sample import TUNING, RowPairs, Sample
from windowq.formats.logs.roles import NO_COLUMN, typed

CALENDAR = ("year", "month", "day", "hour", "minute", "second")

_CLOCK_NAME = re.compile(r"(time|date)?(step|stamp|time)|t|date")
_UNIT_NAME = re.compile(
    "(unit|machine|asset|device|vehicle|patient|customer|user|subject|person|run|trial|session|"
    "trajectory|traj|rollout|game|ep|episode|env|seed)(id|idx|no|number|name)?"
)


class Times(NamedTuple):
    """A clock's values in the sample."""

    clock: Clock
    values: Floats

    @property
    def column(self) -> Column:
        return self.clock.column

    @property
    def named(self) -> bool:
        return bool(_CLOCK_NAME.fullmatch(name_key(self.column.name)))

    @property
    def calendar(self) -> bool:
        """Whether it is one part of a date that is spread over several columns."""
        return name_key(self.column.name) in CALENDAR

    @property
    def certain(self) -> bool:
        """Whether it surely tells a time, though perhaps not that of its row."""
        return self.clock.kind == "date" or self.named

    def moves(self, links: RowPairs) -> tuple[int, int]:
        """Count the links at which it falls, and those at which it rises."""
        change = links.change(self.values)
        return int((change < 0).sum()), int((change > 0).sum())

    def steady(self, links: RowPairs) -> bool:
        """Say whether it moves, and in one direction only."""
        falls, rises = self.moves(links)
        return (falls > 0) != (rises > 0)


class Unit(NamedTuple):
    """Columns that might name a unit, and their codes."""

    columns: tuple[Column, ...]
    codes: Ints

    @property
    def named(self) -> bool:
        return bool(_UNIT_NAME.fullmatch(name_key(self.columns[0].name)))

    def option(self, sample: Sample) -> str:
        return typed("episode", *self.columns, *sample.roles.get("episode", []))


def is_derived(sample: Sample, column: Column, values: Ints) -> bool:
    """Say whether a column only sums the rewards, or copies a label from a neighbouring row."""
    links = sample.links()
    if len(links.after) < 2 or not values.any():
        return False
    for here, there in (links, links.reversed()):
        for label in (sample.seen, sample.action):
            copies = determines(values[here], label[there]) and determines(
                label[there], values[here]
            )
            if copies and label.any() and values.max() > 1:
                return True
    moved = np.abs(links.change(sample.numbers(casts.finite(column, sample.options))))
    for paid in (np.abs(sample.reward[rows]) for rows in links):
        matches = np.isclose(moved, paid, 0.01, 0.011)[moved + paid > 0]
        if matches.sum() > TUNING.mostly * len(matches) and np.nanmax(moved) > np.nanmin(moved):
            return not _CLOCK_NAME.fullmatch(name_key(column.name))
    return False


def possible_clocks(sample: Sample, columns: Mapping[Column, Ints]) -> list[Times]:
    """Return the likeliest first. A date is read in the way that leaves it most nearly in order."""
    links, found = sample.links(), []
    for column, values in columns.items():
        if values.any() and (clock := find_clock(sample.head, column, sample.options)):
            readings = (Times(clock, sample.numbers(sql)) for sql in clock.readings.values())
            times = min(readings, key=lambda each: (min(each.moves(links)), each.moves(links)))
            found += [times] if times.certain or values.max() > 1 or times.calendar else []
    return sorted(found, key=lambda t: (t.clock.kind != "date", not t.named, not t.steady(links)))


def possible_units(
    sample: Sample, columns: Mapping[Column, Ints], clocks: list[Times]
) -> list[Unit]:
    """Return the columns whose values recur, and are no times, readings or copies of the row."""
    if sample.options.get("episode") == NO_COLUMN:
        return []
    measures = {
        each.column
        for each in clocks
        if each.certain or each.clock.kind != "number" or (each.values % 1 > 0).any()
    }
    units = (
        Unit((column,), values) for column, values in columns.items() if column not in measures
    )
    recurring = (unit for unit in units if 0 < unit.codes.max() < TUNING.mostly * sample.size)
    found = (
        unit
        for unit in recurring
        if unit.named or not determines(sample.situation, unit.codes)
        if sample.array(f"{unit.columns[0].text} IS NOT NULL").mean() > TUNING.mostly
    )
    return sorted(found, key=lambda unit: (not unit.named, unit.codes.max()))
