"""Keeping any behaviour to the allowed actions while it acts.

Its probabilities are scaled up on the allowed actions. If it gives them none, they are all equally
likely. The step that is recorded is the one that was taken.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from windowq.core.allowed import Allowed, Copies
from windowq.core.arrays import Floats
from windowq.core.errors import WindowqError
from windowq.core.steps import Block
from windowq.sources.behaviour import Behaviour
from windowq.sources.source import Stream

MASK = "action_mask"  # the key of Gymnasium's `info`


def shielded(behaviour: Behaviour, allowed: Allowed, split: Copies | None = None) -> Behaviour:
    """Return the behaviour on a memory that knows what the last observation allows."""
    automaton, original, kind = split or allowed.split(behaviour.automaton)
    weights = behaviour.probabilities[original] * allowed.sets[kind]
    weights = np.where(weights.any(axis=1, keepdims=True), weights, allowed.sets[kind])
    return Behaviour(automaton, weights / weights.sum(axis=1, keepdims=True))


class ShieldedStream:
    """Steps in a source whose allowed actions are known in advance."""

    def __init__(
        self,
        begin: Callable[[np.random.SeedSequence], Stream],
        seed: np.random.SeedSequence,
        allowed: Allowed,
    ) -> None:
        self._begin, self._seed, self._allowed = begin, seed, allowed
        self._followed: Any = None

    def blocks(self, behaviour: Behaviour, steps: int) -> Iterator[Block]:
        # A new memory would not know the last observation, so it begins with new episodes.
        if behaviour.automaton is not self._followed:
            self._followed, seed = behaviour.automaton, self._seed
            self._split, self._stream = self._allowed.split(self._followed), self._begin(seed)
            self._seed = np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, 0, 0))
        return self._stream.blocks(shielded(behaviour, self._allowed, self._split), steps)


class Masks:
    """What an environment's masks have shown. A symbol allows what all of its masks allow."""

    def __init__(self, actions: int) -> None:
        self.allowed, self._actions = Allowed(actions), actions
        self._known: dict[tuple[int, bytes], tuple[int, ...]] = {}
        self.overruled = 0  # steps of evaluation at which the policy's action was forbidden

    def read(self, symbol: int, mask: Any) -> tuple[int, ...]:
        """Return the actions of a mask, and note them for a symbol that is not negative."""
        key = symbol, np.asarray(mask, bool).tobytes()
        if key not in self._known:
            mask = np.asarray(mask, bool)
            if mask.shape != (self._actions,):
                raise WindowqError(f"info['{MASK}'] is {mask.shape}, not ({self._actions},)")
            if symbol >= 0 and mask.any() and not self.allowed.narrow(symbol, mask):
                raise WindowqError(
                    f"one observation came with masks that share no action, so no table can keep "
                    f"to them: make info['{MASK}'] a part of the observation"
                )
            self._known[key] = tuple(np.flatnonzero(mask).tolist())
        return self._known[key]

    def redraw(self, law: Floats, actions: tuple[int, ...], draw: float, evaluating: bool) -> int:
        """Choose among some actions by a uniform `draw`, after `law` gave another."""
        weights = law.tolist()
        totals = list(accumulate(weights[action] for action in actions))
        if totals[-1] > 0:
            return actions[bisect_right(totals, draw * totals[-1], hi=len(totals) - 1)]
        self.overruled += evaluating
        return actions[int(draw * len(actions))]

    def facts(self) -> dict[str, Any]:
        symbols = [symbol for symbol, _ in self._known if symbol >= 0]
        varying = np.count_nonzero(np.unique(symbols, return_counts=True)[1] > 1)
        notes = [f"it restricts {len(self.allowed.restricted):,} observations"]
        if varying:
            notes.append(f"{varying:,} had several masks, and only allow what all of those do")
        if self.overruled:
            notes.append(f"it replaced the policy's action at {self.overruled:,} evaluated steps")
        return {MASK: "; ".join(notes)}
