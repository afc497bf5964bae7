"""Reading a log's rows in order, as arrays in which every value has been checked."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np

from windowq.core.arrays import Bools, Floats, Ints
from windowq.core.errors import WindowqError
from windowq.core.labels import Labels
from windowq.formats.logs import casts
from windowq.formats.logs.clocks import Clock, find_clock
from windowq.formats.logs.database import Column, name_key
from windowq.formats.logs.doubts.sample import TUNING, Sample
from windowq.formats.logs.doubts.unused import consider
from windowq.formats.logs.labels import EMPTY, PARTLY_EMPTY, Vocabulary
from windowq.formats.logs.options import LogOptions
from windowq.formats.logs.roles import FLAGS, OBSERVED, USUAL_NAMES, find_roles, unused
from windowq.formats.logs.table import LogTable


class Rows(NamedTuple):
    """A page of rows. A role that the log does not fill has its value from ABSENT."""

    row: Ints
    first: Bools  # of its episode
    observation: Ints
    action: Ints
    reward: Floats  # NaN where the value is empty
    terminated: Ints
    truncated: Ints
    next_observation: Ints
    clock: Floats


class Sensor(Protocol):
    """Turns the values of observations into symbols: indices of `labels`."""

    labels: Labels

    def expressions(self, columns: Sequence[Column]) -> list[str]:
        """Return the SQL for the arrays that `symbols` takes."""

    def symbols(self, seen: list[Any], following: list[Any], first: Bools) -> list[Ints]:
        """Return the symbols of a page's observations, and of its next ones if it has any."""


ABSENT: dict[str, Any] = {
    "episode": np.int64(0),
    "terminated": np.int8(0),
    "truncated": np.int8(0),
    "next_observation": np.int32(EMPTY),
    "clock": np.float32(0),
}

_LATER_SAMPLES = 2  # each costs a scan of the log up to its place
_NOT_A_TIME = "is not a number, a date or a time, or is not written like the others"


