"""A log's rows in the database, where they are queried, sorted and read a page at a time."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from itertools import accumulate, chain, pairwise
from typing import Any

from windowq.core.errors import WindowqError
from windowq.formats.logs.database import Column, Database
from windowq.formats.logs.scans import Scan

_PAGE, _LARGEST_PAGE = 480_000, 2_000_000  # rows in memory at once


class LogTable:
    """Once they are kept, rows have their number `row` in the log, and a `position` to page by.

    Pages are fetched on `ahead`, which must finish before the connection closes.
    """

    def __init__(self, connection: Database, ahead: Executor, scan: Scan) -> None:
        self.connection, self._ahead, self._scan = connection, ahead, scan
        self.rows, self.columns, self.file = scan.rows, scan.columns, scan.file
        self.semicolons = scan.semicolons
        self.empty_rows = 0  # which hold something, but in no column that plays a role
        self._pages: list[tuple[int, int]] = []

    def head(self, rows: int, keys: Sequence[str] = (), skip: int = 0) -> "LogTable":
        """Return the first rows, by some sort keys or as they lie, with all their columns."""
        order = f"ORDER BY {', '.join([*keys, 'row'])}" if keys else ""
        numbered = f"SELECT *, row_number() OVER () AS row FROM {self._scan.rows} {order}"
        numbered += f" LIMIT {rows} OFFSET {skip}"
        self.connection.execute(f"CREATE OR REPLACE TABLE head AS FROM ({numbered}) ORDER BY row")
        return LogTable(self.connection, self._ahead, Scan("head", self.columns, self.file))

    def unnested(self, action: Column, observations: Sequence[Column]) -> "LogTable":
        """Return a row for each step, where each row held an episode as lists.

        Two columns are added: the old row's number, and what follows each of `observations`.
        """
        steps, selected, columns = f"len({action.sql})", list[str](), list[Column]()

        def add(name: str, sql: str, kind: str) -> None:
            selected.append(f"{sql} AS d{len(columns)}")
            columns.append(Column(name, f"d{len(columns)}", kind, f"d{len(columns)}"))

        for each in self.columns:
            if each.type.endswith("]"):
                whole = f"{each.sql}[1:{steps}]" if each in observations else each.sql
                add(each.name, f"unnest({whole})", each.type.rpartition("[")[0])
            elif each.type == "BOOLEAN":  # it says how the episode ended
                add(each.name, f"unnest(range({steps})) = {steps} - 1 AND {each.sql}", each.type)
            else:
                add(each.name, each.sql, each.type)
        add("list", "list", "BIGINT")
        for each in observations:
            add(f"next {each.name}", f"unnest({each.sql}[2:])", each.type.rpartition("[")[0])
        lists = f"(SELECT *, row_number() OVER () AS list FROM {self.rows})"
        rows = f"(SELECT {', '.join(selected)} FROM {lists})"
        return LogTable(self.connection, self._ahead, Scan(rows, columns))

    def keep(self, columns: Sequence[Column], spare: Sequence[Column]) -> None:
        """Make columns ready to be read in pages. Parquet is read where it lies."""
        stored = [each for each in self.columns if any(each.sql == c.stored for c in columns)]
        kept = ", ".join(each.sql for each in {*stored, *spare, self.file or stored[0]})
        groups = self._scan.row_groups
        if groups and max(groups) <= _LARGEST_PAGE:
            numbers = "file_row_number AS position, file_row_number + 1 AS row"
            self.rows = f"(SELECT {kept}, {numbers} FROM {self.rows})"
            ends = {end // _PAGE: end for end in accumulate(groups)}
            self._pages = list(pairwise([0, *ends.values()]))
            return
        self._store("copied", f"SELECT {kept} FROM {self.rows}")
        empty = " AND ".join(f"{each.text} IS NULL" for each in stored if each != self.file)
        deleted = self.connection.execute(f"DELETE FROM copied WHERE {empty}")
        ((self.empty_rows,),) = deleted.fetchall()
        self.rows = "(SELECT *, rowid AS position, rowid + 1 AS row FROM copied)"

    def sort(self, keys: Sequence[str]) -> None:
        """Put the rows in order."""
        order = ", ".join(keys)
        self._store("sorted", f"SELECT * EXCLUDE (position) FROM {self.rows} ORDER BY {order}")
        self.rows = "(SELECT *, rowid AS position FROM sorted)"

    def read(self, expressions: Sequence[str]) -> Iterator[list[Any]]:
        """Yield an array for each expression, a page at a time. None of them may be NULL."""

        def fetch(first: int, end: int) -> list[Any]:
            with self.connection.cursor() as cursor:
                where = f"WHERE position BETWEEN {first} AND {end - 1}"
                return self.arrays(expressions, where, cursor)

        fetches = (self._ahead.submit(fetch, *page) for page in self._pages)
        for fetched, _ in pairwise(chain(fetches, [None])):  # so the next is always under way
            if fetched and len((arrays := fetched.result())[0]):
                yield arrays

    def arrays(
        self, expressions: Sequence[str], clauses: str = "", cursor: Database | None = None
    ) -> list[Any]:
        """Return an array for each expression."""
        selected = ", ".join(f"{sql} AS e{i}" for i, sql in enumerate(expressions))
        query = f"SELECT {selected} FROM {self.rows} {clauses}"
        # `execute` would stream into arrays that it keeps copying to larger ones.
        return list((cursor or self.connection).sql(query).fetchnumpy().values())

    def select(self, selected: str, clauses: str = "") -> list[Any]:
        """Return the few rows of a query."""
        return self.connection.execute(f"SELECT {selected} FROM {self.rows} {clauses}").fetchall()

    def exists(self, condition: str) -> bool:
        """Say whether any row meets a condition."""
        return bool(self.select("1", f"WHERE {condition} LIMIT 1"))

    def runs(self, expression: str) -> tuple[int, bool]:
        """Return the number of runs of equal values, row after row, and whether they only rise."""
        values = f"SELECT {expression} AS this FROM {self.rows}"
        pairs = f"SELECT this, lag(this) OVER () AS before FROM ({values})"
        counted = "count_if(this IS DISTINCT FROM before), bool_or(this < before) IS NOT TRUE"
        return self.connection.execute(f"SELECT {counted} FROM ({pairs})").fetchall()[0]

    def first_change(self, column: Column) -> int | None:
        """Return the first row at which a column that is kept differs from its first value."""
        first = f"(SELECT {column.sql} FROM {self.rows} ORDER BY position LIMIT 1)"
        return self.select("min(row)", f"WHERE {column.sql} IS DISTINCT FROM {first}")[0][0]

    def parts(self, column: Column) -> list[Column]:
        """Return a column, or the elements of a column of lists."""
        element, bracket, _ = column.type.rpartition("[")
        if not (bracket and column.type.endswith("]")):
            return [column]
        ((length,),) = self.select(f"max(len({column.sql}))")
        return [
            replace(column, name=f"{column.name}[{i}]", sql=f"{column.sql}[{i + 1}]", type=element)
            for i in range(length or 1)
        ]

    def place(self, row: int, column: Column) -> str:
        """Name a value and where it is, to begin a message."""
        file = self.file.sql if self.file else "NULL"
        ((text, path),) = self.select(f"{column.text}, {file}", f"WHERE row = {row}")
        if path:
            same = f"{file} = (SELECT {file} FROM {self.rows} WHERE row = {row})"
            row -= self.select("min(row)", f"WHERE {same}")[0][0] - 1
        value = "an empty value" if text is None else repr(text[:60])
        return f"{f'{path}, ' if path else ''}data row {row}, column '{column.name}': {value}"

    def fault(self, row: int, column: Column, problem: str) -> WindowqError:
        """Return the error for a value."""
        return WindowqError(f"{self.place(row, column)} {problem}")

    def _store(self, name: str, query: str) -> None:
        created = self.connection.execute(f"CREATE OR REPLACE TABLE {name} AS {query}")
        ((rows,),) = created.fetchall()
        self._pages = [(first, first + _PAGE) for first in range(0, rows, _PAGE)]
