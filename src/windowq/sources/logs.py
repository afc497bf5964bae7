"""A log as a source. It is read and checked once, and its steps are then replayed from disk."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any, Unpack

import duckdb
import numpy as np

from windowq.core.errors import WindowqError
from windowq.core.labels import Labels
from windowq.core.limits import MAX_ACTIONS, MAX_SYMBOLS, check_sparse_table
from windowq.core.objective import sign_of
from windowq.core.steps import START, Block
from windowq.encoding.binning import Binning
from windowq.encoding.codec import Codec
from windowq.formats.logs.database import database
from windowq.formats.logs.files import LogFiles, find_log, format_of
from windowq.formats.logs.labels import MISSING_MARKS
from windowq.formats.logs.options import LogOptions, check_options
from windowq.formats.logs.reader import LogReader, Sensor
from windowq.formats.logs.readings import Readings
from windowq.formats.logs.roles import FLAGS, OBSERVED, unused
from windowq.formats.logs.scans import scan
from windowq.formats.logs.steps import StepMaker
from windowq.formats.logs.table import LogTable
from windowq.sources.behaviour import Behaviour
from windowq.sources.coverage import Coverage
from windowq.sources.source import ENDLESS, Source, Stream
from windowq.sources.spool import Spool

_MOST_LISTED = 12


def open_log(
    log: Any,
    *,
    bins: Any = None,
    range: Any = None,
    quantiser: Any = None,
    differences: bool = False,
    codec: Codec | None = None,
    **options: Unpack[LogOptions],
) -> "Log":
    """Read a log's files, or a pandas, Polars or Arrow frame.

    A policy's `codec` cuts the readings into that policy's own cells.
    """
    cells = Binning(bins, range, quantiser, differences, outliers=True)
    with log_reader(log, options) as (name, reader):
        return Log(name, reader, codec if codec and codec.quantiser else cells)


@contextmanager
def log_reader(
    log: Any, options: LogOptions, needs_rewards: bool = True
) -> Iterator[tuple[str, LogReader]]:
    """Yield a log's name and its reader. Errors in the block are put down to the log."""
    check_options(options)
    log = find_log(log) or log
    name, paths = (log.name, log.paths) if isinstance(log, LogFiles) else ("the data frame", ())
    kind = format_of(paths[0]) if paths else None
    with (
        tempfile.TemporaryDirectory(prefix="windowq-") as folder,
        database(f"cannot read {name}") as connection,
        ThreadPoolExecutor(1) as ahead,
    ):

        def reader(rewrite: bool) -> LogReader:
            table = LogTable(
                connection, ahead, scan(connection, log, options, Path(folder), rewrite)
            )
            return LogReader(
                table, options, kind == "parquet" and Path(name).is_dir(), needs_rewards
            )

        try:
            try:
                opened = reader(rewrite=False)
            except duckdb.InvalidInputException:  # lines that are not all alike
                if kind != "text":
                    raise
                opened = reader(rewrite=True)
            yield name, opened
        except WindowqError as error:
            raise type(error)(f"{name}: {error}") from None
        except UnicodeError:
            raise WindowqError(
                f"{name}: it is not {options.get('encoding') or 'UTF-8'} text, or holds a NUL; "
                "name its encoding, such as Excel's --encoding cp1252, or --encoding utf-16"
            ) from None
        except OSError as error:
            raise WindowqError(f"cannot read {name}: {error}") from error


