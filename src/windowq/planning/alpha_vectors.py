"""Alpha vectors: the value, in each state, of some policy that a controller could follow.

A set of them values the belief b at max α·b. Each part of the states has a matrix with a row for
each state and a column for each vector, so a sparse belief scores all vectors in a few passes.
"""

from typing import NamedTuple

import numpy as np

from windowq.core.arrays import Csr, Floats, Ints
from windowq.kernels.intrinsics import weighted_sums
from windowq.kernels.jit import inline, lean_kernel
from windowq.planning.beliefs import belief_at, largest
from windowq.planning.partition import Partition

NONE = -1  # in place of a vector

_WIDE, _NARROW = 32, 8  # vectors that are scored at a time
_wide_sums, _narrow_sums, _single_sum = map(weighted_sums, (_WIDE, _NARROW, 1))


class AlphaVectors(NamedTuple):
    """Every part's vectors, numbered together."""

    partition: Partition
    first: Ints  # part p has the vectors first[p] to first[p + 1]
    origin: Ints  # where each part's matrix begins in `values`
    values: Floats
    action: Ints  # the first action of each vector's policy
    negligible: float = 0.0  # of a belief's largest weight; lighter states do not choose a vector

    @classmethod
    def constant(cls, partition: Partition, counts: Ints, value: float) -> "AlphaVectors":
        """Make `counts[p]` vectors for part p, each worth `value` everywhere."""
        first = np.append(0, np.cumsum(counts))
        origin = np.append(0, np.cumsum(counts * partition.sizes))
        values, action = np.full(origin[-1], value), np.zeros(first[-1], np.int64)
        return cls(partition, first, origin, values, action)

    @classmethod
    def joined(cls, *pieces: tuple["AlphaVectors", Ints]) -> "AlphaVectors":
        """Collect some vectors from each of some sets. Their numbers must be in order of part."""
        first, parts = pieces[0][0], len(pieces[0][0].partition.sizes)
        counts = np.array([np.bincount(each.part[ids], minlength=parts) for each, ids in pieces])
        whole, shifts = cls.constant(first.partition, counts.sum(0), 0.0), counts.cumsum(0) - counts
        for (source, taken), count, shift in zip(pieces, counts, shifts, strict=True):
            copy_vectors(source, taken, np.append(0, np.cumsum(count)), whole, shift)
        return whole

    @property
    def part(self) -> Ints:
        """The part of each vector."""
        return np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))

    @property
    def width(self) -> float:
        """The number of vectors in a typical vector's part."""
        return float(np.square(np.diff(self.first)).sum() / max(len(self.action), 1))

    def with_slots(self, part: Ints, floor: float) -> tuple["AlphaVectors", Ints]:
        """Add a vector that is worth `floor` to each of these parts. Return their numbers too."""
        counts = np.diff(self.first)
        larger = self.constant(
            self.partition, counts + np.bincount(part, minlength=len(counts)), floor
        )
        copy_vectors(self, np.arange(len(self.action)), self.first, larger, 0 * counts)
        slot = self.first[part + 1] + np.argsort(np.argsort(part, kind="stable"))
        return larger._replace(negligible=self.negligible), slot

    def column(self, vector: int, part: int) -> Floats:
        """Return one vector's values on its part."""
        matrix = self.values[self.origin[part] : self.origin[part + 1]]
        return matrix[vector - self.first[part] :: self.first[part + 1] - self.first[part]]


@inline
def row_of(vectors: AlphaVectors, state: int) -> slice:
    """Return where `values` holds a state's value under each vector of its part."""
    part = vectors.partition.part[state]
    width = vectors.first[part + 1] - vectors.first[part]
    begin = vectors.origin[part] + (state - vectors.partition.first[part]) * width
    return slice(begin, begin + width)


class Scratch(NamedTuple):
    """One thread's room to score vectors."""

    scores: Floats
    rows: Ints  # where the rows of a belief's heavy states begin
    weights: Floats

    @classmethod
    def of(cls, vectors: AlphaVectors) -> "Scratch":
        states = len(vectors.partition.part)
        return cls(np.empty(len(vectors.action)), np.empty(states, np.int64), np.empty(states))


@inline
def best_vector(
    vectors: AlphaVectors, states: Ints, weights: Floats, scratch: Scratch, barred: int = NONE
) -> tuple[int, float]:
    """Return the best vector at a belief, and its exact value there."""
    part = vectors.partition.part[states[0]]
    first, width = vectors.first[part], vectors.first[part + 1] - vectors.first[part]
    if width <= (barred != NONE):
        return NONE, -np.inf
    origin = vectors.origin[part] - vectors.partition.first[part] * width
    cut, heavy = 0.0, np.uint64(0)
    if vectors.negligible > 0 and width > _WIDE:
        cut = vectors.negligible * weights[largest(weights)]
    for i in range(len(states)):
        scratch.rows[heavy], scratch.weights[heavy] = origin + states[i] * width, weights[i]
        heavy += np.uint64(weights[i] >= cut)
    rows, scores = scratch.rows[:heavy], scratch.scores[:width]
    if width >= _WIDE:
        for block in range(0, width, _WIDE):
            column = min(block, width - _WIDE)  # the last block overlaps the one before
            _wide_sums(vectors.values[column:], rows, scratch.weights, scores[column:])
    elif width >= _NARROW:
        for block in range(0, width, _NARROW):
            column = min(block, width - _NARROW)
            _narrow_sums(vectors.values[column:], rows, scratch.weights, scores[column:])
    else:
        for column in range(width):
            _single_sum(vectors.values[column:], rows, scratch.weights, scores[column:])
    if barred != NONE:
        scores[barred - first] = -np.inf
    best = largest(scores)
    value = scores[best]
    for i in range(len(states) if heavy < len(states) else 0):
        if weights[i] < cut:
            value += weights[i] * vectors.values[origin + states[i] * width + best]
    return first + best, value


@lean_kernel
def score(
    vectors: AlphaVectors,
    beliefs: Csr,
    best: Ints,
    value: Floats,
    scratch: Scratch,
    first: int,
    last: int,
) -> None:
    """Find the best vector at each belief, and its value. A vector that is in `best` is barred."""
    for i in range(first, last):
        states, weights = belief_at(beliefs, i)
        best[i], value[i] = best_vector(vectors, states, weights, scratch, best[i])


@lean_kernel
def copy_vectors(
    source: AlphaVectors, taken: Ints, bounds: Ints, target: AlphaVectors, shift: Ints
) -> None:
    """Copy the vectors taken[bounds[p]:bounds[p + 1]] of each part, from its column shift[p] on."""
    for state, part in enumerate(source.partition.part):
        old, new = (
            source.values[row_of(source, state)],
            target.values[row_of(target, state)][shift[part] :],
        )
        vectors, first = taken[bounds[part] : bounds[part + 1]], source.first[part]
        for k in range(len(vectors)):
            new[k] = old[vectors[k] - first]
            if state == source.partition.first[part]:
                target.action[target.first[part] + shift[part] + k] = source.action[vectors[k]]
