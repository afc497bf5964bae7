"""Machine repair, in the form of Kara and Yüksel."""

from windowq.core.model import Model


def make(
    noise: float = 0.3,
    mending: float = 0.4,
    breaking: float = 0.3,
    repair_cost: float = 3.0,
    broken_cost: float = 8.0,
    discount: float = 0.8,
) -> Model:
    """A sensor shows whether a machine works, and is wrong with probability `noise` (ε).

    While we wait, it breaks with probability `breaking` (θ). A repair keeps it working, and
    mends it with probability `mending` (κ). A step of running it broken costs `broken_cost`, and
    a step of repair costs `repair_cost` in either state. With the defaults, window 0 repairs
    only when it looks broken, and each longer window loses less.
    """
    sensor = [[1 - noise, noise], [noise, 1 - noise]]
    return Model(
        transition=[[[1, 0], [breaking, 1 - breaking]], [[1 - mending, mending], [0, 1]]],
        observation=sensor,
        start_observation=sensor,
        reward=[[broken_cost, repair_cost], [0, repair_cost]],
        sense="cost",
        discount=discount,
        states=["broken", "working"],
        actions=["wait", "repair"],
        observations=["looks-broken", "looks-working"],
        name="example:machine-repair",
    )
