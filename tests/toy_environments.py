"""Small environments whose steps are known in advance, and a way to read a stream's entries."""

import itertools

import gymnasium
import numpy as np
from gymnasium import spaces

from windowq.core.steps import BEGIN
from windowq.sources.behaviour import Behaviour


class Counter(gymnasium.Env):
    """Shows the step's number and pays 1. Action 1 ends an episode, as `ending` says."""

    observation_space, action_space = spaces.Discrete(100), spaces.Discrete(2)

    def __init__(self, ending="terminated"):
        self.ending = ending

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return 0, {}

    def step(self, action):
        self.count += 1
        ends = bool(action == 1)
        flags = (ends and self.ending == name for name in ("terminated", "truncated"))
        return self.count % 100, 1.0, *flags, {}


class Replay(gymnasium.Env):
    """Shows the given observations in turn, for ever, and keeps the actions that it gets."""

    def __init__(self, space, observations, action_space=None, reward=lambda action: 0.0):
        self.observation_space, self.action_space = space, action_space or spaces.Discrete(2)
        self.observations, self.reward, self.actions = observations, reward, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.turn = 0
        return self.observations[0], {}

    def step(self, action):
        assert action in self.action_space
        self.actions.append(action)
        self.turn += 1
        shown = self.observations[self.turn % len(self.observations)]
        return shown, self.reward(action), False, self.turn == 20, {}


def entries(source, steps, behaviour=None, seed=0, **cuts):
    """Return each lane's (action, symbol, reward) entries."""
    behaviour = behaviour or Behaviour.uniform(len(source.actions))
    stream = source.open(np.random.SeedSequence(seed), steps, **cuts)
    blocks = [block.copy() for block in stream.blocks(behaviour, steps)]
    assert sum(block.steps for block in blocks) == steps
    flat = [entry for b in blocks for entry in zip(*(part.tolist() for part in b[:3]), strict=True)]
    return [flat[lane :: blocks[0].lanes] for lane in range(blocks[0].lanes)]


def episodes(lane):
    """Split a lane's entries into its whole episodes."""
    starts = [index for index, entry in enumerate(lane) if entry[0] == BEGIN]
    assert starts[0] == 0
    return [lane[start:end] for start, end in itertools.pairwise(starts)]
