"""The steps that the rivals are made from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from windowq.core.clock import clock
from windowq.core.steps import BEGIN, Block
from windowq.kernels.automata import advance_each
from windowq.learning.actor_critic.sampler import Sampler
from windowq.learning.tables import Table
from windowq.sources.behaviour import Behaviour


class Record:
    """Keeps the first `most` of the tree's steps, and all that are taken for the rivals."""

    def __init__(self, sampler: Sampler, most: int) -> None:
        self.blocks: list[Block] = []
        self.taken = 0  # for the rivals
        self._sampler, self._most = sampler, most
        self._passed, self._seconds = 0, 1e-9

    @property
    def pace(self) -> float:
        """The steps that the source takes in a second, with no learning between them."""
        return self._passed / self._seconds

    def keeping(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Pass the tree's blocks on."""
        began = clock()
        for block in blocks:
            self._seconds += clock() - began
            self.blocks += [each.copy() for each in first([block], self._most - self._passed)]
            self._passed += block.steps
            yield block
            began = clock()

    def limit(self, most: int) -> None:
        """Keep fewer of the tree's steps."""
        self.blocks, self._most = first(self.blocks, most), most

    def take(self, behaviour: Behaviour, steps: int) -> list[Block]:
        """Take steps in fresh episodes, and return them."""
        blocks = self._sampler.afresh(behaviour, steps) if steps else []
        self.blocks, self.taken = self.blocks + blocks, self.taken + steps
        return blocks

    def with_starts(self, table: Table) -> Table:
        """Weigh a table's first rows by how the kept episodes began."""
        firsts = [block.symbol[block.action == BEGIN] for block in self.blocks]
        automaton, symbol = table.memory.automaton, np.concatenate([np.zeros(0, np.int32), *firsts])
        nodes = advance_each(automaton, 0 * symbol, np.full_like(symbol, BEGIN), symbol)
        start = np.bincount(automaton.row[nodes], minlength=table.memory.rows)
        return replace(table, start=start.astype(float))


def first(blocks: Sequence[Block], steps: int) -> list[Block]:
    """Return the blocks of the first so many steps."""
    kept = []
    for block in blocks:
        if steps > 0:
            kept.append(block.split(steps)[0])
            steps -= block.steps
    return kept
