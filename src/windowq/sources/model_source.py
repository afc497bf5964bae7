"""Sampling a model, on the compiled path."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from windowq.core.arrays import Csr, Floats, Ints
from windowq.core.automaton import ROOT, Automaton
from windowq.core.model import Model
from windowq.core.steps import BEGIN, Block
from windowq.kernels.draws import Alias, counter_from, draw, random_bits
from windowq.kernels.jit import lean_kernel
from windowq.sources.behaviour import Actor, Behaviour, choose, observe
from windowq.sources.source import ENDLESS, Source

_BLOCK = 1 << 15
_MOST_LANES = 32  # independent lanes let the processor overlap their cache misses
_EPISODES_PER_LANE = 200  # a lane's last episode is cut short, which must hardly matter
_STATE, _NODE, _STEPS_LEFT = range(3)


class _Tables(NamedTuple):
    transition: Alias
    observation: Alias
    reward: Floats  # by action * states + state
    start: Alias
    start_state: Ints
    start_symbol: Ints
    states: np.uint64


class ModelSource(Source):
    """A model as a simulator. It pays R[s, a]."""

    compiled = True
    model: Model

    def __init__(self, model: Model) -> None:
        self.model, self.name = model, model.name
        self.actions, self.observations = model.actions, model.observations
        self.discount, self.sense = model.discount, model.sense
        self.observed_start = model.observed_start

    def open(
        self, seed: np.random.SeedSequence, steps: int, restart: float = 0.0, horizon: int = ENDLESS
    ) -> "_Lanes":
        episodes = steps * max(restart, 1 / horizon) if restart or horizon < ENDLESS else steps
        lanes = int(np.clip(episodes / _EPISODES_PER_LANE, 1, _MOST_LANES))
        return _Lanes(self._tables, len(self.observations), lanes, seed, restart, horizon)

    @cached_property
    def _tables(self) -> _Tables:
        dynamics = self.model.dynamics
        state, symbol, probability = self.model.first_step
        ends, outcomes = (
            np.array([0, len(state)], np.uint32),
            np.arange(len(state), dtype=np.uint32),
        )
        return _Tables(
            Alias.of(dynamics.transition),
            Alias.of(dynamics.observation),
            dynamics.reward.T.flatten(),
            Alias.of(Csr(ends, outcomes, probability)),
            state,
            symbol,
            np.uint64(len(self.model.states)),
        )


class _Lanes:
    def __init__(
        self,
        tables: _Tables,
        symbols: int,
        lanes: int,
        seed: np.random.SeedSequence,
        restart: float,
        horizon: int,
    ) -> None:
        self._tables, self._symbols, self._horizon = tables, symbols, float(horizon)
        self._lanes = np.zeros((lanes, 4), np.uint64)
        self._cursor = np.append(counter_from(seed), np.uint64(0))  # and the lane whose turn it is
        with np.errstate(divide="ignore"):
            self._mean_wait = float(1 / np.abs(np.log1p(-restart)))
        self._automaton: Automaton | None = None

    def blocks(self, behaviour: Behaviour, steps: int) -> Iterator[Block]:
        if behaviour.automaton is not self._automaton:
            self._automaton, self._lanes[:, _NODE] = behaviour.automaton, ROOT
        actor = behaviour.actor(self._symbols)
        buffers: Any = np.empty(_BLOCK, np.int32), np.empty(_BLOCK, np.int32), np.empty(_BLOCK)
        setting = self._tables, actor, self._lanes, self._cursor, self._mean_wait, self._horizon
        while steps > 0:
            entries, taken = _fill(*setting, steps, *buffers)
            steps -= taken
            action, symbol, reward = (buffer[:entries] for buffer in buffers)
            yield Block(action, symbol, reward, len(self._lanes), taken)


@lean_kernel
def _fill(
    tables: _Tables,
    actor: Actor,
    lanes: Any,
    cursor: Any,
    mean_wait: float,
    horizon: float,
    steps: int,
    actions: Any,
    symbols: Any,
    rewards: Any,
) -> tuple[int, int]:
    """Fill the buffers, or take `steps` steps. Return the numbers of entries and of steps."""
    counter, lane, one = cursor[0], cursor[1], np.uint64(1)
    entry, end = np.uint64(0), np.uint64(min(steps, len(actions)))
    openings = 0
    while entry < end:
        counter, first_bits, second_bits = random_bits(counter)
        node = lanes[lane, _NODE]
        if lanes[lane, _STEPS_LEFT] == 0:
            drawn = draw(tables.start, np.uint64(0), first_bits)
            state, symbol = (
                np.uint64(tables.start_state[drawn]),
                np.int64(tables.start_symbol[drawn]),
            )
            action, reward = np.int64(BEGIN), 0.0
            # A geometric length is the same as a chance to restart after each step.
            wait = -np.log((second_bits + 0.5) * 2.0**-32) * mean_wait
            lanes[lane, _STEPS_LEFT] = np.uint64(min(wait + 1, horizon))
            openings += 1
            end = np.uint64(min(steps + openings, len(actions)))
        else:
            counter, third_bits, _ = random_bits(counter)
            chosen = choose(actor, node, third_bits)
            line = chosen * tables.states + lanes[lane, _STATE]
            state = draw(tables.transition, line, first_bits)
            symbol = np.int64(draw(tables.observation, chosen * tables.states + state, second_bits))
            action, reward = np.int64(chosen), tables.reward[line]
            lanes[lane, _STEPS_LEFT] -= one
        lanes[lane, _STATE], lanes[lane, _NODE] = state, observe(actor, node, action, symbol)
        actions[entry], symbols[entry], rewards[entry] = action, symbol, reward
        entry += one
        lane = np.uint64(0) if lane + one == np.uint64(len(lanes)) else lane + one
    cursor[0], cursor[1] = counter, lane
    return np.int64(entry), np.int64(entry) - openings  # type: ignore[return-value]
