"""A bounded control problem in two dimensions, with a known optimum."""

from functools import cache
from typing import Any

from numba import njit

from windowq.examples._diffusion import Diffusion, reflect
from windowq.kernels.jit import inline

Place = tuple[float, float]


def make(
    noise: float = 0.12, swirl: float = 0.25, effort: float = 0.1, discount: float = 0.9
) -> Diffusion:
    """Keep a rover in [-1, 1]² near (0.4, 0.2), at a cost of its squared distance a step.

    A wind of strength `swirl` turns it about the origin. A move by 0.3 costs `effort`.
    """
    law, reset, step = _dynamics(float(noise), float(swirl), float(effort))
    return Diffusion(
        law,
        noise,
        reset=reset,
        step=step,
        actions=["wait", "east", "west", "north", "south"],
        bounds={"x": (-1, 1), "y": (-1, 1)},
        discount=discount,
        name="example:rover",
    )


@cache  # so that the same parameters are compiled once
def _dynamics(noise: float, swirl: float, effort: float) -> tuple[Any, ...]:
    @inline
    def law(x: Any, y: Any, action: int) -> tuple[Any, Any, Any]:
        east, north = (action == 1) - (action == 2), (action == 3) - (action == 4)
        cost = (x - 0.4) ** 2 + (y - 0.2) ** 2 + effort * (action != 0)
        return x - swirl * y + 0.3 * east, y + swirl * x + 0.3 * north, cost

    def reset(rng: Any) -> tuple[Place, Place]:
        place = rng.uniform(-1, 1), rng.uniform(-1, 1)
        return place, place

    def step(place: Place, action: int, rng: Any) -> tuple[Place, Place, float, bool]:
        x, y, cost = law(place[0], place[1], action)
        x, y = x + noise * rng.standard_normal(), y + noise * rng.standard_normal()
        place = reflect(x), reflect(y)
        return place, place, cost, False

    return law, njit(reset), njit(step)
