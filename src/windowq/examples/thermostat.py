"""A continuous hidden state behind a noisy finite channel, where memory pays."""

from functools import cache
from typing import Any

from numba import njit

from windowq.core.simulator import Simulator
from windowq.kernels.jit import inline


def make(sensor_noise: float = 1.0, fuel: float = 0.05, discount: float = 0.95) -> Simulator:
    """Keep a room at 20 degrees, at a cost of the squared error a step, and `fuel` to heat.

    The room relaxes toward 14 degrees, or toward 26 if it is heated. The sensor adds
    `sensor_noise`, and then only says whether that is below 19, above 21, or between.
    """
    reset, step = _dynamics(float(sensor_noise), float(fuel))
    return Simulator(
        reset,
        step,
        actions=["off", "heat"],
        observations=["cold", "mild", "warm"],
        discount=discount,
        sense="cost",
        name="example:thermostat",
    )


@cache  # so that the same parameters are compiled once
def _dynamics(sensor_noise: float, fuel: float) -> tuple[Any, ...]:
    @inline
    def sense(reading: float) -> int:
        return (reading >= 19) + (reading > 21)

    def reset(rng: Any) -> tuple[float, int]:
        degrees = rng.uniform(16, 24)
        return degrees, sense(degrees + sensor_noise * rng.standard_normal())

    def step(degrees: float, heat: int, rng: Any) -> tuple[float, int, float, bool]:
        cost = (degrees - 20) ** 2 + fuel * heat
        degrees += 0.1 * (14 + 12 * heat - degrees) + 0.3 * rng.standard_normal()
        return degrees, sense(degrees + sensor_noise * rng.standard_normal()), cost, False

    return njit(reset), njit(step)
