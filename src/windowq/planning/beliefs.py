"""Sparse beliefs: where they start, what follows them, and paths through them.

A belief is a slice of states and a slice of weights. Both bounds are homogeneous in the weights,
so a successor stays unnormalised, and its mass is the probability of its observation.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from windowq.core.arrays import Csr, Floats, Ints, Sparse
from windowq.core.model import Dynamics, Model
from windowq.kernels.draws import random_bits
from windowq.kernels.jit import inline


class Branches(NamedTuple):
    """The successors of one belief under one action: a row for each observation that can occur."""

    beliefs: Csr
    symbol: Ints
    mass: Floats
    predicted: Floats  # by state; all zero between calls
    reached: Ints
    cursor: Ints  # by symbol; all zero between calls

    @classmethod
    def of(cls, model: Model) -> "Branches":
        """Make room for any belief of the model."""
        states, symbols = len(model.states), len(model.observations)
        rows = no_beliefs(symbols, max(channel.nnz for channel in model.observation))
        symbol, cursor = np.zeros((2, symbols), np.uint32)
        reached = np.zeros(states + 1, np.uint32)
        return cls(rows, symbol, np.zeros(symbols), np.zeros(states), reached, cursor)


class Trail(NamedTuple):
    """Normalised beliefs in the order that walks met them, and the action taken at each."""

    beliefs: Csr
    action: Ints
    length: Ints  # one number
    full: Ints  # one flag; a narrower belief might still fit, but the clock would choose which

    @classmethod
    def of(cls, beliefs: int, entries: int) -> "Trail":
        """Make an empty trail with this much room."""
        length, full = np.zeros((2, 1), np.int64)
        return cls(no_beliefs(beliefs, entries), np.zeros(beliefs, np.int64), length, full)

    def matrix(self, states: int) -> Sparse:
        """Return the beliefs as rows."""
        return self.beliefs.as_scipy(states, int(self.length[0]))


def no_beliefs(rows: int, entries: int) -> Csr:
    """Make room for beliefs."""
    return Csr(np.zeros(rows + 1, np.uint32), np.empty(entries, np.uint32), np.empty(entries))


def first_beliefs(model: Model) -> tuple[Ints, Sparse, Floats]:
    """Return each first symbol, the belief after it, and its probability."""
    states, symbols, joint = model.first_step
    symbols, row = np.unique(symbols, return_inverse=True)
    chance = np.bincount(row, joint)
    shape = (len(chance), len(model.states))
    beliefs = sparse.csr_array((joint / chance[row], (row, states)), shape=shape)
    return symbols, beliefs, chance.astype(float)


@inline
def belief_at(beliefs: Csr, row: int) -> tuple[Ints, Floats]:
    """Return the states and the weights of one row. These views are for lean kernels only."""
    first, last = beliefs.first[row], beliefs.first[row + 1]
    return beliefs.column[first:last], beliefs.weight[first:last]


@inline
def expectation(table: Floats, column: int, states: Ints, weights: Floats) -> float:
    """Return the weighted sum of table[state, column]."""
    total = 0.0
    for i in range(len(states)):
        total += weights[i] * table[states[i], column]
    return total


@inline
def expectations(table: Floats, rows: Ints, weights: Floats, totals: Floats) -> float:
    """Fill `totals` with the weighted sum of the table's rows. Return the largest."""
    for column in range(len(totals)):
        totals[column] = 0.0
    for i in range(len(rows)):
        row, weight = rows[i], weights[i]
        for column in range(len(totals)):
            totals[column] += weight * table[row, column]
    return totals[largest(totals)]


@inline
def largest(values: Floats) -> int:
    """Return the first position of the largest value."""
    best, top = 0, values[0]
    for i in range(len(values)):
        if values[i] > top:
            best, top = i, values[i]
    return best


@inline
def uniform(counter: Ints) -> float:
    """Draw a number in [0, 1), and advance the stream."""
    counter[0], bits, _ = random_bits(counter[0])
    return bits * 2.0**-32


@inline
def any_largest(q: Floats, counter: Ints) -> int:
    """Draw one of the best actions. Ties are common, since interpolation minimises max Q."""
    best, ties = largest(q), 0
    least = q[best] - 1e-9 * abs(q[best])
    for action in range(len(q)):
        if q[action] >= least:
            ties += 1
            best = action if ties == 1 or ties * uniform(counter) < 1 else best
    return best


@inline
def pick(weights: Floats, counter: Ints) -> int:
    """Draw a position in proportion to its weight. -1 if no weight is positive."""
    total = 0.0
    for weight in weights:
        total += max(weight, 0.0)
    left, chosen = total * uniform(counter), -1
    for i in range(len(weights)):
        if weights[i] > 0 and left >= 0:
            left, chosen = left - weights[i], i
    return chosen


@inline
def predict(transition: Csr, states: Ints, weights: Floats, offset: int, out: Branches) -> int:
    """Move a belief into `out.predicted`, by the rows from `offset`. Return how many it reached."""
    reached = 0
    for i in range(len(states)):
        targets, chances = belief_at(transition, offset + states[i])
        for j in range(len(targets)):
            flow, before = weights[i] * chances[j], out.predicted[targets[j]]
            out.reached[reached] = targets[j]  # kept only if it is new, which spares a branch
            reached += (before == 0) & (flow > 0)
            out.predicted[targets[j]] = before + flow
    return reached


@inline
def branch(dynamics: Dynamics, states: Ints, weights: Floats, action: int, out: Branches) -> int:
    """Fill `out` with the belief's successors under the action, and return their number."""
    observation, offset, count = dynamics.observation, action * len(out.predicted), 0
    reached = predict(dynamics.transition, states, weights, offset, out)
    for state in out.reached[:reached]:
        for symbol in belief_at(observation, offset + state)[0]:
            if out.cursor[symbol] == 0:
                out.symbol[count] = symbol
                count += 1
            out.cursor[symbol] += 1
    first = out.beliefs.first
    for k in range(count):
        first[k + 1] = first[k] + out.cursor[out.symbol[k]]
        out.cursor[out.symbol[k]] = first[k]

    for state in out.reached[:reached]:
        symbols, chances = belief_at(observation, offset + state)
        for j in range(len(symbols)):
            place = out.cursor[symbols[j]]
            out.beliefs.column[place] = state
            out.beliefs.weight[place] = out.predicted[state] * chances[j]
            out.cursor[symbols[j]] += 1
        out.predicted[state] = 0.0
    for k in range(count):
        out.cursor[out.symbol[k]] = 0
        mass = 0.0
        for weight in belief_at(out.beliefs, k)[1]:
            mass += weight
        out.mass[k] = mass
    return count


@inline
def record(trail: Trail, states: Ints, weights: Floats, negligible: float) -> bool:
    """Append a belief without states that together hold a negligible share. False if full."""
    beliefs, row = trail.beliefs, trail.length[0]
    first = last = np.int64(beliefs.first[row])
    if trail.full[0] or row == len(trail.action) or first + len(states) > len(beliefs.weight):
        trail.full[0] = 1
        return False
    cut = negligible * weights[largest(weights)] / len(states)
    kept = 0.0
    for i in range(len(states)):
        if weights[i] > cut:
            beliefs.column[last], beliefs.weight[last] = states[i], weights[i]
            kept += weights[i]
            last += 1
    for entry in range(first, last):
        beliefs.weight[entry] /= kept
    beliefs.first[row + 1] = last
    trail.length[0] += 1
    return True