class Log(Source):
    """Recorded steps, in one lane, an episode after another."""

    recorded, portable = True, False

    def __init__(self, name: str, reader: LogReader, cells: Binning | Codec) -> None:
        self.name, self.sense = name, "cost" if "cost" in reader.roles else "reward"
        columns = reader.columns
        actions = reader.vocabulary("action", [columns["action"]], MAX_ACTIONS)
        sensor: Sensor
        coverage = None
        if isinstance(cells, Codec):
            sensor, self.codec = Readings(reader, actions, cells), cells
        elif cells.asked:
            sensor = readings = Readings(reader, actions, cells)
            self.codec, coverage = readings.codec, Coverage(readings.codec, readings.origins)
            readings.note = coverage.add
        else:
            groups = [columns[role] for role in OBSERVED if role in columns]
            sensor = reader.vocabulary("observation", groups, MAX_SYMBOLS)

        maker, self._spool = StepMaker(reader, sign_of(self.sense)), Spool()
        try:
            for block in maker.blocks(reader.pages(actions, sensor)):
                self._spool.add(block)
        except OSError as error:
            raise WindowqError(f"its steps do not fit the temporary folder: {error}") from error
        if maker.steps == 0:
            raise WindowqError(
                f"none of its {maker.unused.total():,} rows is a step, which needs a next row in "
                "its episode, a next_observation, or a true `terminated`; if each row is a whole "
                "episode, give --episode-end terminated"
            )
        # A mark such as NA that never follows a step is a package's way to write START.
        labels = list(sensor.labels)
        while len(labels) > maker.largest_later + 1 and labels[-1] in MISSING_MARKS:
            labels.pop()
        self._first_mark = len(labels) if len(labels) < len(sensor.labels) else None
        self.actions, self.observations = actions.labels, Labels(labels)
        self.observed_start = not (maker.unobserved_start or self._first_mark is not None)
        self._steps, self._unused = maker.steps, maker.unused
        self._facts = _facts(reader, maker) | (coverage.facts() if coverage else {})

    def open(
        self, seed: np.random.SeedSequence, steps: int, restart: float = 0.0, horizon: int = ENDLESS
    ) -> Stream:
        check_sparse_table(len(self.observations), len(self.actions), self._steps)
        return Replay(self._blocks())

    def with_labels(self, actions: Labels, observations: Labels) -> "Log":
        """Return the same steps, with labels that never occur in them added after its own."""

        def joined(own: Labels, more: Labels) -> Labels:
            return Labels([*own, *(label for label in more if own.find(label) is None)])

        log = copy(self)
        log.actions = joined(self.actions, actions)
        log.observations = joined(self.observations, observations)
        return log

    def facts(self) -> dict[str, Any]:
        return self.facts_after(self._steps)

    def facts_after(self, steps: int) -> dict[str, Any]:
        unused = self._unused + Counter({"not reached before the run stopped": self._steps - steps})
        facts = self._facts | {"rows_used": min(steps, self._steps), "rows_unused": unused.total()}
        reasons = "; ".join(f"{rows:,} {reason}" for reason, rows in unused.items())
        return facts | ({"unused_because": reasons} if unused else {})

    def close(self) -> None:
        self._spool.close()

    def _blocks(self) -> Iterator[Block]:
        for block in self._spool:
            if self._first_mark is not None:
                block.symbol[block.symbol >= self._first_mark] = START
            yield block

    def __repr__(self) -> str:
        return f"<Log {self.name}: {self._steps:,} steps>"


class Replay:
    """A stream of recorded blocks."""

    def __init__(self, blocks: Iterator[Block]) -> None:
        self._blocks = blocks
        self._rest: Block | None = None

    def blocks(self, behaviour: Behaviour, steps: int) -> Iterator[Block]:
        while steps > 0 and (block := self._rest or next(self._blocks, None)):
            self._rest = None
            if block.steps > steps:
                block, self._rest = block.split(steps)
            steps -= block.steps
            yield block


def _facts(reader: LogReader, maker: StepMaker) -> dict[str, Any]:
    """Say how the file was read."""
    used = {role: found for role, found in reader.roles.items() if role not in ("clock", "file")}
    ignored = [
        each.name for each in unused(reader.table.columns, used) if each != reader.table.file
    ]
    names = {role: ",".join(each.name for each in found) for role, found in used.items()}
    roles = (role if name == role else f"{role} = {name}" for role, name in names.items())
    facts: dict[str, Any] = {"columns": "; ".join(roles)}
    if ignored:
        facts["ignored_columns"] = Labels(dict.fromkeys(ignored)).preview(_MOST_LISTED)
    facts["episodes"] = maker.episodes
    if maker.breaks:
        facts["cuts"] = f"{maker.breaks:,}, where a next observation is not that of the next row"
    elif maker.episodes == 1 and not {"episode", *FLAGS} & used.keys():
        facts["read_as"] = "one trajectory, since there is no episode column and no flag"
    return facts
