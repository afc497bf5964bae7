"""Seeded MDPs and QDPs, chosen to tempt a test into a false refutation."""

import numpy as np

from windowq.core.model import Model


def mdp(seed: int, states: int = 5, concentration: float = 1.0, stay: float = 0.0) -> Model:
    """Fully observed. A low `concentration` makes some steps and states rare."""
    random = np.random.default_rng(seed)
    moves = random.dirichlet(np.full(states, concentration), (2, states))
    moves = stay * np.eye(states) + (1 - stay) * moves
    return Model(moves, reward=random.normal(size=(states, 2)), discount=0.9)


def lottery(seed: int, chance: float = 0.002) -> Model:
    """An MDP with skewed rewards: an unseen coin, tossed at each step, rarely pays a jackpot."""
    seen = mdp(seed, 3)
    coin = np.array([1 - chance, chance])
    moves = [np.kron(matrix.toarray(), np.tile(coin, (2, 1))) for matrix in seen.transition]
    reward = np.kron(seen.reward, [[1], [1 / chance]])
    classes = np.repeat(np.eye(3), 2, axis=0)
    start = np.kron(seen.start, coin)
    return Model(moves, classes, reward, 0.9, start, start_observation=classes)


def qdp(
    seed: int,
    classes: int = 3,
    copies: int = 3,
    concentration: float = 0.3,
    discount: float = 0.9,
    foregone: int = 0,
    tied: bool = False,
) -> Model:
    """Hidden copies of each class move differently, and their rewards make up for it.

    Under the first `foregone` actions the copy fixes the next class, so true residuals have no
    variance. Beside an action that has some, only errors of the fitted table are left in them.
    """
    random, states = np.random.default_rng(seed), classes * copies
    member = np.repeat(np.eye(classes), copies, axis=0)
    moves = random.dirichlet(np.full(states, concentration), (2, states))
    for law in moves[:foregone]:
        law[:] = (law + 1e-3) * member.T[random.integers(classes, size=states)]
        law /= law.sum(axis=1, keepdims=True)
    q = random.normal(size=(classes, 1 if tied else 2)) * np.ones(2)
    reward = member @ q - discount * (moves @ member @ q.max(axis=1)).T
    return Model(moves, member, reward, discount, start_observation=member)


def gamble(seed: int, chance: float = 0.002) -> Model:
    """A QDP whose reward is 0 after one action, and a fair but very skewed bet after the other."""
    reward = np.repeat([[0], [-1], [1 / chance - 1]], 2, axis=1) + seed % 3
    moves = np.array([[[1, 0, 0]] * 3, [[0, 1 - chance, chance]] * 3])
    blind = np.ones((3, 1))
    return Model(moves, blind, reward, 0.9, [1, 0, 0], start_observation=blind)
