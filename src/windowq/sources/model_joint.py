"""The fastest way to sample a model: under memoryless exploration, one draw makes a whole step.

Each state has an alias table over (action, next state, symbol), packed in one word. Only that
lookup depends on the step before, so everything else is left to loops that vectorise.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from windowq.core.arrays import Csr, Floats, Ints
from windowq.core.model import Model
from windowq.core.steps import BEGIN, START, Block
from windowq.kernels.draws import Alias, draw, random_bits
from windowq.kernels.jit import inline, lean_kernel

_MOST_BUCKETS = 1 << 19  # beyond the cache, drawing in stages is faster
_PADDED_BUCKETS = 1 << 13  # up to here, padding costs no cache misses

# A word holds, from its top: the bit CUT, the symbol - START, the action - BEGIN, and the state.
CUT = np.uint32(1 << 31)  # the lane's next entry begins an episode


class Joint(NamedTuple):
    steps: Alias  # of words; with no `first`, its rows are padded to one width and interleaved
    start: Alias  # of words
    reward: Floats  # by a word's action and the state before it
    state_bits: np.uint32
    action_bits: np.uint32
    bucket_bits: np.uint32

    @classmethod
    def of(cls, model: Model, explore: Floats) -> "Joint | None":
        """Return None if the table would be too large."""
        states, actions = model.gain.shape
        state_bits, action_bits = (states - 1).bit_length(), actions.bit_length()
        widths: Any = sum(
            (T != 0) @ np.diff(O.indptr)
            for T, O in zip(model.transition, model.observation, strict=True)
        )
        word_bits = state_bits + action_bits + len(model.observations).bit_length()
        if word_bits > 31 or widths.sum() > _MOST_BUCKETS:
            return None

        def word(action: int, state: Ints, symbol: Ints) -> Ints:
            letter = (symbol - START) << action_bits | (action - BEGIN)
            return (letter << state_bits | state).astype(np.uint32)

        parts = []
        for action in np.flatnonzero(explore).tolist():
            moved = sparse.coo_array(model.transition[action])
            seen = sparse.coo_array(model.observation[action][moved.col])
            chance = explore[action] * moved.data[seen.row] * seen.data
            parts.append((moved.row[seen.row], word(action, moved.col[seen.row], seen.col), chance))
        before, words, chances = map(np.concatenate, zip(*parts, strict=True))
        state, symbol, chance = model.first_step
        reward = np.zeros((actions + 1, 1 << state_bits))
        reward[1:, :states] = model.gain.T
        order = np.argsort(before, kind="stable")
        before, words, chances = before[order], words[order], chances[order]
        first = np.searchsorted(before, np.arange(states + 1)).astype(np.uint32)
        bucket_bits = max(int(widths.max()) - 1, 1).bit_length()
        if 1 << (state_bits + bucket_bits) <= max(2 * len(words), _PADDED_BUCKETS):
            steps = Alias(
                first[:0], _even_buckets(before, words, chances, 1 << state_bits, bucket_bits)
            )
        else:
            steps = Alias.of(Csr(first, words, chances))
        start = Alias.single(word(BEGIN, state, symbol), chance)
        return cls(
            steps, start, reward.ravel(), *map(np.uint32, (state_bits, action_bits, bucket_bits))
        )


def _even_buckets(row: Ints, words: Ints, chances: Floats, rows: int, bits: int) -> Ints:
    """Alias tables of one width, whose thresholds compare with the very bits that chose them."""
    place = row, np.arange(len(row)) - np.searchsorted(row, row)
    column, weight = np.zeros((rows, 1 << bits), np.uint32), np.zeros((rows, 1 << bits))
    column[place], weight[place] = words, chances
    first = np.arange(rows + 1, dtype=np.uint32) << bits
    buckets = Alias.of(Csr(first, column.ravel(), weight.ravel())).buckets.reshape(rows, -1, 3)
    buckets[:, :, 0] >>= bits
    buckets[:, :, 0] += np.arange(1 << bits, dtype=np.uint32) << (32 - bits)
    return buckets.transpose(1, 0, 2).ravel()


@lean_kernel
def fill_at_once(
    joint: Joint, restart: Any, counter: Any, words: Any, block: Block
) -> tuple[int, int]:
    """Fill a block, or take its `steps`. Return the numbers of entries and of steps.

    `words` is scratch. Its first elements are the lanes' last words, both before and after.
    """
    filled = taken = 0
    while taken < block.steps and filled < len(block.action):
        first, end = (
            np.uint64(filled),
            np.uint64(min(filled + block.steps - taken, len(block.action))),
        )
        if len(joint.steps.first):  # each call compiles to a loop of its own
            _draw_words(joint, restart, counter, words, np.uint64(block.lanes), first, end, False)
        else:
            _draw_words(joint, restart, counter, words, np.uint64(block.lanes), first, end, True)
        taken += _unpack(joint, words, block, first, end)
        filled = np.int64(end)  # type: ignore[assignment]
    for lane in range(block.lanes):
        words[lane] = words[filled + lane]
    return filled, taken


@inline
def _draw_words(
    joint: Joint,
    restart: Any,
    counter: Any,
    words: Any,
    lanes: Any,
    first: Any,
    end: Any,
    padded: bool,
) -> None:
    state_bits = np.uint64(joint.state_bits)
    state_mask, shift = (
        (np.uint64(1) << state_bits) - np.uint64(1),
        np.uint64(32) - joint.bucket_bits,
    )
    now, buckets = counter[0], joint.steps.buckets
    for entry in range(first, end):
        now, bits, restart_bits = random_bits(now)
        if words[entry] & CUT:
            words[entry + lanes] = draw(joint.start, np.uint64(0), bits)
            continue
        state = words[entry] & state_mask
        if padded:
            bucket = np.uint64(3) * ((bits >> shift) << state_bits | state)
            word = np.uint64(buckets[bucket + np.uint64(1) + np.uint64(bits >= buckets[bucket])])
        else:
            word = draw(joint.steps, state, bits)
        # The difference wraps around, and so has its high bits set, if the lane restarts.
        words[entry + lanes] = word | ((restart_bits - restart) >> np.uint64(32) & CUT)
    counter[0] = now


@inline
def _unpack(joint: Joint, words: Any, block: Block, first: Any, end: Any) -> Any:
    """Every operation is cast to 32 bits, which doubles the width of the vectors."""
    state_bits = np.int32(joint.state_bits & 31)
    symbol_shift = np.int32((joint.state_bits + joint.action_bits) & 31)
    state_mask, action_mask = (
        np.int32((1 << state_bits) - 1),
        np.int32((1 << joint.action_bits) - 1),
    )
    action_field, after, steps = (
        np.int32(action_mask << state_bits),
        words[block.lanes :],
        np.int32(0),
    )
    for entry in range(first, end):  # the symbols' array holds each reward's index for now
        block.symbol[entry] = np.int32((after[entry] & action_field) | (words[entry] & state_mask))
    for entry in range(first, end):
        block.reward[entry] = joint.reward[np.uint32(block.symbol[entry])]
    for entry in range(first, end):
        word = np.int32(after[entry] & np.uint32(0x7FFFFFFF))
        action = np.int32(np.int32(word >> state_bits) & action_mask)
        block.action[entry] = action + BEGIN
        block.symbol[entry] = np.int32(word >> symbol_shift) + START
        steps = np.int32(steps + np.int32(action != 0))
    return np.int64(steps)
