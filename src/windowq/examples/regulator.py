"""A bounded control problem in one dimension, with a known optimum."""

from functools import cache
from typing import Any

from numba import njit

from windowq.examples._diffusion import Diffusion, reflect
from windowq.kernels.jit import inline


def make(noise: float = 0.15, effort: float = 0.1, discount: float = 0.9) -> Diffusion:
    """Hold an unstable x in [-1, 1] near 0, at a cost of x² a step.

    It moves to 1.1 x + 0.05 plus `noise`. A push by 0.3 either way costs `effort`.
    """
    law, reset, step = _dynamics(float(noise), float(effort))
    return Diffusion(
        law,
        noise,
        reset=reset,
        step=step,
        actions=["left", "wait", "right"],
        bounds={"x": (-1, 1)},
        discount=discount,
        name="example:regulator",
    )


@cache  # so that the same parameters are compiled once
def _dynamics(noise: float, effort: float) -> tuple[Any, ...]:
    @inline
    def law(x: Any, action: int) -> tuple[Any, Any]:
        push = action - 1
        return 1.1 * x + 0.05 + 0.3 * push, x * x + effort * abs(push)

    def reset(rng: Any) -> tuple[float, float]:
        x = rng.uniform(-1, 1)
        return x, x

    def step(x: float, action: int, rng: Any) -> tuple[float, float, float, bool]:
        mean, cost = law(x, action)
        x = reflect(mean + noise * rng.standard_normal())
        return x, x, cost, False

    return law, njit(reset), njit(step)
