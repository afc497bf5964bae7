"""From the values of a log to labels, and to their indices."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from windowq.core.arrays import Bools, Ints
from windowq.core.errors import LimitError, WindowqError
from windowq.core.labels import Label, Labels, as_text, folded, spelling
from windowq.formats.logs.database import Column
from windowq.formats.logs.table import LogTable
from windowq.kernels.jit import lean_kernel

EMPTY, PARTLY_EMPTY = -1, -9  # in place of an index

# What statistics packages, databases and spreadsheets write for a missing value.
MISSING_MARKS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "\\N")

_FEWEST_READINGS, _MOST_FRACTIONS = 20, 1000
_FRACTION, _CODE = re.compile(r"\.(\d+)$"), re.compile(r"0\d|\d+[eE]\d+$")


def natural(texts: set[str], decimal_comma: bool = False) -> dict[str, Label]:
    """Return the label that each text of a column stands for.

    Numbers are codes, and stay text, if one has a zero that no format of numbers would write.

    >>> sorted(natural({"3.0", "0.50", "1.25"}).values()), sorted(natural({"1.1", "1.10"}).values())
    ([0.5, 1.25, 3], ['1.1', '1.10'])
    """
    labels: dict[str, Label] = {}
    numbers: dict[str, tuple[str, Decimal]] = {}
    for text in texts:
        bare = unicodedata.normalize("NFC", text).strip()
        labels[text] = bare = bare[1:] if bare[0] == "'" and as_text(bare[1:]) == bare else bare
        written = bare.replace(",", ".") if decimal_comma else bare
        if isinstance(number := spelling(written), Decimal):
            numbers[text] = re.sub(r"\.0+$", "", written), number
    fractions = [found[1] for each, _ in numbers.values() if (found := _FRACTION.search(each))]
    padded = len({*map(len, fractions)}) > 1 and any(each[-1] == "0" for each in fractions)
    coded = padded or any(_CODE.match(written) for written, _ in numbers.values())
    for text, (written, number) in numbers.items():
        if coded or abs(number.adjusted()) > 40:
            labels[text] = written
        else:
            labels[text] = int(number) if number == number.to_integral_value() else float(number)
    return labels


class Vocabulary:
    """Labels as they are written. Several columns make a tuple.

    Rows are fetched as hashes of their values, which is many times faster than as strings.
    `match_case` is only asked if some labels differ in nothing else.
    """

    def __init__(
        self,
        table: LogTable,
        groups: Sequence[Sequence[Column]],
        kind: str,
        most: int,
        decimal_comma: bool,
        match_case: Callable[[], bool],
    ) -> None:
        found = [each for group in groups for each in self._distinct(table, group, kind, most)]
        hashes, counts, *columns = zip(*found, strict=True)
        parts = [_unified(texts, counts, decimal_comma, match_case) for texts in columns]
        if kind == "action":  # a policy must never advise "n/a"
            parts = [[None if each in MISSING_MARKS else each for each in part] for part in parts]
        for column, part in zip(groups[0], parts, strict=True):
            _check_discrete(column, kind, part, sum(counts) / len(groups))
        rows = list(zip(*parts, strict=True))
        ordered = sorted({row for row in rows if None not in row}, key=_order)
        self.labels = Labels(row if len(row) > 1 else row[0] for row in ordered)
        index = {row: i for i, row in enumerate(ordered)} | {(None,) * len(parts): EMPTY}
        pairs = sorted(
            {(key, index.get(row, PARTLY_EMPTY)) for key, row in zip(hashes, rows, strict=True)}
        )
        self._hashes = np.array([key for key, _ in pairs], np.uint64)
        self._indices = np.array([index for _, index in pairs], np.int32)
        if len(np.unique(self._hashes)) < len(pairs):
            raise WindowqError(f"the columns of the {kind} have different types; give them one")
        bits = min(len(pairs).bit_length() + 8, 24)
        self._shift = np.uint64(64 - bits)
        buckets = np.arange(1 << bits, dtype=np.uint64)
        # The last hash is left out, so that even an empty bucket begins within the array.
        self._first = np.searchsorted(self._hashes[:-1] >> self._shift, buckets)

    def expressions(self, columns: Sequence[Column]) -> list[str]:
        return [f"hash({', '.join(column.sql for column in columns)})"]

    def symbols(self, seen: list[Any], following: list[Any], first: Bools) -> list[Ints]:
        return [self.indices(hashes) for hashes in seen + following]

    def indices(self, hashes: Any) -> Ints:
        """Return an index for each row, or EMPTY, or PARTLY_EMPTY."""
        found = np.empty(len(hashes), np.int32)
        _look_up(np.asarray(hashes), self._shift, self._first, self._hashes, self._indices, found)
        return found

    def _distinct(
        self, table: LogTable, columns: Sequence[Column], kind: str, most: int
    ) -> list[Any]:
        """Return (hash, count, *texts) for each way in which the columns are filled."""
        for column in columns:
            if column.type in ("FLOAT", "DOUBLE"):  # before millions are read
                ((fractions,),) = table.select(
                    f"approx_count_distinct({column.sql})", f"WHERE {column.sql} % 1 <> 0"
                )
                if fractions > 2 * _MOST_FRACTIONS:
                    raise _continuous(column, kind)
        selected = [*self.expressions(columns), "count(*)", *(column.text for column in columns)]
        grouped = ", ".join(column.sql for column in columns)
        found = table.select(", ".join(selected), f"GROUP BY {grouped} LIMIT {most + 2}")
        if len(found) > most + 1:
            raise LimitError(f"its {kind}s are past the fixed limit of {most:,} distinct ones")
        if not found:
            raise WindowqError("it has no rows")
        return found


@lean_kernel
def _look_up(wanted: Any, shift: Any, first: Any, hashes: Any, indices: Any, found: Any) -> None:
    """Every wanted hash is among the sorted ones, at or after the first of its bucket."""
    for row in range(len(wanted)):
        place = np.uint64(first[wanted[row] >> shift])
        # The other order of these tests would branch on the label, and be mispredicted.
        while hashes[place] != wanted[row] and place + np.uint64(1) < len(hashes):
            place += np.uint64(1)
        found[row] = indices[place]


def _unified(
    texts: Sequence[str | None], counts: Sequence[int], comma: bool, match_case: Callable[[], bool]
) -> list[Label]:
    """Replace each text by the commonest spelling of its label, or by None if it is blank."""
    label_of = natural({text for text in texts if text and text.strip()}, comma)
    key_of = {text: folded(label) for text, label in label_of.items()}
    if len({*key_of.values()}) < len({*label_of.values()}) and match_case():
        key_of = label_of
    votes: dict[Hashable, Counter[Label]] = defaultdict(Counter)
    for text, count in zip(texts, counts, strict=True):
        if text in label_of:
            votes[key_of[text]][label_of[text]] += count
    best = {key: max((n, str(each), each) for each, n in c.items())[2] for key, c in votes.items()}
    return [best[key_of[text]] if text in key_of else None for text in texts]


def _order(row: tuple[Label, ...]) -> list[tuple[int, Any]]:
    """Numbers, then words, then marks for missing values."""
    return [(isinstance(part, str) + (part in MISSING_MARKS), part) for part in row]


def _check_discrete(column: Column, kind: str, labels: Sequence[Label], rows: float) -> None:
    """Fractions that hardly ever repeat are readings, and a table of them would never apply."""
    fractions = sum(
        isinstance(label, float) or bool(re.fullmatch(r"-?\d+[.,]\d+", str(label)))
        for label in set(labels)
        if not isinstance(label, int)
    )
    if fractions > np.clip(rows / 4, _FEWEST_READINGS, _MOST_FRACTIONS):
        raise _continuous(column, kind)


def _continuous(column: Column, kind: str) -> WindowqError:
    remedy = "round it to a few levels" if kind == "action" else "cut it into cells with --bins"
    return WindowqError(f"the column '{column.name}' is continuous: {remedy}")
