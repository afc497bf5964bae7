"""An upper bound at any belief, from upper bounds on Q at some points.

Q*(·, a) is convex, so any way of writing a belief as a mixture of points bounds it from above,
for every action at once. The corners of the simplex alone give the fast informed bound, and one
more point gives the sawtooth bound. Here the best sawtooth points enter a small linear program.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from windowq.core.arrays import Csr, Floats, Ints, Sparse, grown
from windowq.core.model import Model
from windowq.kernels.jit import inline
from windowq.planning.beliefs import belief_at, expectations, largest
from windowq.planning.point_based.simplex import maximise

MOST_CANDIDATES = 64
ROUNDING = 1e-13  # the share of a state's weight that a mixture may leave out


class Points(NamedTuple):
    """Beliefs with upper bounds on their Q-values. Point s is the corner of state s."""

    beliefs: Csr
    q: Floats
    flat: Floats  # Q as the corners alone bound it; it only guides the choice of points
    top: Floats  # max q
    newest: Ints  # by state: the last point that is heaviest there, or 0
    older: Ints  # by point: the one before it in that list, or 0

    @classmethod
    def of(cls, q: Floats) -> "Points":
        """Begin with the corners."""
        corners = Csr.of(sparse.eye_array(len(q), format="csr"))
        newest, older = np.zeros((2, len(q)), np.int64)
        return cls(corners, q, np.zeros(q.shape), np.zeros(len(q)), newest, older)

    def with_room(self, size: int, beliefs: Sparse) -> "Points":
        """Return the first `size` points, with room to add these beliefs."""
        first, column, weight = self.beliefs
        rows, entries = size + beliefs.shape[0], int(first[size]) + beliefs.nnz
        more = Csr(grown(first, rows + 1), grown(column, entries), grown(weight, entries))
        q, flat, top = (grown(table, rows) for table in (self.q, self.flat, self.top))
        return Points(more, q, flat, top, self.newest, grown(self.older, rows))

    def with_own_bounds(self, size: int) -> "Points":
        """Return the first `size` points, with a copy of the bounds that a backup lowers."""
        return self._replace(q=self.q[:size].copy(), top=self.top[:size].copy())


class Mixture(NamedTuple):
    """One thread's working space. The result is in `point`, `share` and `q`."""

    point: Ints
    share: Floats
    q: Floats
    candidate: Ints
    merit: Floats
    solution: Floats
    dense: Floats  # by state; all zero between calls
    row: Ints  # by state
    used: Floats
    tableau: Floats
    name: Ints

    @classmethod
    def of(cls, model: Model, support: int) -> "Mixture":
        """Make room for beliefs on up to `support` states."""
        states, actions, columns = len(model.states), len(model.actions), MOST_CANDIDATES + 2
        return cls(
            point=np.empty(support + columns, np.uint32),
            share=np.empty(support + columns),
            q=np.empty(actions),
            candidate=np.empty(columns, np.int64),
            merit=np.empty(columns),
            solution=np.empty(columns),
            dense=np.zeros(states),
            row=np.zeros(states, np.uint32),
            used=np.empty(support),
            tableau=np.empty((support + actions + 1) * columns),
            name=np.empty(support + actions + columns, np.int64),
        )


@inline
def fit(points: Points, point: int, dense: Floats, enough: float) -> tuple[float, int]:
    """Return how much of a point fits under the weights, and which of its states limits that.

    The answer is rough if it is no more than `enough`.
    """
    states, weights = belief_at(points.beliefs, point)
    amount, limit = np.inf, 0
    for i in range(len(states)):
        if dense[states[i]] < amount * weights[i]:
            amount, limit = dense[states[i]] / weights[i], i
            if amount <= enough:
                break
    return amount, limit


