"""Ways from one hidden model to another. Each returns the counts from which Baum-Welch starts."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from windowq.core.arrays import Bools, Floats, Ints, Sparse
from windowq.learning.hidden_model.baum_welch import Candidate
from windowq.learning.hidden_model.dirichlet import Parameters, Ties
from windowq.learning.hidden_model.episodes import FIRST_ACTION
from windowq.learning.hidden_model.layout import (
    OUTSIDE,
    REWARD,
    TRANSITION,
    Cells,
    Family,
    Layout,
    totals,
)
from windowq.learning.hidden_model.settings import SETTINGS


class Start(NamedTuple):
    parameters: Parameters
    counts: Floats


def untied(layout: Layout, reward_sees_next: bool = False) -> Parameters:
    """Return parameters in which each action has its own O."""
    return Parameters(layout, Ties(np.arange(layout.cells.action.max() + 1), reward_sees_next))


def smallest(family: Family) -> Start:
    """Return the model with one state in each class."""
    layout = Layout(family, family.classes)
    return Start(untied(layout), np.ones(len(layout.place)))


def split(candidate: Candidate, states: Ints, sheets: Floats) -> Start:
    """Give each of these states a twin.

    `sheets[2 b + c]` has the counts of the steps from copy b to copy c, where the twin is copy 1.
    """
    old, cells = candidate.layout, candidate.layout.cells
    layout = Layout(old.family, np.r_[old.classes, old.classes[states]])
    copies = np.tile(np.arange(len(old.classes)), (2, 1))
    copies[1, states] = len(old.classes) + np.arange(len(states))
    counts = np.zeros(len(layout.place))
    for sheet, own in enumerate(sheets):
        before, after = divmod(sheet, 2)
        state = copies[np.where(cells.table == REWARD, before, after), cells.state]
        moved = cells._replace(source=copies[before, cells.source], state=state)
        counts += layout.gather(moved, own)
    return Start(untied(layout, candidate.parameters.ties.reward_sees_next), counts)


def split_at_random(candidate: Candidate, states: Ints, rng: np.random.Generator) -> Start:
    """Give each of these states a twin that differs from it by chance."""
    stay = rng.choice([0.5, SETTINGS.stickiness])
    sheets = np.outer([stay, 1 - stay, 1 - stay, stay], candidate.counts / 2)
    parameters, counts = split(candidate, states, sheets)
    if rng.random() < 0.5:  # the twins must then explain what a reward tells of the next symbol
        parameters = untied(parameters.layout)
    cells = parameters.layout.cells
    twins = np.arange(len(parameters.layout.classes)) >= len(candidate.layout.classes)
    twins[states] = True
    noise = rng.lognormal(0, SETTINGS.noise, len(parameters.row))[parameters.of_cell]
    # A little of every outcome lets a twin take up what its state had ruled out.
    loosened = (counts + parameters.layout.base) * noise
    return Start(parameters, np.where(twins[cells.source] | twins[cells.state], loosened, counts))


def neighbourhood(candidate: Candidate, barred: Bools, size: int) -> Ints:
    """Return the state whose next states are most surprising, and those most tied up with it.

    A blend of two places leads to the neighbours of both. The first state is not `barred`.
    """
    layout, cells, states = candidate.layout, candidate.layout.cells, len(barred)
    flow = candidate.counts * (cells.table == TRANSITION)
    surprise = totals(cells.source, -flow * np.log(candidate.probabilities), states)
    surprise[barred] = surprise[OUTSIDE] = -1
    visits, inside = layout.visits(candidate.counts) + 1, np.arange(states) == surprise.argmax()
    for _ in range(size - 1):
        shared = totals(cells.state, flow * inside[cells.source], states)
        shared += totals(cells.source, flow * inside[cells.state], states)
        shared[inside] = shared[OUTSIDE] = -1
        inside[np.argmax(shared / visits)] = True
    return np.flatnonzero(inside)


def split_by_entry(candidate: Candidate, states: Ints, rng: np.random.Generator) -> Start:
    """Give a neighbourhood a twin, and let its commonest ways in lead to each copy in turn."""
    cells, size = candidate.layout.cells, len(candidate.layout.classes)
    inside = np.isin(np.arange(size), states)
    outer = (cells.table == TRANSITION) & ~inside[cells.source]
    entries = totals(cells.source, candidate.counts * outer * inside[cells.state], size)
    first = np.full(size, SETTINGS.entry_bias)
    first[np.argsort(-entries, kind="stable")[::2]] = 1 - SETTINGS.entry_bias
    to_first = [np.where(outer, first[cells.source], p) for p in (1 - SETTINGS.leak, SETTINGS.leak)]
    sheets = np.array([share for p in to_first for share in (p, 1 - p)]) * candidate.counts / 2
    parameters, counts = split(candidate, states, sheets)
    noise = rng.lognormal(0, SETTINGS.local_noise, len(counts))
    return Start(parameters, (counts + parameters.layout.base) * noise)


def merge(candidate: Candidate, kept: Ints, absorbed: Ints) -> Start:
    """Let each state of `kept` absorb its partner. No state may be in two pairs."""
    old, cells = candidate.layout, candidate.layout.cells
    stays = ~np.isin(np.arange(len(old.classes)), absorbed)
    new = np.cumsum(stays) - 1
    new[absorbed] = new[kept]
    layout = Layout(old.family, old.classes[stays])
    moved = cells._replace(source=new[cells.source], state=new[cells.state])
    return Start(
        Parameters(layout, candidate.parameters.ties), layout.gather(moved, candidate.counts)
    )


def drop(candidate: Candidate, state: int) -> Start:
    """Delete a state, whose steps the others then share. That rids a model of a mere blend."""
    cells, classes = candidate.layout.cells, candidate.layout.classes
    others = (cells.source != state) & (cells.state != state)
    counts = (candidate.counts + candidate.layout.base) * others
    peers = np.flatnonzero(classes == classes[state])
    emptied = Candidate(candidate.parameters, counts, -np.inf)
    return merge(emptied, peers[peers != state][:1], np.array([state]))


def swap_actions(candidate: Candidate, by_next_action: Floats) -> Start | None:
    """Let pairs of states trade what one action does, where their past then predicts them better.

    Twins drift apart under each action separately, and may end up matched the wrong way round.
    `by_next_action[a]` has the counts of the steps that are followed by the action a.
    """
    layout, cells, pairs = candidate.layout, candidate.layout.cells, candidate.layout.pairs
    left, right = pairs.left[pairs.left < pairs.right], pairs.right[pairs.left < pairs.right]
    size, moving = len(layout.classes), cells.table == TRANSITION

    def entered(counts: Floats) -> Sparse:
        kept = moving & (counts > SETTINGS.smoothing)
        places = cells.state[kept], (cells.action * size + cells.source)[kept]
        return sparse.csr_array((counts[kept], places), (size, (cells.action.max() + 1) * size))

    def certainty(*tables: Sparse) -> Floats:
        joined = sparse.hstack(tables, "csr")
        joined.data = xlogy(joined.data, np.abs(joined.data))
        return joined.sum(axis=1)

    tables = [entered(counts) for counts in by_next_action]
    whole = sum(tables[1:], tables[0])
    ones, others = whole[left], whole[right]
    traded = (table[right] - table[left] for table in tables)
    gains = np.array([certainty(ones + each, others - each) for each in traded])
    gains -= certainty(ones, others)
    gains[:FIRST_ACTION] = 0
    best = gains.max(axis=0)
    chosen = disjoint(left, right, np.argsort(-best)[: (best > SETTINGS.least_swap_gain).sum()])
    if len(chosen) == 0:
        return None
    partner = np.tile(np.arange(size), (cells.action.max() + 1, 1))
    action, left, right = gains.argmax(axis=0)[chosen], left[chosen], right[chosen]
    partner[action, left], partner[action, right] = right, left
    state = np.where(cells.table == REWARD, partner[cells.action, cells.state], cells.state)
    moved = cells._replace(source=partner[cells.action, cells.source], state=state)
    return Start(candidate.parameters, layout.gather(moved, candidate.counts))


def disjoint(left: Ints, right: Ints, ranked: Ints) -> Ints:
    """Return those of the ranked pairs that share no state with a better one."""
    chosen, used = [], set[int]()
    for pair in ranked.tolist():
        if used.isdisjoint(states := (left[pair], right[pair])):
            used.update(states)
            chosen.append(pair)
    return np.array(chosen, int)


def carry_over(family: Family, classes: Ints, cells: Cells, counts: Floats) -> Start:
    """Put a model's states into another family, or into the same one with other steps."""
    if not family.cloned:
        classes = np.minimum(classes, 1)
    layout = Layout(family, np.r_[classes, np.setdiff1d(family.classes, classes)])
    return Start(untied(layout), layout.gather(cells, counts))
