"""Quantisers inside kernels."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from windowq.core.arrays import Floats
from windowq.core.quantisers import Grid, Quantiser, grid_cell
from windowq.kernels.jit import inline, lean_kernel

UNUSABLE = -9  # in place of a cell: the reading holds NaN, or is no index


class _Points(NamedTuple):
    scaled: Floats
    scale: Floats
    least: Floats
    most: Floats


def compiled_form(quantiser: Quantiser) -> Any:
    """Return a quantiser as `cell_of` takes it."""
    if isinstance(quantiser, Grid):
        return quantiser.cuts
    return _Points(quantiser.scaled, quantiser.scale, *quantiser.reach)


def cell_of(sensor: Any, reading: Any) -> Any:
    """Return a reading's cell, in kernels only. A `sensor` that is a count takes indices."""
    raise NotImplementedError


@overload(cell_of, strict=False, jit_options={"forceinline": True, "_nrt": False})  # type: ignore[untyped-decorator]
def _choose_cell_of(sensor: Any, reading: Any) -> Any:
    if isinstance(sensor, types.Integer):
        return lambda sensor, reading: _index(sensor, reading[0])
    if isinstance(sensor, types.UniTuple):
        return lambda sensor, reading: (
            UNUSABLE if _holds_nan(reading) else _grid_cell(_rank, sensor, reading)
        )
    return lambda sensor, reading: UNUSABLE if _holds_nan(reading) else _nearest(sensor, reading)


@lean_kernel
def cells_of(sensor: Any, readings: Floats, cells: Any) -> bool:
    """Fill in each row's cell, and return whether all were usable."""
    for row in range(len(readings)):
        cells[row] = cell_of(sensor, readings[row])
        if cells[row] == UNUSABLE:
            return False
    return True


@lean_kernel
def count_outside(readings: Floats, low: Floats, high: Floats, counts: Any) -> None:
    """Count the readings outside the range in each dimension, then in any, then all readings."""
    dimensions = len(low)
    for row in range(len(readings)):
        anywhere = False
        for axis in range(dimensions):
            if not low[axis] <= readings[row, axis] <= high[axis]:
                counts[axis] += 1
                anywhere = True
        if anywhere:
            counts[dimensions] += 1
    counts[dimensions + 1] += len(readings)


_grid_cell = inline(grid_cell)


@inline
def _rank(cuts: Floats, x: float) -> int:
    """Start where evenly spaced cuts would put x, and walk to the exact answer."""
    count, rank = len(cuts), 0
    if count > 1:
        guess = (x - cuts[0]) * ((count - 1) / (cuts[count - 1] - cuts[0])) + 1
        rank = int(min(guess, count)) if guess > 0 else 0
    while rank < count and cuts[np.uint64(rank)] <= x:
        rank += 1
    while rank > 0 and cuts[np.uint64(rank - 1)] > x:
        rank -= 1
    return rank


@inline
def _nearest(points: _Points, reading: Floats) -> int:
    best, least = 0, np.inf
    for cell in range(len(points.scaled)):
        distance = 0.0
        for axis in range(len(reading)):
            x = min(max(reading[axis], points.least[axis]), points.most[axis])
            distance += (points.scaled[cell, axis] - x * points.scale[axis]) ** 2
        if distance < least:
            best, least = cell, distance
    return best


@inline
def _index(count: int, x: float) -> int:
    return int(x) if 0 <= x < count and x == int(x) else UNUSABLE


@inline
def _holds_nan(reading: Floats) -> bool:
    found = False
    for axis in range(len(reading)):
        found |= reading[axis] != reading[axis]
    return found
