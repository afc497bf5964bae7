"""The upper bound's search: walk to where the bounds differ, add points there, and back them up."""

import numpy as np

from windowq.core.arrays import Csr, Floats, Ints
from windowq.core.model import Dynamics
from windowq.exact.optimum.beliefs import (
    Branches,
    Trail,
    belief_at,
    branch,
    expectation,
    expectations,
    largest,
    pick,
    record,
    uniform,
)
from windowq.exact.optimum.graph import Recipes, mixture_at
from windowq.exact.optimum.interpolation import Mixer, Points, fit, interpolate
from windowq.exact.optimum.plans import Plans, best_plan
from windowq.kernels.jit import inline, lean_kernel

LONGEST_MIXTURE = 200  # a longer one is used once: to keep it costs more than it brings


@lean_kernel
def descend(
    dynamics: Dynamics,
    discount: float,
    points: Points,
    plans: Plans,
    start: int,
    candidates: int,
    straying: float,
    depth: int,
    tolerance: float,
    negligible: float,
    trail: Trail,
    out: Branches,
    mix: Mixer,
    counter: Ints,
    scores: Floats,
) -> None:
    """Follow the upper bound's actions, and observations in proportion to their excess gap.

    With probability `straying`, go on from one of the points that bound the belief, since the
    bound there is what holds this one up.
    """
    no_hints = mix.point[:0]
    states, weights = belief_at(points.beliefs, start)
    action = largest(points.q[start])
    for _ in range(depth):
        if not record(trail, states, weights, negligible):
            return
        states, weights = belief_at(trail.beliefs, trail.length[0] - 1)
        trail.action[trail.length[0] - 1] = action
        tolerance /= discount
        count = branch(dynamics, states, weights, action, out)
        for k in range(count + 1):  # the last turn looks closely at the branch that is drawn
            chosen = k if k < count else pick(out.mass[:count], counter)
            if chosen < 0:
                return
            states, weights = belief_at(out.beliefs, chosen)
            wanted = 1 if k < count else candidates
            size = interpolate(points, states, weights, len(points.q), wanted, no_hints, mix)
            action = largest(mix.q)
            if k < count:
                low = best_plan(plans, states, weights, scores)[1]
                out.mass[k] = mix.q[action] - low - tolerance * out.mass[k]
        if uniform(counter) < straying:
            part = pick(mix.share[:size], counter)
            states, weights = belief_at(points.beliefs, mix.point[part])


@lean_kernel
def admit(points: Points, size: int, beliefs: Csr, alike: float, found: Ints, dense: Floats) -> int:
    """Find a point for each belief, adding one where none is alike. Return the new size."""
    for row in range(len(found)):
        states, weights = belief_at(beliefs, row)
        heaviest = states[largest(weights)]
        if len(states) == 1:
            found[row] = heaviest
            continue
        for i in range(len(states)):
            dense[states[i]] = weights[i]
        point = points.newest[heaviest]
        while point > 0 and fit(points, point, dense, alike) <= alike:
            point = points.older[point]
        for state in states:
            dense[state] = 0.0
        if point == 0:
            point, size = size, size + 1
            first = points.beliefs.first[point]
            points.beliefs.first[size] = first + len(states)
            for i in range(len(states)):
                points.beliefs.column[first + i] = states[i]
                points.beliefs.weight[first + i] = weights[i]
            expectations(points.q, states, weights, points.q[point])
            expectations(points.q, states, weights, points.flat[point])
            points.older[point], points.newest[heaviest] = points.newest[heaviest], point
        found[row] = point
    return size


@lean_kernel
def refine(
    dynamics: Dynamics,
    discount: float,
    points: Points,
    recipes: Recipes,
    visited: Ints,
    fresh: Ints,
    candidates: int,
    room: Ints,
    out: Branches,
    mix: Mixer,
    first: int,
    last: int,
) -> None:
    """Back up each visited point: the actions marked in `fresh`, then the best until it is fresh.

    New recipes go between room[0] and room[1]. No two threads have the same point or room.
    """
    corners, actions = dynamics.reward.shape
    for turn in range(first, last):
        point = visited[turn]
        q, place = points.q[point], recipes.place[point]
        states, weights = belief_at(points.beliefs, point)
        if point >= corners and place[actions] == 0:
            size = interpolate(points, states, weights, point, candidates, mix.point[:0], mix)
            for a in range(actions):
                q[a] = min(q[a], mix.q[a])
            end = _keep(recipes, room[0], room[1], mix, size)
            if end > 0:
                place[actions], room[0] = room[0], end
        action = 0
        while True:
            action = largest(fresh[turn])
            if fresh[turn, action] <= 0:
                action = largest(q)
                if fresh[turn, action] < 0:
                    break
            fresh[turn, action] = -1
            value = reward = expectation(dynamics.reward, action, states, weights)
            old, end = np.int64(place[action]), room[0] + 1
            hint = old + 1
            for k in range(branch(dynamics, states, weights, action, out)):
                hints = mix.point[:0]
                if old > 0:
                    hints = mixture_at(recipes, hint)[0]
                    hint += recipes.number[hint]
                after, chances = belief_at(out.beliefs, k)
                size = interpolate(points, after, chances, len(points.q), candidates, hints, mix)
                value += discount * mix.q[largest(mix.q)]
                if end > 0:
                    end = _keep(recipes, end, room[1], mix, size)
            if end > 0 and (old == 0 or value < q[action]):
                recipes.number[room[0]], recipes.amount[room[0]] = end - room[0], reward
                place[action], room[0] = room[0], end
            q[action] = min(q[action], value)
        if point >= corners:
            flat = points.flat[point]
            points.saving[point] = flat[largest(flat)] - q[largest(q)]


@inline
def _keep(recipes: Recipes, place: int, limit: int, mix: Mixer, size: int) -> int:
    """Write the mixture, and return the place after it, or 0 if it is not kept."""
    if size > LONGEST_MIXTURE or place + size >= limit:
        return 0
    recipes.number[place] = size + 1
    for j in range(size):
        recipes.number[place + 1 + j], recipes.amount[place + 1 + j] = mix.point[j], mix.share[j]
    return place + size + 1
