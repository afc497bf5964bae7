"""A source that replays given episodes, to put exact steps before a learner."""

from windowq.core.labels import Labels
from windowq.core.steps import BEGIN, Block
from windowq.sources.source import Source


class Scripted(Source):
    """Each episode is [first symbol, (action, symbol, reward), ...]."""

    name, recorded, observed_start = "script", True, True

    def __init__(self, episodes, actions=2, observations=4, block=7):
        self.actions, self.observations = Labels(range(actions)), Labels(range(observations))
        self.entries = [each for first, *steps in episodes for each in [(BEGIN, first, 0), *steps]]
        self.block = block

    def open(self, *_, **__):
        return self

    def blocks(self, behaviour, steps):
        for first in range(0, len(self.entries), self.block):
            yield Block.of(*zip(*self.entries[first : first + self.block], strict=True))
