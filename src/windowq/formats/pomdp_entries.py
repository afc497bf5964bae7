"""The T, O and R statements of a .pomdp file: single numbers, rows, matrices and their keywords."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from windowq.core.arrays import Floats, Ints
from windowq.core.limits import Limits
from windowq.formats.model_items import Items
from windowq.formats.pomdp_words import Statements, Words
from windowq.formats.wildcard_table import ANY, WildcardTable


KEYWORDS = ("uniform", "identity", "reset")


class _Block(NamedTuple):
    """What some statements put in the axes that they do not name."""

    which: Any
    cells: Ints  # [axis, cell]
    values: Floats  # [statement, cell], or one row for all


class TableReader:
    """Reads all the statements of one table together, grouped by how many axes they name."""

    def __init__(self, words: Words, name: str, axes: Sequence[Items], start: Floats) -> None:
        self._words, self._name, self._axes, self._start = words, name, axes, start
        self._shape = [axis.size for axis in axes]

    def read(self, statements: Statements, limits: Limits) -> WildcardTable:
        fields, first = self._fields(statements)
        rank = len(self._shape)
        orders, cells, values = [np.empty(0, int)], [np.empty((rank, 0), np.int32)], [np.empty(0)]
        for named in np.flatnonzero(np.bincount(fields)):
            group = np.flatnonzero(fields == named)
            heads = statements.head[group]
            prefix = np.array(
                [
                    self._words.convert(heads + 2 + 2 * field, axis.index, np.int32)
                    for field, axis in enumerate(self._axes[:named])
                ]
            )
            for block in self._blocks(named, first[group]):
                chosen, size = heads[block.which], block.cells.shape[1]
                total = sum(map(len, orders)) + len(chosen) * size
                limits.check("entries", total, f"the entries of {self._name}")
                rest = np.tile(block.cells.astype(np.int32), len(chosen))
                cells.append(np.vstack([np.repeat(prefix[:, block.which], size, axis=1), rest]))
                values.append(np.broadcast_to(block.values, (len(chosen), size)).ravel())
                orders.append(np.repeat(chosen, size))
        order = np.argsort(np.concatenate(orders), kind="stable")
        in_order = np.hstack(cells).take(order, axis=1), np.concatenate(values)[order]
        return WildcardTable(self._name, self._shape, *in_order)

    def _fields(self, statements: Statements) -> tuple[Ints, Ints]:
        """Return how many axes each statement names, and the position of its first value."""
        head, colons, end = statements
        rank = len(self._shape)
        needed = np.array([-9, *(prod(self._shape[n:]) for n in range(1, rank + 1)), -9, -9], float)
        keyword = np.any([self._words.are(end - 1, word) for word in KEYWORDS], axis=0)
        colons = np.minimum(colons, rank + 2)
        after = head + 2 * colons + 1
        usual = (end - after == np.where(keyword, 1, needed[colons])) & (colons <= rank)
        # Some files put a colon before the values too.
        fields, first = colons - ~usual, after - ~usual
        fits = (end - first == np.where(keyword, 1, needed[fields])) & (needed[fields] > 0)
        for bad in np.flatnonzero(~fits)[:1]:
            raise self._miscount(head[bad], colons[bad], end[bad])
        return fields, first

    def _miscount(self, head: int, named: int, end: int) -> Exception:
        kinds = " : ".join(axis.kind for axis in self._axes)
        first = head + 2 * named + 1
        if named > len(self._axes) or first > end:
            return self._words.error(head, f"expected '{self._name}: {kinds}' and a number")
        self._words.numbers(np.arange(first, end))
        statement = " ".join(self._words.between(head, first))[:200]
        return self._words.error(
            head,
            f"'{statement}' has {end - first:,} numbers after it, "
            f"not {prod(self._shape[named:]):,}; a full entry is '{self._name}: {kinds}'",
        )

    def _blocks(self, named: int, first: Ints) -> Iterator[_Block]:
        shape = self._shape[named:]
        everywhere = np.full((len(shape), 1), ANY)
        numeric = np.ones(len(first), bool)
        for keyword in KEYWORDS:
            which = self._words.are(first, keyword)
            if which.any():
                numeric &= ~which
                yield _Block(which, everywhere, np.zeros(1))
                yield _Block(which, *self._meaning(keyword, shape, first[which][0]))
        if numeric.any():
            positions = first[numeric, None] + np.arange(prod(shape))
            values = self._words.numbers(positions)
            if self._name == "R":
                for bad in positions[~np.isfinite(values)][:1]:
                    raise self._words.error(bad, f"a reward must be finite, not {self._words[bad]}")
            cells = np.indices(shape, np.int32).reshape(len(shape), prod(shape))
            yield _Block(numeric, cells, values)

    def _meaning(self, keyword: str, shape: list[int], position: int) -> tuple[Ints, Floats]:
        if keyword == "uniform" and self._name != "R" and shape:
            return np.full((len(shape), 1), ANY), np.array([1 / shape[-1]])
        if keyword == "identity" and self._name != "R" and shape == [self._shape[1]] * 2:
            return np.tile(np.arange(shape[0]), (2, 1)), np.ones(1)
        if keyword == "reset" and self._name == "T" and len(shape) == 1:
            return np.array(np.nonzero(self._start)), self._start[self._start != 0]
        raise self._words.error(position, f"'{keyword}' cannot stand for this part of {self._name}")
