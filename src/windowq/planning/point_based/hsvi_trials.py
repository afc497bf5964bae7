"""HSVI's trials: walk to where the bounds differ, add points there, and back them up."""

from typing import NamedTuple

from windowq.core.arrays import Csr, Floats, Ints
from windowq.core.model import Dynamics
from windowq.kernels.jit import inline, lean_kernel
from windowq.planning.alpha_vectors import AlphaVectors, Scratch, best_vector
from windowq.planning.beliefs import (
    Branches,
    Trail,
    any_largest,
    belief_at,
    branch,
    expectation,
    expectations,
    largest,
    pick,
    record,
    uniform,
)
from windowq.planning.point_based.informed_bound import Interpolations, mixture_at
from windowq.planning.point_based.interpolation import Mixture, Points, fit, interpolate

LONGEST_MIXTURE = 200  # a longer one is used once: to keep it costs more than it brings


class Trials(NamedTuple):
    """What each of some trials is to do."""

    start: Ints  # a point
    length: Ints  # in steps, at most
    jump_chance: Floats  # at each step
    tolerance: Floats  # the gap at its start that it need not narrow


@lean_kernel
def run_trials(
    dynamics: Dynamics,
    discount: float,
    points: Points,
    vectors: AlphaVectors,
    trials: Trials,
    first: int,
    last: int,
    candidates: int,
    negligible: float,
    trail: Trail,
    out: Branches,
    mix: Mixture,
    counter: Ints,
    scratch: Scratch,
) -> None:
    """Follow the upper bound's actions, and observations in proportion to their excess gap.

    A jump goes on from one of the points of which the belief is a mixture, since its bound can
    only fall when theirs do.
    """
    no_hints = mix.point[:0]
    for trial in range(first, last):
        start, length = trials.start[trial], trials.length[trial]
        states, weights = belief_at(points.beliefs, start)
        action, tolerance = any_largest(points.q[start], counter), trials.tolerance[trial]
        for step in range(length + 1):
            if not record(trail, states, weights, negligible):
                return
            states, weights = belief_at(trail.beliefs, trail.length[0] - 1)
            trail.action[trail.length[0] - 1] = action
            if step == length:
                break
            tolerance /= discount
            count, chosen, size = branch(dynamics, states, weights, action, out), -1, 0
            for k in range(count + 1):  # the last turn looks closely at the branch that is drawn
                chosen = k if k < count else pick(out.mass[:count], counter)
                if chosen < 0:
                    break
                states, weights = belief_at(out.beliefs, chosen)
                wanted = 1 if k < count else candidates
                size = interpolate(points, states, weights, len(points.q), wanted, no_hints, mix)
                action = largest(mix.q)
                if k < count:
                    low = best_vector(vectors, states, weights, scratch)[1]
                    out.mass[k] = mix.q[action] - low - tolerance * out.mass[k]
            if chosen < 0:
                break
            action = any_largest(mix.q, counter)
            if uniform(counter) < trials.jump_chance[trial]:
                piece = pick(mix.share[:size], counter)
                states, weights = belief_at(points.beliefs, mix.point[piece])


@lean_kernel
def admit(
    points: Points, size: int, beliefs: Csr, alike: float, growing: bool, found: Ints, dense: Floats
) -> int:
    """Write a point for each belief to `found`, and return the new number of points.

    A point p stands for the belief b if c p ≤ b in every state, for some c above `alike`. Where
    none does, b is added. If the points may not grow, its likeliest state's corner stands for it.
    """
    for row in range(len(found)):
        states, weights = belief_at(beliefs, row)
        heaviest = states[largest(weights)]
        if len(states) == 1:
            found[row] = heaviest
            continue
        for i in range(len(states)):
            dense[states[i]] = weights[i]
        point = points.newest[heaviest]
        while point > 0 and fit(points, point, dense, alike)[0] <= alike:
            point = points.older[point]
        for state in states:
            dense[state] = 0.0
        if point == 0 and not growing:
            point = heaviest
        elif point == 0:
            point, size = size, size + 1
            first = points.beliefs.first[point]
            points.beliefs.first[size] = first + len(states)
            for i in range(len(states)):
                points.beliefs.column[first + i] = states[i]
                points.beliefs.weight[first + i] = weights[i]
            expectations(points.q, states, weights, points.q[point])
            points.top[point] = expectations(points.q, states, weights, points.flat[point])
            points.older[point], points.newest[heaviest] = points.newest[heaviest], point
        found[row] = point
    return size


@lean_kernel
def refine(
    dynamics: Dynamics,
    discount: float,
    points: Points,
    interpolations: Interpolations,
    visited: Ints,
    taken: Ints,
    candidates: int,
    room: Ints,
    out: Branches,
    mix: Mixture,
    first: int,
    last: int,
) -> None:
    """Back up the actions taken at each visited point, then others until the best is up to date.

    New interpolations go between room[0] and room[1]. No two lanes share a point or room.
    """
    corners, actions = dynamics.reward.shape
    for turn in range(first, last):
        point, pending = visited[turn], taken[turn]
        q = points.q[point]
        placed = point < corners or interpolations.place[point, actions] > 0
        while True:
            action = largest(pending) if placed else actions
            if placed and pending[action] <= 0:
                action = largest(q)
            if placed and pending[action] < 0:
                break
            if placed:
                pending[action] = -1
            placed = True
            if point < corners:
                targets = belief_at(dynamics.transition, action * corners + point)[0]
                if len(targets) == 1:
                    continue  # it leads to a corner, which sweeps take care of
            states, weights = belief_at(points.beliefs, point)
            beliefs, rows, before, reward = points.beliefs, range(point, point + 1), point, 0.0
            if action < actions:
                beliefs, before = out.beliefs, len(points.q)
                rows = range(branch(dynamics, states, weights, action, out))
                reward = expectation(dynamics.reward, action, states, weights)
            old, end, value = int(interpolations.place[point, action]), room[0] + 1, reward
            hint = old + 1
            for row in rows:
                hints = mix.point[:0]
                if old > 0:
                    hints = mixture_at(interpolations, hint)[0]
                    hint += interpolations.number[hint]
                states, weights = belief_at(beliefs, row)
                size = interpolate(points, states, weights, before, candidates, hints, mix)
                value += discount * mix.q[largest(mix.q)]
                if end > 0:
                    end = _keep(interpolations, end, room[1], mix, size)
            if end > 0 and (old == 0 or value < q[action]):
                interpolations.number[room[0]], interpolations.amount[room[0]] = (
                    end - room[0],
                    reward,
                )
                interpolations.place[point, action], room[0] = room[0], end
            if action < actions:
                q[action] = min(q[action], value)
            else:
                for a in range(actions):
                    q[a] = min(q[a], mix.q[a])
        points.top[point] = q[largest(q)]


@inline
def _keep(interpolations: Interpolations, place: int, limit: int, mix: Mixture, size: int) -> int:
    """Write the mixture, and return the place after it, or 0 if it is not kept."""
    if size > LONGEST_MIXTURE or place + size >= limit:
        return 0
    interpolations.number[place] = size + 1
    for j in range(size):
        interpolations.number[place + 1 + j], interpolations.amount[place + 1 + j] = (
            mix.point[j],
            mix.share[j],
        )
    return place + size + 1