@inline
def interpolate(
    points: Points,
    states: Ints,
    weights: Floats,
    before: int,
    wanted: int,
    hints: Ints,
    mix: Mixture,
) -> int:
    """Write a belief as a mixture of points below `before`, and return how many there are.

    The `wanted` best sawtooth points are tried, and the hints.
    """
    for i in range(len(states)):
        mix.dense[states[i]], mix.row[states[i]], mix.used[i] = weights[i], i, 0.0
    expectations(points.q, states, weights, mix.q)
    count = _shortlist(points, states, before, wanted, hints, mix)
    if count > 0:
        _weigh(points, len(states), count, mix)

    # Whatever the program's rounding, the mixture must add up to the belief.
    size, scale = 0, 1.0
    for j in range(count):
        if mix.solution[j] > 0:
            mix.point[size], mix.share[size] = mix.candidate[j], mix.solution[j]
            size += 1
            members, pieces = belief_at(points.beliefs, mix.candidate[j])
            for i in range(len(members)):
                mix.used[mix.row[members[i]]] += mix.solution[j] * pieces[i]
    for i in range(len(states)):
        if scale * mix.used[i] > weights[i]:
            scale = weights[i] / mix.used[i]
    for j in range(size):
        mix.share[j] *= scale
    for i in range(len(states)):
        left = weights[i] - scale * mix.used[i]
        if left > ROUNDING * weights[i]:
            mix.point[size], mix.share[size] = states[i], left
            size += 1
        mix.dense[states[i]] = 0.0
    expectations(points.q, mix.point[:size], mix.share[:size], mix.q)
    return size


@inline
def _shortlist(
    points: Points, states: Ints, before: int, wanted: int, hints: Ints, mix: Mixture
) -> int:
    """Rank points by their sawtooth saving, add the hints, and return how many there are.

    In few dimensions points crowd, and the best could all lie to one side of the belief. So
    there each side, named by the state that limits the fit, has a ranking of its own.
    """
    sides = len(states) if 3 * len(states) <= wanted else 1
    each, bar = wanted // sides, 0.0
    action = largest(mix.q)  # against one plane the saving is concave: near points rank first
    for j in range(wanted):
        mix.merit[j] = 0.0
    for state in states:
        point = points.newest[state]
        while point > 0:
            saving = points.flat[point, action] - points.top[point]
            if saving > 0 and point < before:
                amount, limit = fit(points, point, mix.dense, bar / saving)
                top = limit % sides * each if sides > 1 else 0
                place = top + each - 1
                if amount > bar / saving and amount * saving > mix.merit[place]:
                    while place > top and mix.merit[place - 1] < amount * saving:
                        mix.merit[place] = mix.merit[place - 1]
                        mix.candidate[place] = mix.candidate[place - 1]
                        place -= 1
                    mix.merit[place], mix.candidate[place] = amount * saving, point
                    bar = mix.merit[each - 1] if sides == 1 else 0.0
            point = points.older[point]
    count = 0
    for j in range(wanted):
        if mix.merit[j] > 0:
            mix.merit[count], mix.candidate[count] = mix.merit[j], mix.candidate[j]
            count += 1
    for hint in hints:
        new = hint >= len(mix.dense) and count < MOST_CANDIDATES
        for j in range(count):
            new &= mix.candidate[j] != hint
        if new:
            mix.candidate[count] = hint
            count += 1
    return count


@inline
def _weigh(points: Points, support: int, count: int, mix: Mixture) -> None:
    """Find the candidates' shares w that lower max_a q(a) by the most, u.

    Maximise u subject to Σ w_j b_j ≤ b and u - Σ w_j (flat_j(a) - q_j(a)) ≤ max q - q(a).
    """
    actions = len(mix.q)
    rows = support + actions
    height = rows + 1
    tableau = mix.tableau
    for entry in range((count + 2) * height):
        tableau[entry] = 0.0
    unit = mix.merit[0] if mix.merit[0] > 0 else 1.0
    for j in range(count):
        point = mix.candidate[j]
        amount = mix.merit[j] = fit(points, point, mix.dense, 0.0)[0]
        members, pieces = belief_at(points.beliefs, point)
        for i in range(len(members)):
            tableau[j * height + mix.row[members[i]]] = amount * pieces[i] / mix.dense[members[i]]
        for a in range(actions):
            progress = points.flat[point, a] - points.q[point, a]
            tableau[j * height + support + a] = -amount * progress / unit
    drop, bound, top = count * height, (count + 1) * height, mix.q[largest(mix.q)]
    for i in range(support):
        tableau[bound + i] = 1.0
    for a in range(actions):
        tableau[drop + support + a] = 1.0
        tableau[bound + support + a] = (top - mix.q[a]) / unit
    tableau[drop + rows] = -1.0
    maximise(tableau, rows, count + 1, mix.name, mix.solution)
    for j in range(count):
        mix.solution[j] = min(mix.solution[j], 1.0) * mix.merit[j]
