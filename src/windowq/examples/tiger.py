"""The Tiger problem of Kaelbling, Littman and Cassandra."""

import numpy as np

from windowq.core.model import Model


def make(accuracy: float = 0.85) -> Model:
    """A tiger is behind one of two doors. Listening costs 1, and is right with this `accuracy`.

    Opening its door costs 100, and opening the other pays 10. Either starts a new round.
    """
    shuffled = np.full((2, 2), 0.5)
    heard = [[accuracy, 1 - accuracy], [1 - accuracy, accuracy]]
    return Model(
        transition=[np.eye(2), shuffled, shuffled],
        observation=[heard, shuffled, shuffled],
        reward=[[-1, -100, 10], [-1, 10, -100]],
        discount=0.95,
        states=["tiger-left", "tiger-right"],
        actions=["listen", "open-left", "open-right"],
        observations=["tiger-left", "tiger-right"],
        name="example:tiger",
    )
