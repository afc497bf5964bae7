"""The forward-backward algorithm, for a hidden Markov model with the action as an input.

A step from the state i to the state j has the weight R(level | i) T(j | i) O(symbol | j), so

    α'(j) = O(j) Σ_i α(i) R(i) T(i, j),        β(i) = R(i) Σ_j T(i, j) O(j) β'(j).

Ours differs from the textbook's in two ways. A step only involves the states that can show the
symbols before and after it, and α is rescaled only when it is about to underflow.
"""

from typing import Any, NamedTuple

import numpy as np

from windowq.core.arrays import Floats, Ints
from windowq.kernels.jit import inline, kernel
from windowq.learning.hidden_model.vectors import (
    WIDTH,
    load,
    multiply_add,
    repeated,
    store,
    times,
    total,
)

_SMALL = 1e-60
_NEGLIGIBLE = 1e-3  # a posterior probability


class Addresses(NamedTuple):
    """For each kind of step, where its weights start. Each row is padded with zeros to WIDTH."""

    transition: Ints  # [source, target]
    transposed: Ints
    observation: Ints  # [target]
    reward: Ints  # [source]
    sources: Ints  # how many states it may leave
    targets: Ints


class _Trellis(NamedTuple):
    """Row t of `alpha` and `beta` is for the state before a piece's entry t."""

    alpha: Floats
    beta: Floats
    scale: Floats
    leaving: Floats  # α R
    arriving: Floats  # O β'
    stride: int


@kernel
def expected_counts(
    kind: Ints,
    reward: Floats,
    sheet: Ints,
    bounds: Ints,
    at: Addresses,
    weights: Floats,
    counts: Floats,
    paid: Floats,
) -> float:
    """Return the log-likelihood of some pieces, and add up the posterior of each cell.

    The counts of transitions are still to be multiplied by their weights. Unless they are empty,
    `paid` gets the posterior times the reward, and `sheet` shifts the place of each entry's counts.
    """
    trellis, likelihood = _trellis(bounds, at), 0.0
    for piece in range(len(bounds) - 1):
        first, end = bounds[piece], bounds[piece + 1]
        likelihood += _forward(kind, first, end, at, weights, trellis)
        for entry in range(end - 1, first - 1, -1):
            step, row = kind[np.uint64(entry)], (entry - first) * trellis.stride
            _backward(step, entry - first, at, weights, trellis)
            shift = sheet[entry] if len(sheet) else 0
            width, after = _padded(at.targets[step]), row + trellis.stride
            for j in range(0, width, WIDTH):
                alpha, beta = load(trellis.alpha, after + j), load(trellis.beta, after + j)
                _add(counts, shift + at.observation[step] + j, alpha, beta)
                arriving, cell = load(trellis.arriving, j), shift + at.transition[step] + j
                for i in range(at.sources[step]):
                    leaving = repeated(trellis.leaving[np.uint64(row + i)])
                    _add(counts, cell + i * width, leaving, arriving)
            for i in range(0, at.sources[step], WIDTH):
                alpha, beta = load(trellis.alpha, row + i), load(trellis.beta, row + i)
                _add(counts, shift + at.reward[step] + i, alpha, beta)
                if len(paid):
                    _add(paid, at.reward[step] + i, times(alpha, beta), repeated(reward[entry]))
    return likelihood


@kernel
def sampled_counts(
    kind: Ints,
    reward: Floats,
    uniform: Floats,
    bounds: Ints,
    at: Addresses,
    weights: Floats,
    counts: Floats,
    paid: Floats,
) -> None:
    """Draw the states from their posterior, the last first, and count the cells on that path."""
    trellis = _trellis(bounds, at)
    for piece in range(len(bounds) - 1):
        first, end = bounds[piece], bounds[piece + 1]
        _forward(kind, first, end, at, weights, trellis)
        row, states = (end - first) * trellis.stride, at.targets[kind[end - 1]]
        # A piece opens from a single state, so its first number is free for its last state.
        after = _drawn(trellis.alpha, row, trellis.beta, row, states, uniform[first])
        for entry in range(end - 1, first - 1, -1):
            step, row = kind[np.uint64(entry)], (entry - first) * trellis.stride
            states = at.sources[step]
            column = at.transposed[step] + after * _padded(states)
            before = _drawn(trellis.leaving, row, weights, column, states, uniform[entry])
            counts[np.uint64(at.transition[step] + before * _padded(at.targets[step]) + after)] += 1
            counts[np.uint64(at.observation[step] + after)] += 1
            counts[np.uint64(at.reward[step] + before)] += 1
            paid[np.uint64(at.reward[step] + before)] += reward[np.uint64(entry)]
            after = before


@inline
def _drawn(left: Floats, one: Any, right: Floats, other: Any, states: Any, uniform: Any) -> Any:
    """Draw i in proportion to left[one + i] * right[other + i], with no branch to mispredict."""
    masses = repeated(0.0)
    for i in range(0, states, WIDTH):
        masses = multiply_add(load(left, one + i), load(right, other + i), masses)
    rest, state = uniform * total(masses), 0
    for i in range(states - 1):
        rest -= left[np.uint64(one + i)] * right[np.uint64(other + i)]
        state += rest >= 0
    return state


