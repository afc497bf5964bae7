"""The actions that each observation allows, and a memory that knows which those are."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from windowq.core.arrays import Bools, Ints, grown
from windowq.core.automaton import ROOT, Automaton
from windowq.core.errors import WindowqError, located
from windowq.core.labels import Labels
from windowq.core.steps import ANY

EVERY = 0  # the number of the set of all actions


class Copies(NamedTuple):
    """An automaton with copies of some nodes after the last. A copy falls back to its original."""

    automaton: Automaton
    original: Ints  # of each node
    kind: Ints  # of each node: the set that holds in a copy, or else EVERY


class Allowed:
    """A few numbered sets of actions, and the set that holds after each symbol.

    >>> allowed = Allowed.of({"down": ["fix"]}, Labels(["up", "down"]), Labels(["run", "fix"]))
    >>> allowed.after(np.array([0, 1])).tolist()
    [[True, True], [False, True]]
    """

    def __init__(self, actions: int) -> None:
        self._sets = np.ones((1, actions), bool)
        self._numbers = {self._sets[EVERY].tobytes(): EVERY}
        self._kinds = np.zeros(1, np.int64)  # by symbol

    @classmethod
    def of(cls, given: Any, observations: Labels, actions: Labels) -> "Allowed | None":
        """Read a mapping from observations to actions. Return None if it forbids nothing."""
        if given is None or isinstance(given, Allowed):
            return given
        if not isinstance(given, Mapping):
            raise WindowqError(f"--allowed must map observations to their actions, not {given!r}")
        allowed = cls(len(actions))
        for label, listed in given.items():
            with located("--allowed"):
                symbol, mask = observations.require(label, "observation"), np.zeros(len(actions))
                alone = isinstance(listed, str) or not isinstance(listed, Iterable)
                for action in [listed] if alone else listed:
                    if isinstance(action, bool | np.bool_):
                        raise WindowqError(f"list the actions of {label!r}, and not a mask")
                    mask[actions.require(action, "action")] = 1
                if not allowed.narrow(symbol, mask > 0):
                    raise WindowqError(f"the observation {label!r} allows no action")
        return allowed if len(allowed.restricted) else None

    @property
    def sets(self) -> Bools:
        """[set, action]."""
        return self._sets[: len(self._numbers)]

    @property
    def restricted(self) -> Ints:
        """The symbols after which some action is forbidden."""
        return np.flatnonzero(self._kinds)

    def kind(self, symbols: Any) -> Ints:
        """Return the set after each symbol. START, END and unlisted symbols allow everything."""
        listed = (symbols >= 0) & (symbols < len(self._kinds))
        return np.where(listed, self._kinds.take(symbols, mode="clip"), EVERY)

    def after(self, symbols: Any) -> Bools:
        """Return [symbol, action]."""
        return self.sets[self.kind(symbols)]

    def narrow(self, symbol: int, mask: Bools) -> bool:
        """Keep a symbol to the actions of a mask as well, unless that would leave none."""
        self._kinds = grown(self._kinds, symbol + 1)
        mask = mask & self._sets[self._kinds[symbol]]
        if mask.any():
            self._kinds[symbol] = kind = self._numbers.setdefault(
                mask.tobytes(), len(self._numbers)
            )
            self._sets = grown(self._sets, kind + 1)
            self._sets[kind] = mask
        return bool(mask.any())

    def repeated(self, symbols: int, times: int) -> "Allowed":
        """Return the same sets for the symbols y, Y + y, 2 Y + y and so on."""
        other = Allowed(self._sets.shape[1])
        other._sets, other._numbers = self._sets.copy(), dict(self._numbers)
        other._kinds = np.tile(self.kind(np.arange(symbols)), times)
        return other

    def in_rows(self, automaton: Automaton, rows: int, always: bool = False) -> Bools:
        """Return [row, action]: whether some way into the row allows it, or with `always`, all."""
        _, _, symbol, target = automaton.edges
        row, kind = self.pairs(automaton.row[target], symbol)
        found = np.full((rows, self._sets.shape[1]), always)
        (np.logical_and if always else np.logical_or).at(found, row, self.sets[kind])
        found[np.setdiff1d(np.arange(rows), row[row != ROOT])] = True
        return found

    def pairs(self, items: Ints, symbols: Ints) -> tuple[Ints, Ints]:
        """Return the distinct pairs of an item and the set of its symbol."""
        sets = len(self.sets)
        return np.divmod(np.unique(items.astype(np.int64) * sets + self.kind(symbols)), sets)

    def split(self, automaton: Automaton, choice: Ints | None = None) -> Copies:
        """Send each restricted symbol to a copy of its target, one for each set.

        Given each node's `choice`, only the nodes whose choice is forbidden there are copied.
        """
        node, action, symbol, target = automaton.edges
        lost = np.setdiff1d(self.restricted, symbol[(node == ROOT) & (action == ANY)])
        node, target = (np.append(part, np.full_like(lost, ROOT)) for part in (node, target))
        action, symbol = np.append(action, np.full_like(lost, ANY)), np.append(symbol, lost)
        kind, size, sets = self.kind(symbol), automaton.nodes, len(self.sets)
        moved = kind != EVERY if choice is None else ~self.sets[kind, choice[target]]
        copies, number = np.unique(target[moved] * sets + kind[moved], return_inverse=True)
        target[moved] = size + number
        original = np.append(np.arange(size), copies // sets)
        needed = moved | (np.arange(len(node)) < len(automaton.key))
        larger = Automaton.of(
            (node[needed], action[needed], symbol[needed], target[needed]),
            np.append(automaton.fallback, original[size:]),
            automaton.row[original],
            automaton.keeps_actions,
        )
        return Copies(larger, original, np.append(np.full(size, EVERY), copies % sets))

    def text(self, kind: int, actions: Labels) -> str:
        """List the actions of a set."""
        return Labels(actions[each] for each in np.flatnonzero(self.sets[kind]).tolist()).preview()
