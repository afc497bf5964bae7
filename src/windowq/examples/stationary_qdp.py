"""A finite MDP seen through an aggregation that is a QDP, and is not an MDP."""

import numpy as np

from windowq.core.model import Model

Q = np.array([[1.0, 0.8], [2.0, 3.0]])  # [shore, action]


def make(perturbation: float = 0.0, discount: float = 0.9) -> Model:
    """A ferry sees its shore, and not the tide, which sets the chance that a crossing succeeds.

    Each step pays Q(shore, action) - β E[v(next shore)], so Q* is the same at either tide. A
    `perturbation` is added to the reward for crossing at high tide, and taken from it at low tide.
    """
    tide = np.array([[0.9, 0.1], [0.2, 0.8]])
    stay, switch = np.eye(2), 1 - np.eye(2)
    crosses = np.diag([0.2, 0.9])
    transition = np.array(
        [
            np.kron(0.9 * stay + 0.1 * switch, tide),
            np.kron(switch, crosses @ tide) + np.kron(stay, (np.eye(2) - crosses) @ tide),
        ]
    )
    shore = np.repeat(np.eye(2), 2, axis=0)
    reward = shore @ Q - discount * (transition @ shore @ Q.max(axis=1)).T
    reward[:, 1] += perturbation * np.array([-1, 1, -1, 1])
    return Model(
        transition=transition,
        observation=shore,
        start_observation=shore,
        reward=reward,
        discount=discount,
        states=["west-low", "west-high", "east-low", "east-high"],
        actions=["wait", "cross"],
        observations=["west", "east"],
        name="example:stationary-qdp",
    )