@kernel
def merge_losses(
    kind: Ints, bounds: Ints, at: Addresses, weights: Floats, pairs: Ints, share: Floats
) -> Floats:
    """Estimate the log-likelihood that merging two states would lose, for all pairs at once.

    At each step in turn, the two pool their α, and go on as either one in proportion to its
    visits. Of the n states that a kind of step may leave, the pair (i, j) has the place
    `pairs[kind] + i n + j`, where `share` has i's part of their visits. Add (j, i) to (i, j).
    """
    trellis = _trellis(bounds, at)
    losses, ratio = np.zeros(len(share)), np.ones(len(share))
    for piece in range(len(bounds) - 1):
        first, end = bounds[piece], bounds[piece + 1]
        _forward(kind, first, end, at, weights, trellis)
        for entry in range(end - 1, first, -1):
            step, row = kind[entry], (entry - first) * trellis.stride
            _backward(step, entry - first, at, weights, trellis)
            _pool(trellis, row, at.sources[step], pairs[step], share, ratio, losses)
    for pair in range(len(share)):
        losses[pair] -= np.log(ratio[pair])
    return losses


@inline
def _pool(
    trellis: _Trellis, row: Any, states: Any, first: Any, share: Floats, ratio: Any, losses: Any
) -> None:
    for i in range(states):
        alpha, beta = trellis.alpha[row + i], trellis.beta[row + i]
        if alpha * beta < _NEGLIGIBLE:
            continue
        for j in range(states):
            other, pair = np.uint64(row + j), np.uint64(first + i * states + j)
            posterior = trellis.alpha[other] * trellis.beta[other]
            onward = share[pair] * beta + (1 - share[pair]) * trellis.beta[other]
            rest = max(1 - alpha * beta - posterior, _SMALL)
            once = posterior < _NEGLIGIBLE or j < i
            ratio[pair] *= rest + (alpha + trellis.alpha[other]) * onward if once else 1.0
            if not _SMALL < ratio[pair] < 1 / _SMALL:  # a product spares most of the logarithms
                losses[pair] -= np.log(ratio[pair])
                ratio[pair] = 1.0


@kernel
def _trellis(bounds: Ints, at: Addresses) -> _Trellis:
    rows, widest = 0, 0
    for piece in range(len(bounds) - 1):
        rows = max(rows, bounds[piece + 1] - bounds[piece] + 1)
    for step in range(len(at.targets)):
        widest = max(widest, at.targets[step])
    stride = _padded(widest)
    alpha, beta, leaving = np.empty(rows * stride), np.empty(rows * stride), np.empty(rows * stride)
    return _Trellis(alpha, beta, np.empty(rows), leaving, np.empty(stride), stride)


@inline
def _forward(
    kind: Ints, first: Any, end: Any, at: Addresses, weights: Floats, trellis: _Trellis
) -> float:
    """Fill α and the last β of a piece, and return its log-likelihood."""
    store(trellis.alpha, 0, repeated(1.0))
    likelihood, mass, row = 0.0, 1.0, 0
    for entry in range(first, end):
        step = kind[np.uint64(entry)]
        scale = 1.0
        if mass < _SMALL:
            likelihood += np.log(mass)
            scale = 1 / mass
        trellis.scale[np.uint64(entry - first)] = scale
        for i in range(0, at.sources[step], WIDTH):
            paying = load(weights, at.reward[step] + i)
            store(trellis.leaving, row + i, times(load(trellis.alpha, row + i), paying))
        width, masses = _padded(at.targets[step]), repeated(0.0)
        for j in range(0, width, WIDTH):
            cell = at.transition[step] + j
            moved = _product(trellis.leaving, row, at.sources[step], weights, cell, width)
            seen = times(load(weights, at.observation[step] + j), repeated(scale))
            store(trellis.alpha, row + trellis.stride + j, times(moved, seen))
            masses = multiply_add(moved, seen, masses)
        mass, row = total(masses), row + trellis.stride
    for j in range(0, trellis.stride, WIDTH):
        store(trellis.beta, row + j, repeated(1 / mass))
    return likelihood + np.log(mass)


@inline
def _backward(step: Any, time: Any, at: Addresses, weights: Floats, trellis: _Trellis) -> None:
    """Take β back over one step. It is scaled so that α β is the posterior."""
    row, scale = time * trellis.stride, repeated(trellis.scale[np.uint64(time)])
    for j in range(0, at.targets[step], WIDTH):
        seen = times(load(weights, at.observation[step] + j), scale)
        store(trellis.arriving, j, times(load(trellis.beta, row + trellis.stride + j), seen))
    width = _padded(at.sources[step])
    for i in range(0, width, WIDTH):
        cell = at.transposed[step] + i
        onward = _product(trellis.arriving, 0, at.targets[step], weights, cell, width)
        store(trellis.beta, row + i, times(onward, load(weights, at.reward[step] + i)))


@inline
def _product(vector: Floats, first: Any, rows: Any, matrix: Floats, cell: Any, width: Any) -> Any:
    """Return WIDTH columns of vector @ matrix. Two sums hide each other's latency."""
    even, odd = repeated(0.0), repeated(0.0)
    for i in range(0, rows - 1, 2):
        place = cell + i * width
        even = multiply_add(repeated(vector[np.uint64(first + i)]), load(matrix, place), even)
        factor = repeated(vector[np.uint64(first + i + 1)])
        odd = multiply_add(factor, load(matrix, place + width), odd)
    if rows & 1:
        factor = repeated(vector[np.uint64(first + rows - 1)])
        even = multiply_add(factor, load(matrix, cell + (rows - 1) * width), even)
    return multiply_add(odd, repeated(1.0), even)


@inline
def _add(counts: Floats, cell: Any, left: Any, right: Any) -> None:
    store(counts, cell, multiply_add(left, right, load(counts, cell)))


@inline
def _padded(states: Any) -> Any:
    return (states + WIDTH - 1) & -WIDTH
