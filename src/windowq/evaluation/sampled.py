"""A behaviour's returns, measured on fresh episodes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from windowq.core.arrays import Bools, Floats, grown
from windowq.core.budget import Budget
from windowq.core.errors import WindowqError
from windowq.core.final_states import LONGEST
from windowq.core.objective import Objective
from windowq.core.steps import BEGIN, Block
from windowq.kernels.automata import advance
from windowq.kernels.jit import lean_kernel
from windowq.sources.behaviour import Behaviour
from windowq.sources.source import ENDLESS, Source

_NEGLIGIBLE = 1e-6  # the share of the discounted weight that an endless episode may lose
ROUGHLY = 1e-3  # the same, where it is only learned from or compared
_TRIAL_SHARE = 0.25  # of a budget, for finding out whether episodes end
_LONG_TAIL = 30  # an episode is hardly ever this many times longer than the mean
NOT_SURE_TO_END = (
    "--discount 1 needs episodes that are sure to end: give a lower discount, or a time limit, "
    "which is --horizon H for a model, Simulator(horizon=H), or --env-arg max_episode_steps=H"
)
# The default number of episodes, by whether the source is compiled.
_STEP_BUDGET = {True: 20_000_000, False: 200_000}
_FEWEST, _MOST = 100, {True: 20_000, False: 1_000}

_VALUE, _RETURN, _LENGTH, _WEIGHT, _FALLBACK_WEIGHT = range(5)
_EPISODE, _NODE, _DISCOUNT = range(3)


@dataclass(frozen=True)
class Played:
    """One entry for each episode, in maximised units."""

    values: Floats  # discounted
    returns: Floats
    lengths: Floats
    unseen: float  # the discounted share of steps that used a fallback
    ended: bool  # whether they all ended by themselves, so that returns and lengths mean something
    taken: Floats  # the discounted number of times, for each action
    seen: Floats  # and for each symbol; both may stop short of the last labels


def mean_and_stderr(sample: Floats) -> tuple[float, float]:
    """Return a sample's mean with its standard error."""
    return float(sample.mean()), float(sample.std(ddof=1) / math.sqrt(len(sample)))


def discount_horizon(discount: float, negligible: float = _NEGLIGIBLE) -> int:
    """Return the number of steps after which rewards no longer matter."""
    return math.ceil(math.log(negligible) / math.log(discount)) if discount else 1


def play(
    source: Source,
    behaviour: Behaviour,
    objective: Objective,
    seed: np.random.SeedSequence,
    episodes: int | None = None,
    fallback: Bools | None = None,
    to_the_end: bool = True,
    budget: Budget | None = None,
) -> Played:
    """Play `episodes`, or a modest number, or those that end within the `budget`.

    With `to_the_end` they outlast the discount, unless one turns out to be endless. `fallback`
    marks the nodes whose steps count as unseen.
    """
    trial_seed, main_seed = seed.spawn(2)
    run = partial(_play, source, behaviour, objective.discount, fallback, budget or Budget())

    def count(length: float) -> int:
        affordable = int(_STEP_BUDGET[source.compiled] / max(length, 1))
        return episodes or min(max(affordable, _FEWEST), _MOST[source.compiled])

    if objective.horizon is not None:
        return run(main_seed, count(objective.horizon), objective.horizon, False)
    must_end = objective.discount == 1
    horizon = _LONG_TAIL * LONGEST if must_end else discount_horizon(objective.discount)
    if must_end or (to_the_end and source.model is None):
        longest = source.horizon + 1 if source.horizon else max(horizon, LONGEST)
        played = run(trial_seed, 1, longest, True, _TRIAL_SHARE)
        length = played.lengths[0] if len(played.lengths) else None  # else the budget cut it short
        if played.ended and (length or source.horizon or must_end):
            played = run(main_seed, count(length or longest), longest, True)
            if played.ended:
                return played
        if must_end:
            raise WindowqError(f"an episode went on for {longest:,} steps; {NOT_SURE_TO_END}")
    return run(main_seed, count(horizon), horizon, False)


def _play(
    source: Source,
    behaviour: Behaviour,
    discount: float,
    fallback: Bools | None,
    budget: Budget,
    seed: np.random.SeedSequence,
    episodes: int,
    horizon: int,
    must_end: bool,
    share: float = 1.0,
) -> Played:
    with budget.portion(share) as own:
        stream = source.open(seed, own.affords(episodes * horizon), horizon=horizon)
        steps = 0 if own.over else own.affords(ENDLESS)
        blocks = own.through_or_raise(stream.blocks(behaviour, steps))
        return score(blocks, behaviour, discount, episodes, horizon, fallback, must_end)


def score(
    blocks: Iterable[Block],
    behaviour: Behaviour,
    discount: float,
    most: int,
    horizon: int,
    fallback: Bools | None = None,
    must_end: bool = False,
) -> Played:
    """Return the whole episodes in these blocks, up to `most`, or until one fails to end.

    Episode k is a set one of a set lane. Taking the first to end would favour short ones.
    """
    fallback = np.zeros(1, bool) if fallback is None else fallback
    sums, lanes, turn, whole = np.zeros((most, 5)), np.zeros((0, 3)), 0, 0
    taken, seen = np.zeros(0), np.zeros(0)
    for block in blocks:
        taken = grown(taken, block.action.max(initial=0) + 1)
        seen = grown(seen, block.symbol.max(initial=0) + 1)
        if len(lanes) == 0:
            lanes = np.zeros((block.lanes, 3))
            lanes[:, _EPISODE] = np.arange(-block.lanes, 0)
        turn = _add_up(
            block, behaviour.automaton, fallback, discount, lanes, turn, sums, taken, seen
        )
        if (whole := max(int(lanes[:, _EPISODE].min()), 0)) >= most:
            break
        if must_end and sums[:, _LENGTH].max() >= horizon:
            break
    values, returns, lengths, weight, fallback_weight = sums[:whole].T
    unseen = float(fallback_weight.sum() / (weight.sum() or 1))
    return Played(
        values, returns, lengths, unseen, bool(sums[:, _LENGTH].max() < horizon), taken, seen
    )


@lean_kernel
def _add_up(
    block: Block,
    automaton: Any,
    fallback: Any,
    discount: float,
    lanes: Any,
    turn: int,
    sums: Any,
    taken: Floats,
    seen: Floats,
) -> int:
    for entry in range(len(block.action)):
        lane = lanes[turn]
        turn = 0 if turn + 1 == len(lanes) else turn + 1
        action, symbol = np.int64(block.action[entry]), np.int64(block.symbol[entry])
        node, episode = np.int64(lane[_NODE]), np.int64(lane[_EPISODE])
        if action == BEGIN:
            lane[_EPISODE], lane[_DISCOUNT] = episode + len(lanes), 1.0
        elif episode < len(sums):
            weight = lane[_DISCOUNT]
            sums[episode, _VALUE] += weight * block.reward[entry]
            sums[episode, _RETURN] += block.reward[entry]
            sums[episode, _LENGTH] += 1
            sums[episode, _WEIGHT] += weight
            sums[episode, _FALLBACK_WEIGHT] += weight * fallback[node]
            lane[_DISCOUNT] = weight * discount
            taken[action] += weight
            if symbol >= 0:
                seen[symbol] += weight
        if len(fallback) > 1:
            lane[_NODE] = advance(automaton, node, action, symbol)
    return turn
