"""Steps in a jitted simulator, from a loop that is compiled around the user's two functions.

Numba cannot keep such a loop on disk, so it is compiled once in each process.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.errors import TypingError

from windowq.core.arrays import Floats, Ints
from windowq.core.automaton import ROOT, Automaton
from windowq.core.errors import WindowqError
from windowq.core.objective import sign_of
from windowq.core.simulator import Simulator
from windowq.core.steps import BEGIN, END, START, Block
from windowq.kernels.cells import UNUSABLE, cell_of
from windowq.kernels.draws import counter_from, random_bits
from windowq.kernels.users_values import borrowed, store
from windowq.sources.behaviour import Actor, Behaviour, choose, observe
from windowq.sources.python_stream import PythonSystem
from windowq.sources.systems import bad_reward, generators

_BLOCK = 1 << 15
_NODE, _STEPS_LEFT, _FRESH, _ENTRIES, _READINGS, _FAULT = range(6)  # fresh: nothing read yet
_BAD_REWARD, _BAD_SHAPE, _BAD_READING = range(1, 4)


class _Setting(NamedTuple):
    sensor: Any  # a quantiser's compiled form, or the number of observations
    dimensions: int
    differences: bool
    observed_start: bool
    sign: float
    mean_wait: float
    horizon: float


class _Buffers(NamedTuple):
    action: Ints
    symbol: Ints
    reward: Floats
    readings: Floats
    before: Floats  # the last reading, for differences
    counter: Ints
    lane: Ints


class CompiledStream:
    """One lane. Its state, of whatever type, goes through Python between blocks."""

    def __init__(
        self,
        source: PythonSystem,
        simulator: Simulator,
        seed: np.random.SeedSequence,
        restart: float,
        horizon: int,
    ) -> None:
        self._source, self._simulator, self._seed = source, simulator, seed
        sensor, dimensions, differences = len(source.observations), 1, False
        if (codec := source.codec) and codec.quantiser:
            sensor, dimensions, differences = source.sensor, codec.dimensions, codec.differences
        with np.errstate(divide="ignore"):
            mean_wait = float(1 / np.abs(np.log1p(-restart)))
        self._setting = _Setting(
            sensor,
            dimensions,
            differences,
            source.observed_start,
            sign_of(source.sense),
            mean_wait,
            float(horizon),
        )
        self._buffers = _Buffers(
            np.empty(_BLOCK, np.int32),
            np.empty(_BLOCK, np.int32),
            np.empty(_BLOCK),
            np.empty((_BLOCK, dimensions * (1 + differences))),
            np.empty(dimensions),
            counter_from(seed),
            np.zeros(6, np.int64),
        )
        (self._rng,) = generators(seed, 1)
        self._state: tuple[Any, ...] = ()
        self._automaton: Automaton | None = None

    def blocks(self, behaviour: Behaviour, steps: int) -> Iterator[Block]:
        source, buffers, lane = self._source, self._buffers, self._buffers.lane
        if behaviour.automaton is not self._automaton:
            self._automaton, lane[_NODE] = behaviour.automaton, ROOT
        actor = behaviour.actor(len(source.observations))
        while steps > 0:
            failure = None
            lane[_ENTRIES:] = 0
            try:
                self._run(actor, min(steps, _BLOCK))
            except (Exception, KeyboardInterrupt) as error:
                failure, lane[_STEPS_LEFT] = error, 0
            source.note(buffers.readings[: lane[_READINGS]], self._seed)
            action, symbol, reward = (part[: lane[_ENTRIES]] for part in buffers[:3])
            block = Block.of(action, symbol, reward)
            steps -= block.steps
            yield from source.deliver(block, failure)

    def _run(self, actor: Actor, steps: int) -> None:
        reset, step = self._simulator.reset, self._simulator.step
        (state,) = self._state or reset(self._rng)[:1]  # the first only shows the state's type
        setting, buffers = self._setting, self._buffers
        try:
            self._state = (_fill(reset, step, self._rng, state, actor, setting, buffers, steps),)
        except TypingError:
            plain = self._source.lane(self._rng)  # a step outside the loop may name the cause
            plain.reset()
            plain.step(0)
            raise
        entry, row, fault = buffers.lane[_ENTRIES:]
        if fault == _BAD_REWARD:
            raise bad_reward(setting.sign * float(buffers.reward[entry]))
        if fault == _BAD_SHAPE:
            raise WindowqError(f"the observation's shape is not ({setting.dimensions},)")
        if fault == _BAD_READING:
            reading = buffers.readings[row, : setting.dimensions].tolist()
            if self._source.codec:
                self._source.codec.refuse_nan(reading)
            last = len(self._source.observations) - 1
            raise WindowqError(f"the observation {reading[0]:g} is no index from 0 to {last}")


@numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)  # type: ignore[untyped-decorator]
def _fill(
    reset: Any,
    step: Any,
    rng: Any,
    state: Any,
    actor: Actor,
    setting: _Setting,
    buffers: _Buffers,
    steps: int,
) -> Any:
    """Fill the buffers or take `steps` steps, and return the state.

    The lane's counts are stored at every entry, because the user's code may raise at any.
    """
    actions, symbols, rewards, readings, before, counters, lane = borrowed(buffers)
    sensor, dimensions, differences, observed_start, sign, mean_wait, horizon = borrowed(setting)
    lent_rng, lent_actor = borrowed(rng), borrowed(actor)
    counter, node, left = counters[0], np.uint64(lane[_NODE]), lane[_STEPS_LEFT]
    entry = row = np.uint64(0)
    while steps > 0 and entry < np.uint64(len(actions)):
        counter, bits, _ = random_bits(counter)
        if left == 0:
            state, first = reset(lent_rng)
            action, symbol, reads, size = BEGIN, START, observed_start, store(first, readings, row)
            rewards[entry], lane[_FRESH] = 0.0, True
            left = np.int64(min(1 - np.log((bits + 0.5) * 2.0**-32) * mean_wait, horizon))
        else:
            action = int(np.int64(choose(lent_actor, node, bits)))
            state, observation, reward, terminated = step(state, action, lent_rng)
            symbol, reads, size = END, not terminated, store(observation, readings, row)
            rewards[entry] = sign * reward
            if not np.isfinite(rewards[entry]):
                lane[_FAULT] = _BAD_REWARD
                break
            left, steps = 0 if terminated else left - 1, steps - 1
        if reads:
            if size != dimensions:
                lane[_FAULT] = _BAD_SHAPE
                break
            if differences:
                for axis in range(dimensions):
                    now = readings[row, axis]
                    unchanged = lane[_FRESH] or now == before[axis]
                    readings[row, dimensions + axis] = 0.0 if unchanged else now - before[axis]
                    before[axis] = now
                lane[_FRESH] = False
            symbol = cell_of(sensor, readings[row])
            if symbol == UNUSABLE:
                lane[_FAULT] = _BAD_READING
                break
            row += np.uint64(1)
        node = observe(lent_actor, node, np.int64(action), np.int64(symbol))
        actions[entry], symbols[entry] = action, symbol
        entry += np.uint64(1)
        lane[_ENTRIES], lane[_READINGS] = entry, row
    counters[0], lane[_NODE], lane[_STEPS_LEFT] = counter, node, left
    return state
