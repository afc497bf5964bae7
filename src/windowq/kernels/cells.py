"""Quantisers inside kernels."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from windowq.core.arrays import Floats, Ints
from windowq.core.steps import END
from windowq.encoding.quantisers import Grid, Quantiser
from windowq.kernels.jit import inline, kernel, lean_kernel

UNUSABLE = -9  # in place of a cell: the reading holds NaN, or is no index
_BINS, _ORIGIN, _SLOPE, _BELOW, _ABOVE = map(np.uint64, range(5))


class _Points(NamedTuple):
    scaled: Floats  # in order of the first coordinate
    cell: Ints
    scale: Floats
    least: Floats
    most: Floats


def compiled_form(quantiser: Quantiser) -> Any:
    """Return a quantiser as `cell_of` takes it."""
    if isinstance(quantiser, Grid):
        return np.concatenate([_packed(cuts) for cuts in quantiser.cuts])
    order = np.argsort(quantiser.scaled[:, 0])
    return _Points(quantiser.scaled[order], order, quantiser.scale, *quantiser.reach)


def _packed(cuts: Floats) -> Floats:
    """Lay out one dimension: its bins, a linear guess of a bin, and the cuts between two NaNs."""
    slope = (len(cuts) - 1) / (cuts[-1] - cuts[0]) if len(cuts) > 1 else 0.0
    origin = cuts[0] - 1 / slope if slope else 0.0
    return np.concatenate(([len(cuts) + 1, origin, slope, np.nan], cuts, [np.nan]))


def cell_of(sensor: Any, reading: Any) -> Any:
    """Return a reading's cell, in kernels only. A `sensor` that is a count takes indices."""
    raise NotImplementedError


@overload(cell_of, strict=False, jit_options={"forceinline": True, "_nrt": False})  # type: ignore[untyped-decorator]
def _choose_cell_of(sensor: Any, reading: Any) -> Any:
    if isinstance(sensor, types.Integer):
        return lambda sensor, reading: _index(sensor, reading[0])
    if isinstance(sensor, types.Array):
        return lambda sensor, reading: _grid_cell(sensor, reading)
    return lambda sensor, reading: _nearest(sensor, reading)


@lean_kernel
def cell_on_tape(sensor: Any, tape: Floats, dimensions: int, observation: Any) -> int:
    """Return an array's cell, and append it to a tape whose first entry counts the others.

    Python calls this at every step, and pays for each array that it passes.
    """
    if observation.size != dimensions:
        return UNUSABLE
    used = int(tape[0])
    reading = tape[1 + used : 1 + used + dimensions]
    for axis in range(dimensions):
        reading[axis] = observation.flat[axis]
    tape[0] += dimensions
    return cell_of(sensor, reading)


@lean_kernel
def cells_of(sensor: Any, rows: Any, lanes: Any, ends: Any, readings: Floats, symbols: Any) -> int:
    """Fill in the marked lanes' symbols, and copy the rows that are read. Return their number."""
    count = 0
    for lane in range(len(rows)):
        symbols[lane] = END
        if lanes[lane] and not ends[lane]:
            for axis in range(rows.shape[1]):
                readings[count, axis] = rows[lane, axis]
            symbols[lane] = cell_of(sensor, readings[count])
            if symbols[lane] == UNUSABLE:
                return UNUSABLE
            count += 1
    return count


@kernel
def count_outside(readings: Floats, low: Floats, high: Floats, counts: Any) -> None:
    """Count the readings outside the range in each dimension, then in any, then all readings."""
    dimensions = len(low)
    outside = np.zeros(len(readings), np.bool_)
    for axis in range(dimensions):
        least, most, count = low[axis], high[axis], 0
        for row in range(len(readings)):
            strays = (readings[row, axis] < least) | (readings[row, axis] > most)
            outside[row] |= strays
            count += strays
        counts[axis] += count
    counts[dimensions] += outside.sum()
    counts[dimensions + 1] += len(readings)


@inline
def _grid_cell(packed: Floats, reading: Floats) -> int:
    """Start where evenly spaced cuts would put a reading, and walk to the exact answer."""
    cell, at, one = 0, np.uint64(0), np.uint64(1)
    for axis in range(len(reading)):
        x, bins = reading[axis], packed[at + _BINS]
        if np.isnan(x):
            return UNUSABLE
        guess = (x - packed[at + _ORIGIN]) * packed[at + _SLOPE]
        guess = guess if guess > 0.0 else 0.0
        rank = np.uint64(np.int64(guess if guess < bins - 1 else bins - 1))
        while packed[at + rank + _ABOVE] <= x:
            rank += one
        while packed[at + rank + _BELOW] > x:
            rank -= one
        cell = cell * int(bins) + int(np.int64(rank))
        at += np.uint64(int(bins)) + _ABOVE
    return cell


@inline
def _nearest(points: _Points, reading: Floats) -> int:
    """Search both ways along the first axis, until that alone is too far. Ties go to the first."""
    for axis in range(len(reading)):
        if np.isnan(reading[axis]):
            return UNUSABLE
    x, middle, size = _scaled(points, reading, 0), 0, len(points.cell)
    while size > 1:
        middle += size // 2 * (points.scaled[middle + size // 2, 0] <= x)
        size -= size // 2
    best, least = 0, np.inf
    for place, step in (middle, -1), (middle + 1, 1):
        while 0 <= place < len(points.cell) and (points.scaled[place, 0] - x) ** 2 <= least:
            distance = 0.0
            for axis in range(len(reading)):
                distance += (points.scaled[place, axis] - _scaled(points, reading, axis)) ** 2
            if distance < least or (distance == least and points.cell[place] < best):
                best, least = points.cell[place], distance
            place += step
    return best


@inline
def _scaled(points: _Points, reading: Floats, axis: int) -> float:
    return min(max(reading[axis], points.least[axis]), points.most[axis]) * points.scale[axis]


@inline
def _index(count: int, x: float) -> int:
    return int(x) if 0 <= x < count and x == int(x) else UNUSABLE
