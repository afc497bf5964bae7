"""From the options `bins`, `range` and `quantiser` to a quantiser."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import cycle
from typing import Any

import numpy as np

from windowq.core.arrays import Bools, Floats
from windowq.core.budget import Budget
from windowq.core.errors import LimitError, WindowqError
from windowq.encoding.quantisers import Grid, Nearest, Quantiser

GRID, QUANTILES, NEAREST = "grid", "quantiles", "nearest"
GIVEN, DECLARED, SAMPLED = "given", "declared", "sampled"  # where a range came from

CELL_BUDGET = 4096
_MOST_DEFAULT_BINS = 32
_MOST_GRID_DIMENSIONS = 16  # by default: beyond, even two bins each leave most cells unvisited
_MOST_DIMENSIONS = 1_000
_DEFAULT_POINTS = 256
_MOST_BINS, _MOST_POINTS, _MOST_CELL_BITS = 1_000_000, 10_000, 4096
UNBOUNDED = 1e30  # spaces write "no bound" as the largest float32
_TAIL = 0.01  # the share of a sample that a range leaves to each edge cell


@dataclass(frozen=True)
class Binning:
    """The options that say how to quantise, as Python values or command-line text.

    >>> readings = np.array([[0.0, 5.0], [1.0, 9.0]])
    >>> grid, origins = Binning(bins="2,4", range="0:1,:").fit(2, lambda: readings)
    >>> grid.edges[1].tolist(), origins
    ([5.0, 6.0, 7.0, 8.0, 9.0], ['given', 'sampled'])
    """

    bins: Any = None
    range: Any = None
    quantiser: Any = None
    differences: bool = False
    outliers: bool = False  # whether readings far beyond a sampled range get a cell of their own
    pilot: Budget = field(default_factory=Budget, compare=False)  # for a system's pilot run

    @property
    def asked(self) -> bool:
        """Whether the user gave any of the options."""
        given = (self.bins, self.range, self.quantiser)
        return self.differences or any(option is not None for option in given)

    def fit(
        self,
        dimensions: int,
        sample: Callable[[], Floats],
        declared: Any = None,
        budget: int = CELL_BUDGET,
    ) -> tuple[Quantiser, list[str]]:
        """Return a quantiser, and where each of its ranges came from.

        `dimensions` and the `declared` (low, high) pairs are without differences, and the rows
        of `sample()` are with them. It is only called if it is needed.
        """
        sample, total = cache(sample), dimensions * (2 if self.differences else 1)
        if total > _MOST_DIMENSIONS:
            raise LimitError(
                f"{total:,} continuous dimensions are past the limit of {_MOST_DIMENSIONS:,}; "
                "reduce the observation to a few features first"
            )
        ranges, origins = self._known_ranges(dimensions, total, declared)
        if isinstance(self.quantiser, Grid | Nearest):
            return self._given(ranges, origins)
        kind = self._kind(total)
        for axis in np.flatnonzero(np.isnan(ranges).any(axis=1)):
            ranges[axis] = _sampled_range(sample()[:, axis], *ranges[axis])
        if kind == NEAREST:
            count = _DEFAULT_POINTS if self.bins is None else math.prod(counts(self.bins, "--bins"))
            return _farthest_points(sample(), count, ranges), origins
        bins = self._bins(dimensions, ranges, budget)
        if kind == GRID:
            edges = [*map(_even_edges, ranges, bins)]
            for axis in np.flatnonzero(np.equal(origins, SAMPLED) & self.outliers):
                edges[axis] = _with_outliers(edges[axis], sample()[:, axis])
            return Grid(edges), origins
        return Grid([*map(_quantile_edges, ranges, bins, sample().T)]), origins

    def _kind(self, dimensions: int) -> str:
        if self.quantiser is None:
            return NEAREST if self.bins is None and dimensions > _MOST_GRID_DIMENSIONS else GRID
        kind = str(self.quantiser).strip().lower()
        if kind not in (GRID, QUANTILES, NEAREST):
            raise WindowqError(
                f"--quantiser must be {GRID}, {QUANTILES} or {NEAREST}, not {self.quantiser!r}"
            )
        return kind

    def _known_ranges(self, dimensions: int, total: int, declared: Any) -> tuple[Floats, list[str]]:
        """Return the ranges and their origins. An end that is not given or declared is NaN."""
        ranges, given = np.full((total, 2), np.nan), np.full((total, 2), np.nan)
        if declared is not None:
            ranges[:dimensions] = for_each(_pairs(declared, "bounds"), dimensions, "bounds")
        if self.range is not None:
            pairs = _pairs(self.range, "--range")
            covered = total if len(pairs) == total else dimensions
            given[:covered] = for_each(pairs, covered, "--range")
        ranges = np.where(np.isnan(given), ranges, given)
        for axis in np.flatnonzero(ranges[:, 0] > ranges[:, 1])[:1]:
            low, high = ranges[axis]
            raise WindowqError(f"the range of dimension {axis} runs backwards: {low:g}:{high:g}")
        known = np.where(np.isnan(given).all(axis=1), DECLARED, GIVEN)
        return ranges, np.where(np.isnan(ranges).any(axis=1), SAMPLED, known).tolist()

    def _given(self, ranges: Floats, origins: list[str]) -> tuple[Quantiser, list[str]]:
        given = self.quantiser
        if len(given.low) != len(ranges):
            raise WindowqError(
                f"the quantiser has {len(given.low)} dimensions, and the readings {len(ranges)}"
            )
        if self.bins is not None or (isinstance(given, Grid) and self.range is not None):
            raise WindowqError("the quantiser already has its cells: drop --bins and --range")
        if isinstance(given, Nearest) and SAMPLED not in origins:
            return Nearest(given.points, given.scale, *ranges.T), origins
        return given, [GIVEN] * len(ranges)

    def _bins(self, dimensions: int, ranges: Floats, budget: int) -> list[int]:
        wide = ranges[:, 0] < ranges[:, 1]
        if self.bins is None:
            bins = _default_bins(wide, budget)
        else:
            bins = counts(self.bins, "--bins")
            bins = for_each(bins * 2 if len(bins) == dimensions < len(wide) else bins, len(wide))
        if sum(bins) > _MOST_BINS or sum(map(math.log2, bins)) > _MOST_CELL_BITS:
            raise LimitError(
                f"a grid is limited to {_MOST_BINS:,} bins over all dimensions, and to "
                f"2^{_MOST_CELL_BITS} cells; use fewer --bins, or --quantiser nearest"
            )
        return bins


def counts(given: Any, option: str) -> list[int]:
    """Read one or more positive whole numbers.

    >>> counts("3, 8", "--bins"), counts(5, "--bins")
    ([3, 8], [5])
    """
    try:
        parts = given.split(",") if isinstance(given, str) else np.ravel(given).tolist()
        found = [float(part) for part in parts]
    except (TypeError, ValueError, OverflowError):
        found = []
    if not found or not all(each >= 1 and each.is_integer() for each in found):
        raise WindowqError(f"{option} takes positive whole numbers, like 8 or 3,8, not {given!r}")
    return [int(each) for each in found]


def _pairs(given: Any, option: str) -> list[Any]:
    """Read (low, high) pairs. An end that is left out, or is no bound at all, becomes NaN."""
    rows: list[Any]
    try:
        if isinstance(given, str):
            rows = [[end.strip() or "nan" for end in pair.split(":")] for pair in given.split(",")]
        else:
            rows = [(None, None) if pair is None else pair for pair in given]
        pairs = np.array(rows, np.float64, ndmin=2)
    except (TypeError, ValueError):
        pairs = np.empty(0)
    if pairs.shape[1:] != (2,):
        raise WindowqError(f"{option} takes LOW:HIGH,.. or (low, high) pairs, not {given!r}")
    return list(np.where(np.abs(pairs) < UNBOUNDED, pairs, np.nan))


def for_each(values: list[Any], dimensions: int, option: str = "--bins") -> list[Any]:
    """Repeat a single value for every dimension."""
    if len(values) not in (1, dimensions):
        raise WindowqError(
            f"{option} has {len(values)} entries for {dimensions} continuous dimensions; "
            "give one for each, or one for all"
        )
    return values * (dimensions // len(values))


def _default_bins(wide: Bools, budget: int) -> list[int]:
    """Share the budget out. Counts are even, so that a symmetric range has an edge at 0."""
    bins = [2 if each else 1 for each in wide]
    for axis in cycle(np.flatnonzero(wide)):
        more = bins[axis] + 2
        if more > _MOST_DEFAULT_BINS or math.prod(bins) // bins[axis] * more > budget:
            break
        bins[axis] = more
    return bins


def _sampled_range(column: Floats, low: float, high: float) -> tuple[float, float]:
    """Fill in the ends that are NaN with round numbers that hold most of a sample."""
    column = column[np.isfinite(column)]
    if len(column) == 0:
        raise WindowqError("no finite reading was found to take a range from: give --range")
    least, most = np.quantile(column, [_TAIL, 1 - _TAIL]).tolist()
    if least == most:
        least, most = float(column.min()), float(column.max())
    if math.isnan(low) and math.isnan(high) and -least < 3 * most and most < -3 * least:
        most = max(most, -least)  # the sign of such a quantity tends to matter
        least = -most
    if least < most:
        digits = 1 - math.floor(math.log10(most - least))
        least, most = round(least, digits), round(most, digits)
    low = float(np.fmin(least, high)) if math.isnan(low) else low
    return low, max(most, low) if math.isnan(high) else high


def _even_edges(ends: Floats, bins: int) -> Floats:
    steps = np.arange(1, bins)
    return _edges(ends, (ends[0] * (bins - steps) + ends[1] * steps) / bins)


def _quantile_edges(ends: Floats, bins: int, column: Floats) -> Floats:
    inside = column[(ends[0] <= column) & (column <= ends[1])]
    return _edges(ends, np.quantile(inside if len(inside) else ends, np.arange(1, bins) / bins))


def _edges(ends: Floats, cuts: Floats) -> Floats:
    """Return a dimension's edges. Cuts that coincide are merged, so equal ends make one cell."""
    low, high = ends
    return np.concatenate(([low], np.unique(cuts[(low < cuts) & (cuts < high)]), [high]))


