"""A latch: a register that a few observations, its cues, set and that all the others leave alone.

A row is the last observation, with the register as it was before that. So a cue may clear the
register and still be told apart by what the register held.
"""

from collections.abc import Callable

import numpy as np

from windowq.core.arrays import Ints
from windowq.core.automaton import ROOT, Automaton
from windowq.core.memories import Tabulated
from windowq.core.steps import ANY, BEGIN

Cue = tuple[int, bool]  # a symbol, and whether it only counts as the first of an episode


def latch(cues: dict[Cue, int], symbols: Ints, text: Callable[[int], str]) -> Tabulated:
    """Tabulate the latch whose cues set these values. Each episode begins with the value 0.

    The row for the value v and `symbols[i]` is 1 + v len(symbols) + i. Each node falls back to the
    one that lists the edges for its next value, so the edges are as few as the rows.
    """
    values, count = max(cues.values()) + 1, len(symbols)
    value, symbol = np.repeat(np.arange(values), count), np.tile(symbols, values)
    hubs, rows = 1 + np.arange(values), 1 + np.arange(values * count)
    later, first = values + rows, values + len(rows) + rows[:count]
    pairs = list(zip(value.tolist(), symbol.tolist(), strict=True))
    next_value = [cues.get((seen, False), held) for held, seen in pairs]
    next_value += [cues.get((seen, True), 0) for seen in symbols.tolist()]
    edges = (
        np.r_[hubs[value], np.full(2 * count, ROOT)],
        np.r_[np.full(len(rows) + count, ANY), np.full(count, BEGIN)],
        np.tile(symbols, values + 2),
        np.r_[later, later[:count], first],
    )
    unused = np.full(1 + values, ROOT)  # no history stays in the root or a hub
    fallback, row = np.r_[unused, hubs[next_value]], np.r_[unused, rows, rows[:count]]

    def held_text(held: int) -> str:
        names = ["first " * opens + text(seen) for (seen, opens), v in cues.items() if v == held]
        return f", after {' or '.join(names)}" if held else ""

    endings = [held_text(held) for held in range(values)]
    labels = (None, *(text(seen) + endings[held] for held, seen in pairs))
    return Tabulated(Automaton.of(edges, fallback, row, keeps_actions=False), labels)
