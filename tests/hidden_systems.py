"""Systems whose hidden states a fit should find, and a plain forward pass to judge it by."""

import numpy as np

from windowq.core.model import Model
from windowq.core.steps import BEGIN, Block
from windowq.learning.exploration import Schedule
from windowq.sources.behaviour import Behaviour
from windowq.sources.model_source import ModelSource


def random_steps(model, steps, seed=0):
    """Blocks of uniformly random steps, which restart with probability 1 - discount."""
    uniform = Behaviour.uniform(len(model.actions))
    schedule = Schedule(ModelSource(model), uniform, steps, 1 - model.discount, seed)
    return [block.copy() for block in schedule.blocks()]


def observation_likelihood(model, blocks):
    """The mean log-probability of each observation after an action, by Bayes' rule."""
    T, O = (np.array([m.toarray() for m in part]) for part in (model.transition, model.observation))
    whole = Block.of(*(np.concatenate([block[field] for block in blocks]) for field in range(3)))
    lanes, total = blocks[0].lanes, 0.0
    for lane in range(lanes):
        for action, symbol in zip(
            whole.action[lane::lanes], whole.symbol[lane::lanes], strict=True
        ):
            if action == BEGIN:
                seen = model.start_observation.toarray()[:, symbol] if model.observed_start else 1
                belief = model.start * seen
            else:
                belief = belief @ T[action] * O[action, :, symbol]
                total += np.log(belief.sum())
            belief /= belief.sum()
    return total / whole.steps


def t_maze(length, noise=0.2):
    """The first cell shows which arm pays. The corridor shows one of two marks, at random."""
    cells = length + 2  # the start, the corridor and the junction
    T, R = np.zeros((3, 2, cells, 2, cells)), np.zeros((2, cells, 3))
    O = np.zeros((2, cells, 5))
    for goal, cell in np.ndindex(2, cells):
        T[0, goal, cell, goal, min(cell + 1, cells - 1)] = 1
        T[1:, goal, cell, goal, cell] = cell < cells - 1
        O[goal, cell, 2:4] = (1 - noise, noise) if cell % 2 else (noise, 1 - noise)
    T[1:, :, -1, :, 0] = 0.5
    R[0, -1, 1:], R[1, -1, 1:] = (4, -4), (-4, 4)
    O[:, 0], O[:, -1] = np.eye(5)[:2], np.eye(5)[4]
    O = O.reshape(-1, 5)
    return Model(
        list(T.reshape(3, 2 * cells, -1)), O, R.reshape(-1, 3), 0.98,
        np.kron([0.5, 0.5], np.eye(cells)[0]), start_observation=O,
        actions=["on", "left", "right"], observations=["go left", "go right", "a", "b", "junction"],
    )  # fmt: skip


def bakker_maze(length, marks=4, discount=0.98):
    """Bakker's T-maze. The corridor can be walked both ways, and shows a mark at random.

    A wall or the wrong arm costs 0.1, and the right arm pays 4. Either arm ends the episode.
    """
    cells, actions = length + 2, ["north", "south", "east", "west"]
    end = 2 * cells
    T, R, O = (
        np.zeros((4, end + 1, end + 1)),
        np.zeros((end + 1, 4)),
        np.zeros((end + 1, marks + 4)),
    )
    T[:, end, end] = O[end, -1] = 1
    for goal, cell, action in np.ndindex(2, cells, 4):
        state, turns = goal * cells + cell, cell == cells - 1 and action < 2
        move = np.clip(cell + (0, 0, 1, -1)[action], 0, cells - 1) - cell
        T[action, state, end if turns else state + move] = 1
        R[state, action] = 4 if turns and action == goal else -0.1 * (move == 0)
        shown = goal if cell == 0 else 2 if cell == cells - 1 else slice(3, -1)
        O[state, shown] = 1
    O /= O.sum(axis=1, keepdims=True)
    return Model(
        list(T), O, R, discount, np.isin(np.arange(end + 1), (0, cells)) / 2,
        start_observation=O, actions=actions,
        observations=["go north", "go south", "junction", *map(str, range(marks)), "end"],
    )  # fmt: skip


def heaven_and_hell(arm):
    """Thrun's problem, with every passage `arm` cells long. Only a priest knows which arm pays."""
    line = range(1, arm + 1)
    places = [(0, y) for y in range(-1, arm + 1)] + [(x, -1) for x in line]
    places += [(side * x, arm) for side in (-1, 1) for x in line]
    size, home, priest = len(places), places.index((0, 0)), places.index((arm, -1))
    T, R = np.zeros((4, 2, size, 2, size)), np.zeros((2, size, 4))
    for heaven, here, action in np.ndindex(2, size, 4):
        (x, y), (right, up) = places[here], ((0, 1), (0, -1), (1, 0), (-1, 0))[action]
        if y == arm == abs(x):
            T[action, heaven, here, :, home] = 0.5
            R[heaven, here] = 1 if (x > 0) == heaven else -1
        else:
            there = (x + right, y + up)
            T[action, heaven, here, heaven, places.index(there) if there in places else here] = 1
    shown = np.tile(np.arange(size), 2)
    shown[size + priest] = size
    return Model(
        list(T.reshape(4, 2 * size, -1)), np.eye(size + 1)[shown], R.reshape(-1, 4), 0.99,
        np.kron([0.5, 0.5], np.eye(size)[home]), actions=["north", "south", "east", "west"],
    )  # fmt: skip


def channels():
    """Two radio channels are each free or busy for a while. Sending shows how the used one is."""
    own = np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([[0.8, 0.2], [0.1, 0.9]])
    heard, busy = np.array([[0.9, 0.1], [0.15, 0.85]]), np.array([[0, 0, 1, 1], [0, 1, 0, 1]])
    return Model(
        [np.kron(*own)] * 3, [heard[busy[0]], heard[busy[1]], np.full((4, 2), 0.5)],
        np.c_[1 - 2 * busy[0], 2 - 3 * busy[1], np.zeros(4)], 0.95,
        actions=["first", "second", "rest"], observations=["clear", "noisy"],
    )  # fmt: skip


def queue(room=6):
    """The length of a queue is seen, and whether it is the rush hour is not."""
    hours, size = np.array([[0.95, 0.05], [0.1, 0.9]]), room + 1
    T, R = np.zeros((2, 2, size, 2, size)), np.zeros((2, size, 2))
    for hour, length, fast in np.ndindex(R.shape):
        arrives, leaves = (0.15, 0.8)[hour], (0.3, 0.8)[fast]
        R[hour, length, fast] = length + 3 * fast
        for comes, goes in np.ndindex(2, 2):
            chance = (arrives if comes else 1 - arrives) * (leaves if goes else 1 - leaves)
            after = np.clip(length + comes - goes, 0, room)
            T[fast, hour, length, :, after] += chance * hours[hour]
    seen = np.tile(np.eye(size), (2, 1))
    return Model(
        list(T.reshape(2, 2 * size, -1)), seen, R.reshape(-1, 2), 0.95, np.eye(2 * size)[0],
        sense="cost", actions=["slow", "fast"], start_observation=seen,
    )  # fmt: skip
