"""Dropping the branches that earn less than their rows' price."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from windowq.core.arrays import Bools, Floats, Ints
from windowq.core.automaton import ROOT, Automaton, unpack
from windowq.kernels.jit import lean_kernel
from windowq.learning.planning.effort import SpentError
from windowq.learning.planning.evaluation import Evaluated
from windowq.learning.tree import prune

_TRIMS = 8


def turning_price(holds: Callable[[float], bool], low: float, high: float) -> tuple[float, float]:
    """Bracket the price between `low` and `high` from which something holds."""
    if holds(low):
        return low, low
    while high > 1.05 * low:
        middle = math.sqrt(low) * math.sqrt(high)
        low, high = (low, middle) if holds(middle) else (middle, high)
    return low, high


def earnings(current: Evaluated) -> Floats:
    """Return what each node's action gains, on its own histories, over its fallback's.

    Summed over a branch, that is what the branch adds to the policy's value, to first order.
    """
    controller = current.controller
    forks, fallback = controller.forks, controller.automaton.fallback
    both = np.column_stack((forks.of_node[fallback, controller.choice], controller.taken[fallback]))
    return -np.diff(current.weigh(forks.by_node, current.occupancy, both))[:, 0]


def worth_keeping(current: Evaluated, earned: Floats, price: float, spared: Bools) -> Bools:
    """Mark the nodes whose branch pays `price` for each row, and those that others fall back on."""
    tree = current.controller.automaton
    kept = spared.copy()
    _mark(unpack(tree.key)[0], tree.fallback, current.mass, earned - price, kept)
    return kept


def cut(tree: Automaton, kept: Bools) -> tuple[Automaton, Ints, Ints]:
    """Return the kept tree, each node's old number, and the heir of each old node's histories."""
    smaller, origin = prune(tree, kept)
    heir = np.arange(tree.nodes)
    while not kept[heir].all():
        heir = np.where(kept[heir], heir, tree.fallback[heir])
    return smaller, origin, np.searchsorted(origin, heir)


def trimmed(best: Evaluated, allowance: float) -> Evaluated:
    """Return the smallest tree found that is worth at most `allowance` less."""
    current, caution = best, 1.0
    with suppress(SpentError):
        for _ in range(_TRIMS):
            earned, unspared = earnings(current), np.zeros(current.nodes, bool)
            keep = partial(worth_keeping, current, earned, spared=unspared)
            spare = caution * (allowance + current.value - best.value)
            loses = lambda price: earned[~keep(price)].sum() > spare
            kept = keep(turning_price(loses, 1e-9 * allowance, allowance)[0])
            if kept.all():
                break
            tree, origin, heir = cut(current.controller.automaton, kept)
            smaller = current.controller.on(tree, current.controller.choice[origin])
            found = current.moved(smaller, origin, heir)
            if found.value > best.value - allowance:
                current = found
            else:
                caution /= 8
    return current


@lean_kernel
def _mark(parent: Ints, fallback: Ints, mass: Floats, surplus: Floats, kept: Bools) -> None:
    for node in range(len(parent), 0, -1):
        surplus[parent[node - 1]] += max(surplus[node], 0.0)
    surplus[ROOT] = 1.0
    for node in range(1, len(surplus)):
        surplus[node] = min(surplus[node], surplus[parent[node - 1]])
    for node in range(len(parent), 0, -1):
        kept[node] |= surplus[node] > 0
        if kept[node]:
            kept[parent[node - 1]] = True
        elif mass[node] > mass[fallback[node]]:
            kept[fallback[node]] = True  # it earned little only because this node took its visits
    kept[ROOT] = True
