"""Which points the upper bound at the start rests on.

The interpolations make the points an MDP, whose value at the start is the bound. Lowering one
point's value lowers that by the point's discounted occupancy under the best actions. Walks through
the stored interpolations estimate it, at a small fraction of the cost of a trial.
"""

import numpy as np

from windowq.core.arrays import Floats, Ints
from windowq.core.model import Dynamics
from windowq.kernels.jit import inline, lean_kernel
from windowq.planning.beliefs import any_largest, belief_at, pick, uniform
from windowq.planning.point_based.informed_bound import Interpolations, mixture_at
from windowq.planning.point_based.interpolation import Points


@lean_kernel
def add_visits(
    dynamics: Dynamics,
    discount: float,
    points: Points,
    interpolations: Interpolations,
    starts: Ints,
    depth: int,
    counter: Ints,
    visits: Floats,
) -> None:
    """Walk from each start, and add the discounted visits to each point."""
    corners, actions = dynamics.reward.shape
    for point in starts:
        weight = 1.0
        for _ in range(depth):
            visits[point] += weight
            action = any_largest(points.q[point], counter)
            place = int(interpolations.place[point, action])
            if place > 0 or point < corners:
                weight *= discount
            else:  # the action is bounded by the point's own mixture, and no time passes
                place = int(interpolations.place[point, actions])
            if place > 0:
                point = _draw_point(interpolations, place, counter)
            else:
                targets, chances = belief_at(points.beliefs, point)
                if point < corners:
                    targets, chances = belief_at(dynamics.transition, action * corners + point)
                point = np.int64(targets[pick(chances, counter)])


@inline
def _draw_point(interpolations: Interpolations, place: int, counter: Ints) -> np.int64:
    """Draw from all the mixtures of an interpolation, whose shares add up to 1."""
    end, left, drawn = place + int(interpolations.number[place]), uniform(counter), np.int64(0)
    place += 1
    while place < end and left >= 0:
        members, shares = mixture_at(interpolations, place)
        for j in range(len(members)):
            if left >= 0:
                left, drawn = left - shares[j], np.int64(members[j])
        place += int(interpolations.number[place])
    return drawn
