"""Random draws inside kernels: wyrand for bits, and alias tables for distributions.

A draw from NumPy's generator costs as much as the rest of a step.
"""

from typing import Any, NamedTuple

import numpy as np

from windowq.core.arrays import Csr, Floats, Ints
from windowq.kernels.intrinsics import folded_product
from windowq.kernels.jit import inline, kernel

_HALF = np.uint64(32)
_LOW = np.uint64(0xFFFFFFFF)


def counter_from(seed: np.random.SeedSequence) -> Ints:
    """Return the one-element array that holds a stream's counter between calls."""
    return seed.generate_state(1, np.uint64)


@inline
def random_bits(counter: Any) -> tuple[Any, Any, Any]:
    """Return the next counter and two independent 32-bit numbers, all as uint64."""
    counter += np.uint64(0xA0761D6478BD642F)
    bits = folded_product(counter, counter ^ np.uint64(0xE7037ED1A0B428DB))
    return counter, bits >> _HALF, bits & _LOW


class Alias(NamedTuple):
    """Walker's tables for each row of a stochastic matrix, exact to 2^-32."""

    first: Ints
    buckets: Ints  # flat uint32 triples: (threshold, outcome below it, outcome otherwise)

    @classmethod
    def of(cls, matrix: Csr) -> "Alias":
        buckets = np.empty((len(matrix.column), 3), np.uint32)
        longest = int(np.diff(matrix.first).max())
        _fill_buckets(matrix, buckets, np.empty(longest), np.empty(longest, np.int64))
        return cls(matrix.first, buckets.ravel())

    @classmethod
    def single(cls, outcomes: Ints, chances: Floats) -> "Alias":
        """Return the table whose only row draws these outcomes."""
        ends = np.array([0, len(outcomes)], np.uint32)
        return cls.of(Csr(ends, outcomes.astype(np.uint32), chances))


@inline
def draw(table: Alias, row: Any, bits: Any) -> Any:
    """Draw a column of an unsigned row, with 32 random bits and no branch."""
    first = np.uint64(table.first[row])
    scaled = bits * (np.uint64(table.first[row + np.uint64(1)]) - first)
    bucket = np.uint64(3) * (first + (scaled >> _HALF))
    above = np.uint64((scaled & _LOW) >= table.buckets[bucket])
    return np.uint64(table.buckets[bucket + np.uint64(1) + above])


@kernel
def _fill_buckets(matrix: Csr, buckets: Any, height: Any, waiting: Any) -> None:
    for row in range(len(matrix.first) - 1):
        first = np.int64(matrix.first[row])
        size = np.int64(matrix.first[row + 1]) - first
        # Short columns stack up from the front of `waiting`, and tall ones from its back.
        short, tall = 0, int(size)
        for index in range(size):
            height[index] = matrix.weight[first + index] * size
            buckets[first + index, 0] = 0
            buckets[first + index, 1] = buckets[first + index, 2] = matrix.column[first + index]
            if height[index] < 1:
                waiting[short] = index
                short += 1
            else:
                tall -= 1
                waiting[tall] = index
        while short > 0 and tall < size:
            taker, giver = waiting[short - 1], waiting[tall]
            buckets[first + taker, 0] = np.uint32(max(height[taker], 0.0) * 2.0**32)
            buckets[first + taker, 2] = matrix.column[first + giver]
            height[giver] -= 1 - height[taker]
            if height[giver] < 1:
                waiting[short - 1] = giver
                tall += 1
            else:
                short -= 1
