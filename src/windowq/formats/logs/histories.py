"""A log as the histories of its units, each up to its latest observation. Rewards play no part."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from windowq.core.arrays import Bools, Ints
from windowq.core.errors import WindowqError
from windowq.core.labels import Labels
from windowq.core.limits import MAX_ACTIONS, MAX_SYMBOLS
from windowq.core.steps import BEGIN, START
from windowq.encoding.codec import Codec
from windowq.formats.logs.labels import EMPTY, MISSING_MARKS
from windowq.formats.logs.reader import LogReader, Rows, Sensor
from windowq.formats.logs.readings import Readings
from windowq.formats.logs.roles import OBSERVED
from windowq.formats.logs.steps import StepMaker


@dataclass(frozen=True)
class Histories:
    """Entries as in a `Block`, one unit after another. Indices are into the log's own labels."""

    actions: Labels
    observations: Labels
    action: Ints
    symbol: Ints
    row: Ints  # of the log, for each entry's observation
    action_row: Ints  # and for its action
    last: Ints  # each unit's last entry
    names: list[Any]
    ended: Bools  # for good
    awaited: Bools  # its last row has an action, and nothing was seen after it

    @classmethod
    def read(cls, reader: LogReader, codec: Codec | None) -> "Histories":
        """Read every row. Continuous observations are cut into the cells of `codec`."""
        columns = reader.columns
        actions = reader.vocabulary("action", [columns["action"]], MAX_ACTIONS)
        sensor: Sensor
        if codec is not None and codec.quantiser is not None:
            sensor = Readings(reader, actions, codec)
        else:
            groups = [columns[role] for role in OBSERVED if role in columns]
            sensor = reader.vocabulary("observation", groups, MAX_SYMBOLS)
        unpaid = (
            page._replace(reward=np.full(len(page.row), np.nan))
            for page in reader.pages(actions, sensor)
        )
        parts = [_joined(this, *ends) for this, _, *ends in StepMaker(reader, 1).links(unpaid)]
        if not parts:
            raise WindowqError("it has no rows")
        row, action_row, action, symbol, first, ended, awaited = map(
            np.concatenate, zip(*parts, strict=True)
        )
        # The action of a row belongs to the entry after it.
        action, action_row = np.where(first, BEGIN, np.roll(action, 1)), np.roll(action_row, 1)
        marks = [index for index, label in enumerate(sensor.labels) if label in MISSING_MARKS]
        if marks and not np.isin(symbol[~first], marks).any():
            symbol[np.isin(symbol, marks)] = START
        last = np.flatnonzero(np.append(first[1:], True))
        names = _names(reader, row[last])
        # A unit that was renewed has several episodes, and only its latest matters today.
        (kept,) = np.nonzero(np.append(names[:-1] != names[1:], True))
        last = last[kept]
        entries = action, symbol, row, action_row
        units = last, names[kept].tolist(), ended[last], awaited[last]
        return cls(actions.labels, sensor.labels, *entries, *units)

    @property
    def first(self) -> Ints:
        """Each unit's first entry."""
        (openings,) = np.nonzero(self.action == BEGIN)
        return openings[openings.searchsorted(self.last, "right") - 1]


def _joined(this: Rows, first: Bools, last: Bools) -> list[Any]:
    """Return the rows' arrays, with one more row for each episode's last next observation."""
    acted = last & (this.action != EMPTY)
    (closed,) = np.nonzero(acted & (this.next_observation != EMPTY))
    parts = this.row, this.row, this.action, this.observation, first, this.terminated > 0, acted
    added = (*(part[closed] for part in parts[:3]), this.next_observation[closed], False)
    extra: tuple[Any, ...] = (*added, this.terminated[closed] > 0, False)
    return [np.insert(part, closed + 1, more) for part, more in zip(parts, extra, strict=True)]


def _names(reader: LogReader, rows: Ints) -> Any:
    """Name the episodes of these rows as the log does, or else by number."""
    columns = reader.roles.get("episode", [])
    if "file" in reader.roles and reader.options.get("episode") is None:
        columns = [*reader.roles["file"], *columns]  # each file may number its episodes afresh
    if not columns:
        return np.arange(len(rows))
    reader.table.connection.register("named", {"wanted": rows, "place": np.arange(len(rows))})
    name = f"concat_ws(' ', {', '.join(column.text for column in columns)})"
    return np.asarray(reader.table.arrays([name], "JOIN named ON row = wanted ORDER BY place")[0])