class LogReader:
    """Settles the role of every column and the order of the rows, and then reads them.

    Beside the roles that options name, a `clock` confirms the order, and a `begins` flag or a new
    `file` opens an episode.
    """

    def __init__(
        self, table: LogTable, options: LogOptions, one_dataset: bool, needs_rewards: bool = True
    ) -> None:
        self.table, self.options = table, options
        self.roles = roles = find_roles(table.columns, options, needs_rewards)
        size = min(TUNING.rows, TUNING.values // len(table.columns))
        self._head = table.head(size)
        if not self._head.exists("true"):
            raise WindowqError("it has no rows")
        if self._unnest_episodes():
            table, roles, self._head = self.table, self.roles, self.table.head(size)
        separate = "order_by" not in roles and ("episode" in roles or not one_dataset)
        if table.file and separate and table.file in unused(table.columns, roles):
            roles["file"] = [table.file]

        self._keys = [self._sort_key(column) for column in roles.get("order_by", ())]
        self._clocks = {role: self._clock(roles[role][0]) for role in {"step"} & roles.keys()}
        self._consider_and_keep(size)
        roles.pop("ignore", None)
        self.columns = {
            "reward" if role == "cost" else role: [p for each in columns for p in table.parts(each)]
            for role, columns in roles.items()
        }
        if len({len(self.columns[role]) for role in OBSERVED if role in self.columns}) > 1:
            raise WindowqError("the observation and the next one need the same number of columns")
        if len(self.columns["reward"]) > 1:
            raise WindowqError("each of its rewards is a list; give a column of single numbers")
        casts.check_thousands(table, self.columns["reward"][0], options)
        self._put_in_order()

    def vocabulary(self, role: str, groups: Sequence[Sequence[Column]], most: int) -> Vocabulary:
        """Return the labels in some groups of columns, such as observations and next ones."""

        def match_case() -> bool:
            return self.options.get("match_case") or self._sample().case_matters(role)

        comma = casts.decimal_comma(self.options)
        return Vocabulary(self.table, groups, role, most, comma, match_case)

    def pages(self, actions: Vocabulary, observations: Sensor) -> Iterator[Rows]:
        """Yield all the rows, with each episode's together."""
        sql: dict[str, Callable[[list[Column]], list[str]]] = {
            **dict.fromkeys(OBSERVED, observations.expressions),
            **dict.fromkeys((*FLAGS, "begins"), lambda found: [casts.flag(found[0])]),
            **dict.fromkeys(("episode", "file"), lambda found: [casts.episode(found)]),
            "action": actions.expressions,
            "reward": lambda found: [casts.number(found[0], self.options)],
        }
        wanted = {role: sql[role](self.columns[role]) for role in sql if role in self.columns}
        for role, clock in self._clocks.items():
            reading = next(iter(clock.narrowed(self.table).readings.values()))
            wanted[role] = [f"coalesce({reading}, 'NaN')"]
        if self._done_includes_truncation():
            wanted["terminated"] = [f"{wanted['terminated'][0]} - {wanted['truncated'][0]}"]
        before: dict[str, Any] = {}
        for row, *arrays in self.table.read(["row", *chain(*wanted.values())]):
            fetched = {role: [arrays.pop(0) for _ in each] for role, each in wanted.items()}
            seen, following = fetched.pop("observation"), fetched.pop("next_observation", [])
            page = {role: np.full(len(row), ABSENT[role]) for role in ABSENT.keys() - fetched}
            page |= {role: array for role, (array,) in fetched.items()} | {"row": row}
            page["action"] = actions.indices(page["action"])
            first = np.append(
                True,
                self._opens(
                    {k: v[:-1] for k, v in page.items()}, {k: v[1:] for k, v in page.items()}
                ),
            )
            if before:
                first[0] = self._opens(before, {k: v[:1] for k, v in page.items()})[0]
            before = {role: array[-1:] for role, array in page.items()}
            self.refuse(page["episode"] == casts.NO_EPISODE, row, "episode", "names no episode")
            page |= zip(OBSERVED, observations.symbols(seen, following, first), strict=False)
            yield self._checked(
                Rows(first=first, **{k: page[k] for k in page.keys() & Rows._fields})
            )

    def refuse(self, wrong: Bools, rows: Ints, role: str, problem: str) -> None:
        """Raise the error for the first of `rows` that is `wrong`, if one is."""
        if wrong.any():
            row, column = int(rows[wrong.argmax()]), self.columns[role][0]
            advice = casts.number_advice(self.table, row, column) if role == "reward" else ""
            raise self.table.fault(row, column, problem + advice)

    def is_number(self, column: Column) -> str:
        """Return SQL for whether a value is a finite number."""
        return f"isfinite({casts.number(column, self.options)})"

    def holds_numbers(self, column: Column) -> bool:
        """Most values decide, so that a stray word among numbers is refused and is not a label."""
        ((numbers, filled),) = self.table.select(
            f"count_if({self.is_number(column)}), count({column.sql})"
        )
        return column.type != "BOOLEAN" and 2 * (numbers or 0) > filled

    def _sample(self) -> Sample:
        return Sample(self._head, self.roles, self.options, self._keys)

    def _consider_and_keep(self, size: int) -> None:
        """Judge the unused columns, and have the table keep those that are needed."""
        table, roles = self.table, self.roles
        spare, longer = unused(table.columns, roles), self._head.exists(f"row = {size}")
        if spare and self._keys and longer and "episode" not in roles:
            self._head = table.head(size, self._keys)  # rows that are neighbours in time
        flags, clock = consider(self._sample(), spare) if spare or self._keys else ({}, None)
        roles |= flags
        spare = unused(spare, roles)
        if clock and (longer or table.file):
            roles["clock"], self._clocks["clock"] = [clock.column], clock

        # A column that is constant at first, such as one unit's name, is judged where it changes.
        beyond = spare if longer and not self._keys else []
        constant = [c for c in beyond if self._head.select(f"count(DISTINCT [{c.sql}]) = 1")[0][0]]
        table.keep([c for role in roles.keys() - {"ignore"} for c in roles[role]], constant)
        for row in sorted({*filter(None, map(table.first_change, constant))})[:_LATER_SAMPLES]:
            self._head = table.head(size, skip=row - size // 2)
            consider(self._sample(), spare)

    def _unnest_episodes(self) -> bool:
        """Where actions and rewards are lists, each row holds an episode."""
        roles, action = self.roles, self.roles["action"][0]
        (reward,) = roles.get("reward") or roles["cost"]
        lists = action.type.endswith("]") and reward.type.endswith("]")
        if not (lists and self._head.exists(f"len({reward.sql}) > 1")):
            return False
        seen = [] if "next_observation" in roles else roles["observation"]
        old = len(self.table.columns)
        self.table = self.table.unnested(action, [c for c in seen if c.type.endswith("]")])
        number, *following = self.table.columns[old:]
        self.roles = find_roles(self.table.columns[:old], self.options) | {"episode": [number]}
        self.roles |= {"next_observation": following} if following else {}
        return True

    def _clock(self, column: Column) -> Clock:
        if clock := find_clock(self._head, column, self.options):
            return clock
        raise WindowqError(f"the column '{column.name}' does not hold numbers, dates or times")

    def _sort_key(self, column: Column) -> str:
        """Text is sorted as numbers or as times, since as text 10 would come before 9."""
        if column.type.startswith(("TIME", "DATE", *casts.INTEGERS)):
            return column.sql  # a double would lose nanoseconds
        return self._clock(column).settled(self.table)

    def _opens(self, this: dict[str, Any], after: dict[str, Any]) -> Bools:
        """Say whether each row `after` opens an episode."""
        opens = (after["episode"] != this["episode"]) | (
            (this["terminated"] | this["truncated"]) > 0
        )
        if "begins" in this:
            opens |= after["begins"] == 1
        if "step" in this:
            opens |= after["step"] <= this["step"]
        if "file" in this:  # files are separate runs, unless something shows that one goes on
            goes_on = after["clock"] > this["clock"]
            if "episode" in self.roles:
                goes_on &= self.options.get("episode") is not None  # a unit, not a serial number
                goes_on |= (after["row"] == this["row"] + 1) & self._several_episodes
            opens |= (after["file"] != this["file"]) & ~goes_on
        return opens

    @cached_property
    def _several_episodes(self) -> bool:
        episode = casts.episode(self.roles["episode"])
        return self._head.select(f"count(DISTINCT {episode}) > 1")[0][0]

    def _done_includes_truncation(self) -> bool:
        """A flag such as `done` is true at every end, so the truncated ones are taken from it."""
        if not {*FLAGS} <= self.columns.keys():
            return False
        done, cut = (self.columns[role][0] for role in FLAGS)
        if name_key(done.name) in USUAL_NAMES["terminated"]:
            return False
        more, fewer = (f"{casts.flag(done)} {sign} {casts.flag(cut)}" for sign in "><")
        terminal = "terminal" in name_key(done.name)
        return not self.table.exists(fewer) and (not terminal or self.table.exists(more))

    def _checked(self, page: Rows) -> Rows:
        for role in FLAGS:
            wrong = getattr(page, role) == casts.NOT_A_FLAG
            problem = (
                f"is not true, false, 1 or 0; name the true values as in --{role} 'status=dead'"
            )
            self.refuse(wrong, page.row, role, problem)
        for role in (*OBSERVED, "action"):
            wrong = getattr(page, role) == PARTLY_EMPTY
            if wrong.any():
                raise self._unreadable_part(int(page.row[wrong.argmax()]), role)
        return page

    def _unreadable_part(self, row: int, role: str) -> Exception:
        """Blame an empty part if there is one, and else the first that should be a number."""
        columns = self.columns[role]
        blank = [f"{column.text} IS NULL" for column in columns]
        unread = [f"NOT {self.is_number(each)} AND {self.holds_numbers(each)}" for each in columns]
        (found,) = self.table.select(", ".join([*blank, *unread, "true"]), f"WHERE row = {row}")
        column = columns[found.index(True) % len(columns)]
        advice = casts.number_advice(self.table, row, column)
        return self.table.fault(
            row, column, f"cannot be part of the {role.replace('_', ' ')}{advice}"
        )

    def _put_in_order(self) -> None:
        """Episodes come in the order of their first rows."""
        for column, key in zip(self.roles.get("order_by", ()), self._keys, strict=True):
            for (row,) in self.table.select("row", f"WHERE {key} IS NULL LIMIT 1"):
                raise self.table.fault(row, column, _NOT_A_TIME)
        row = "-row" if self.options.get("newest_first") else "row"
        order = [*self._keys, row]
        if "episode" in self.columns:
            episode = casts.episode(self.columns["episode"])
            if self._keys or self._interleaved(episode):
                order.insert(0, f"min({row}) OVER (PARTITION BY {episode})")
        if order != ["row"]:
            self.table.sort(order)

    def _interleaved(self, episode: str) -> bool:
        runs, rising = self.table.runs(episode)
        return not rising and runs > self.table.select(f"count(DISTINCT {episode})")[0][0]
