"""Blocks kept on disk, so that they can be replayed often and in little memory."""

import tempfile
import threading
import weakref
from collections.abc import Iterator

import numpy as np

from windowq.core.steps import Block

_ENTRIES = 1 << 16  # in a replayed block, which then fits the processor's cache


class Spool:
    """A temporary file with no name, which goes when the spool or its process does."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="windowq-")  # noqa: SIM115
        self._blocks: list[tuple[int, int, int, int]] = []  # offset, entries, lanes, steps
        self._lock = threading.Lock()
        self.close = weakref.finalize(self, self._file.close)

    def add(self, block: Block) -> None:
        """Append a block. All must be added before the first is replayed."""
        for first in range(0, len(block.action), _ENTRIES):
            action, symbol, reward = (array[first : first + _ENTRIES] for array in block[:3])
            part = Block.of(action, symbol, reward, block.lanes)
            self._blocks.append((self._file.tell(), len(part.action), part.lanes, part.steps))
            for array in part[:3]:
                self._file.write(array.data)

    def __iter__(self) -> Iterator[Block]:
        for offset, entries, lanes, steps in self._blocks:
            arrays = np.empty(entries, np.int32), np.empty(entries, np.int32), np.empty(entries)
            with self._lock:
                self._file.seek(offset)
                for array in arrays:
                    self._file.readinto(array.data)
            yield Block(*arrays, lanes, steps)
