"""Searching for memories, and taking the steps that may show more of them.

A table with no memory goes to one place and stays, so its steps seldom link a cue with its reward.
A random walk may link them. Once a latch is known, optimism on its rows does so on purpose.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from windowq.core.budget import Budget
from windowq.core.errors import LimitError
from windowq.core.memories import Tabulated, Window
from windowq.core.steps import END, START, Block
from windowq.learning.actor_critic.natural_actor_critic import ActorCritic
from windowq.learning.job import Job
from windowq.learning.rivals.memory_search import MemorySearch
from windowq.learning.rivals.record import Record, first
from windowq.learning.rivals.tuning import TUNING
from windowq.memory.latch import Cue, latch
from windowq.sources.behaviour import Behaviour


def found_memories(job: Job, record: Record, steps: int) -> list[Window | Tabulated]:
    """Return the best latch and the best window, where they predict more than the observation."""
    kept, sought, each = record.blocks, list[Block](), steps // TUNING.searches
    latched, window = _search(job, kept)
    for _ in range(TUNING.searches if each else 0):
        if latched:
            sought += _optimistic_steps(job, record, latched, each)
        else:
            sought += record.take(Behaviour.uniform(len(job.source.actions)), each)
        latched, window = _search(job, sought + kept)
    return [memory for memory in (latched, window) if memory]


def _search(job: Job, blocks: Sequence[Block]) -> tuple[Tabulated | None, Window | None]:
    seconds = job.budget.seconds
    seconds = seconds and seconds * TUNING.searching_time / (2 * TUNING.searches)
    steps = min(TUNING.most_searched, TUNING.searched_a_second * (seconds or math.inf))
    blocks = first(blocks, math.ceil(steps))
    with suppress(LimitError):
        if not job.budget.over:
            search = MemorySearch(blocks, Budget(seconds, parent=job.budget), job.seed)
            window = search.window(job.keeps_actions)
            return None if job.clocked else _tabulated(job, blocks, search.cues()), window
    return None, None


def _tabulated(job: Job, blocks: Sequence[Block], cues: dict[Cue, int]) -> Tabulated | None:
    """Return a latch, unless it has no cues, or more rows than are allowed or can be filled."""
    if not cues:
        return None
    source, seen = job.source, np.concatenate([block.symbol for block in blocks])
    symbols = np.unique(seen[seen != END])
    rows = len(symbols) * (max(cues.values()) + 1)
    if rows > min(job.max_rows, len(seen) / len(source.actions)):
        return None

    def text(symbol: int) -> str:
        if symbol == START:
            return "START"
        label = source.observations[symbol]
        return source.codec.describe(label) if source.codec else str(label)

    return latch(cues, symbols, text)


def _optimistic_steps(job: Job, record: Record, memory: Tabulated, steps: int) -> list[Block]:
    learner, sought, rounds = ActorCritic(job, memory), [], TUNING.seeking_rounds
    for block in record.blocks:
        learner.consume(block)
    for turn in range(rounds):
        if job.budget.over:
            break
        learner.step(fading=1.0, sharpness=1.0)
        for block in record.take(learner.behaviour(), (steps + turn) // rounds):
            learner.consume(block)
            sought.append(block)
    return sought