def _farthest_points(sample: Floats, count: int, ranges: Floats) -> Nearest:
    """Pick points by Gonzalez's traversal, whose covering radius is at most twice the least."""
    if count > _MOST_POINTS:
        raise LimitError(f"--bins: {count:,} points are past the fixed limit of {_MOST_POINTS:,}")
    low, high = ranges.T
    scale = np.divide(1, high - low, out=np.zeros(len(low)), where=low < high)
    candidates = sample.clip(low, high)
    scaled = candidates * scale
    chosen = [int(np.square(scaled - scaled.mean(axis=0)).sum(axis=1).argmin())]
    distance = np.full(len(sample), np.inf)
    while len(chosen) < count:
        distance = np.minimum(distance, np.square(scaled - scaled[chosen[-1]]).sum(axis=1))
        if distance.max() == 0:
            break
        chosen.append(int(distance.argmax()))
    return Nearest(candidates[chosen], scale, low, high)


def _with_outliers(edges: Any, readings: Floats) -> Any:
    """Add a cell at an end where a gap of a cell's width parts a few readings from the rest.

    In a log those are often the failures, which a rule treats unlike their nearest neighbours.
    """
    edges, ordered = list(edges), np.unique(readings)
    middles, gaps = (ordered[1:] + ordered[:-1]) / 2, np.diff(ordered)
    parted = middles[gaps > edges[1] - edges[0]]
    for above in parted[parted > edges[-1]][:1]:
        edges[-1:] = above, ordered[-1]
    for below in parted[parted < edges[0]][-1:]:
        edges[:1] = ordered[0], below
    return edges
