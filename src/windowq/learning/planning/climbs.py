"""Rounds of improvement from one start: on a fixed memory, or on a tree that grows."""

from dataclasses import dataclass, replace

import numpy as np

from windowq.core.arrays import Bools, Floats, Ints
from windowq.core.automaton import ROOT, Automaton, pack, unpack
from windowq.core.steps import START
from windowq.exact.optimum.search import Optimum
from windowq.kernels.automata import advance_each
from windowq.learning.planning.evaluation import P, Evaluated
from windowq.learning.planning.grafts import best_graft, extend, look_ahead
from windowq.learning.planning.improvement import attempt, improved
from windowq.learning.planning.layout import Layout
from windowq.learning.planning.pruning import cut, earnings, turning_price, worth_keeping

_TOLERANCE = 1e-5  # of the stakes
_LEAST_PRICE = 1e-4  # of a row, in tolerances
_ENTRIES_PER_PAIR = 25  # so that the saved policy's chain is within the limit too


class Climb:
    """Improves the actions of a fixed memory, and keeps the best policy seen."""

    def __init__(self, start: Evaluated) -> None:
        self.current = self.best = start
        self.doubt = np.zeros(start.nodes)
        self.rounds = self.idle = 0

    @property
    def converged(self) -> bool:
        return self.idle >= P["stall"]

    def round(self) -> None:
        before, allowed = self.best.value, tolerance(self.current)
        self._step(20 * allowed / (2000 + self.current.nodes))
        self.rounds += 1
        self.idle = 0 if self.best.value > before + allowed / P["stall"] else self.idle + 1

    def move_to(self, layout: Layout) -> None:
        """Go on in another version of the model."""
        moved = replace(self.best.controller, layout=layout)
        nodes = np.arange(self.best.nodes)
        self.current = self.best = self.best.moved(moved, nodes, nodes)
        self.doubt, self.idle = np.zeros(len(nodes)), 0

    def _step(self, least_gain: float) -> None:
        self._accept(improved(self.current, self.doubt, least_gain))

    def _accept(self, found: Evaluated) -> None:
        self.current = found
        if P["v"]:
            e = found.controller.effort
            print(f"{self.rounds} {found.value:.6f} n={found.nodes} f={len(found.controller.live)} p={getattr(self, 'price', 0):.2g} t={e.watch.elapsed:.2f} w={e.work/1e9:.2f}")
        if found.value > self.best.value:
            self.best = found


@dataclass(frozen=True)
class Guide:
    """What a tree grows toward."""

    ceiling: Floats  # the value of each state, if it were visible
    teacher: Optimum | None
    most_nodes: int


class Growth(Climb):
    """Grafts branches while they earn the going price of a row, and prunes those that do not."""

    def __init__(self, start: Evaluated, guide: Guide) -> None:
        super().__init__(start)
        self.guide = guide
        self.price = 0.0

    @property
    def converged(self) -> bool:
        return super().converged or self.best.value > self.guide.teacher.high - tolerance(self.best) / 4

    def _step(self, least_gain: float) -> None:
        if self.rounds % 2 == 0:
            self._reshape(max(least_gain, P["pp"] * self.price))
        self._graft(max(least_gain, self.price / P["gp"] ** (1 + self.idle)), taught=self.rounds % 2 == 0)
        super()._step(least_gain / 10)

    @property
    def _most_nodes(self) -> int:
        controller = self.current.controller
        pairs = controller.effort.limits.entries / _ENTRIES_PER_PAIR
        fitting = self.current.nodes * pairs / controller.forks.by_node.size
        return min(self.guide.most_nodes, int(fitting))

    def _graft(self, least_price: float, taught: bool) -> None:
        current, guide = self.current, self.guide
        controller, hope = current.controller, 1.0
        if taught:
            gap = guide.ceiling @ controller.layout.start - current.value
            lead = guide.teacher.low - current.value
            hope = min(max(lead / gap, 0.001), 1.0) if gap > 0 else 1.0
        work = (P["minw"] + P["swork"] * controller.sweep_work) * P["boost"] ** min(self.idle, 4)
        buds = look_ahead(current, guide.ceiling, guide.teacher.plans, taught, hope, least_price, work, 1 - P["alike"] * P["af"] ** min(self.idle, 4))
        room = max(self._most_nodes - current.nodes, 0)
        graft = best_graft(current, buds, 30 + int(P["grow"] * current.nodes), room, least_price)
        self.price = graft.price
        proposed = controller.on(graft.tree, graft.proposal)
        found, _ = attempt(current, proposed, graft.origin, graft.heir)
        if found is not None:
            doubt, self.doubt = self.doubt, np.zeros(found.nodes)
            self.doubt[graft.heir] = doubt
            self._accept(found)

    def _reshape(self, price: float) -> None:
        """Prune, by more if the table is full. Then offer strings that open with an action."""
        current, most = self.current, self._most_nodes
        tree, earned = current.controller.automaton, earnings(current)
        openers = _openers(tree)
        spared = openers if 2 * openers.sum() <= most else np.zeros_like(openers)
        roomy = most - max(most // 8, 1)
        fits = lambda at: worth_keeping(current, earned, at, spared).sum() <= roomy
        _, price = turning_price(fits, price, float(np.abs(earned).sum()) + price)
        tree, origin, heir = cut(tree, worth_keeping(current, earned, price, spared))
        if tree.keeps_actions:
            keys = _crowded_steps(current, openers)
            keys = keys[~np.isin(keys, tree.key[: tree.first[1]])]
            fresh = unpack(keys[: min(10 + tree.nodes // 10, max(most - tree.nodes, 0) // 2)])
            origin = np.append(origin, origin[advance_each(tree, *fresh)])
            tree, new = extend(tree, *fresh)
            origin, heir = origin[np.argsort(new)], new[heir]
        controller = current.controller.on(tree, current.controller.choice[origin])
        found = current.moved(controller, origin, heir)
        self.doubt = self.doubt[origin]
        self._accept(found)


def tolerance(policy: Evaluated) -> float:
    """Return a change of value too small to matter.

    The stakes are how far the rewards that the policy meets lie from their mean.
    """
    reward = policy.controller.layout.reward[:-1]
    paid = policy.expected(reward, policy.controller.choice)
    stakes = np.abs(paid - policy.mass * (paid.sum() / policy.mass.sum())).sum()
    return float(_TOLERANCE * max(stakes, 1e-5 * np.abs(reward).max() * policy.mass.sum(), 1e-100))


def _openers(tree: Automaton) -> Bools:
    """Mark the root, and the nodes that remember one symbol and no action."""
    parent, action, _ = unpack(tree.key)
    return np.append(True, (parent == ROOT) & (action < 0))


def _crowded_steps(current: Evaluated, into: Bools) -> Ints:
    """Return the root's keys for the (action, symbol) steps into these nodes, the busiest first."""
    controller = current.controller
    forks = controller.forks
    fork = np.repeat(np.arange(len(forks.node)), np.diff(forks.first))
    traffic = np.bincount(controller.taken, current.mass, len(forks.node))[fork]
    traffic *= (into * current.mass)[forks.target]
    (edge,) = np.nonzero(traffic)
    fork = fork[edge]
    symbol = controller.layout.outcomes.symbol[forks.outcome[fork] + edge - forks.first[fork]]
    keys, step = np.unique(pack(ROOT, forks.action[fork], symbol + START), return_inverse=True)
    return keys[np.argsort(-np.bincount(step, traffic[edge]), kind="stable")]
