"""The two forms in which a learner is given its memory."""

from dataclasses import dataclass

import numpy as np

from windowq.core.arrays import Ints
from windowq.core.automaton import Automaton
from windowq.core.labels import Label


@dataclass(frozen=True)
class Window:
    """The last `length` + 1 observations and the actions between them. Rows are made on demand."""

    length: int
    keeps_actions: bool = True

    def __str__(self) -> str:
        return f"window {self.length}" + ("" if self.keeps_actions else " without actions")


@dataclass(frozen=True, eq=False)
class Tabulated:
    """A memory whose automaton is complete: a trie, or a user's φ with a label for each row."""

    automaton: Automaton
    row_labels: tuple[Label, ...] | None = None  # the first is the root's

    @property
    def rows(self) -> int:
        """The number of rows, the root's and other fallbacks included."""
        return self.automaton.nodes if self.row_labels is None else len(self.row_labels)

    @property
    def row_fallback(self) -> Ints:
        """For each row, the earlier row that stands in for it."""
        is_trie = self.row_labels is None
        return self.automaton.fallback if is_trie else np.zeros(self.rows, np.int32)
