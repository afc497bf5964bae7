"""Growing and shrinking a policy graph, by the flows on its edges.

An edge with the flow f into node m is worth f·V[m]. A new node gains what it adds to the edges
that would move to it, and an old one is worth what its edges would lose by moving to the next best.
"""

import math
from dataclasses import replace
from operator import itemgetter

import numpy as np

from windowq.core.arrays import Bools, Floats, Ints, Sparse
from windowq.planning.alpha_vectors import NONE
from windowq.planning.graphs.evaluated import Evaluated
from windowq.planning.graphs.graph import Graph
from windowq.planning.graphs.improvement import backed_up, safeguarded
from windowq.planning.graphs.tuning import TUNING


def grown(current: Evaluated, upper_q: Floats, count: int) -> Evaluated:
    """Add up to `count` nodes, if that pays. They are backups at heavy flows."""
    graph, evaluator, flows = current.graph, current.evaluator, current.flows
    target, now = graph.successor[flows.parent, flows.symbol], _edge_values(current)
    by_mass = evaluator.problem.weighted_order(flows.mass)
    drawn = by_mass[: max(TUNING.candidates * count, TUNING.fewest_candidates)]
    action, successor, value = backed_up(current, upper_q, flows.beliefs[drawn], target[drawn])
    useful = value > now[drawn] + TUNING.least_gain * current.scale
    if not useful.any():
        return current
    part = graph.partition.part_of(flows.beliefs)[drawn[useful]]
    larger = graph.extended(action[useful], successor[useful], _served(graph, part, count))
    new = np.arange(graph.nodes, larger.nodes)
    values = evaluator.backed_up(larger, _padded(current.values, larger), new)

    if len(new) > count:
        best, gain = _gains(current, larger, values, new, now)
        new = np.sort(new[np.argsort(-np.bincount(best, gain, larger.nodes)[new])[:count]])
    kept = np.append(np.arange(graph.nodes), new)
    return _linked(current, larger.only(kept), larger.entries(values, kept), now)


def unrolled(current: Evaluated, upper_q: Floats, episodes: Sparse) -> Evaluated:
    """Add a chain of nodes for the beliefs of some episodes, if that pays.

    The flow on a loop is a mean over all the times round it. It hides that the tenth time may
    call for another action than the first, so `grown` alone never finds a counter. These backups
    go last first, as in PBVI, and each may link to those before it.
    """
    graph, evaluator, (alpha, node) = current.graph, current.evaluator, current.vectors
    beliefs = episodes[::-1]
    part = graph.partition.part_of(beliefs)
    longer, _, slot = chain = evaluator.problem.chain(alpha, beliefs)
    (backups,) = evaluator.problem.back_up_in_turn(upper_q, chain)
    successor = np.tile(evaluator.fallbacks(current.vectors), (len(slot), 1))
    new = np.flatnonzero(slot != NONE)
    if len(new) == 0:
        return current
    node_of = np.full(len(longer.action), graph.general[0])
    node_of[np.arange(len(node)) + (longer.first - alpha.first)[alpha.part]] = node
    node_of[slot[new]] = graph.nodes + np.arange(len(new))
    row, symbol, vector = backups.links()
    successor[row, symbol] = node_of[vector]
    larger = graph.extended(
        backups.action[new], successor[new], _served(graph, part[new], len(new))
    )
    values = evaluator.backed_up(
        larger, _padded(current.values, larger), node_of[slot[new]], in_turn=True
    )
    return _linked(current, larger, values, _edge_values(current))


def _served(graph: Graph, part: Ints, count: int) -> Ints:
    """Return what up to `count` new nodes for beliefs in these parts serve."""
    return part if graph.too_wide(graph.nodes + count) else np.full_like(part, graph.everywhere)


def _edge_values(current: Evaluated) -> Floats:
    flows = current.flows
    return current.values_at(current.graph.successor[flows.parent, flows.symbol], flows.beliefs)


def _gains(
    current: Evaluated, larger: Graph, values: Floats, new: Ints, now: Floats
) -> tuple[Ints, Floats]:
    """Return the best new node for each flow, and what the flow would gain by it."""
    vectors = current.evaluator.vectors(larger, values, new, current.vectors.alpha.negligible)
    best, value = current.evaluator.best_nodes(vectors, current.flows.beliefs)
    return best, current.flows.mass * np.maximum(value - now, 0)


def _linked(current: Evaluated, larger: Graph, values: Floats, now: Floats) -> Evaluated:
    """Point each flow at its best new node, where that pays."""
    flows, new = current.flows, np.arange(current.graph.nodes, larger.nodes)
    best, gain = _gains(current, larger, values, new, now)
    unlinked = replace(
        current,
        graph=larger,
        order=np.append(current.order, new[::-1]),
        values=values,
        occupancy=_padded(current.occupancy, larger),
        backflow=_padded(current.backflow, larger),
    )
    proposal = larger.relinked(flows.parent[gain > 0], flows.symbol[gain > 0], best[gain > 0])
    return safeguarded(unlinked, proposal) or current


def _padded(table: Floats, larger: Graph) -> Floats:
    return np.append(table, np.zeros(larger.offset[-1] - len(table)))


def shrunk(current: Evaluated, count: int, noise: float = 0.0) -> Evaluated:
    """Drop up to `count` of the nodes that are worth the least, with `noise` on their ranking.

    A small loss is multiplied if the new edges close a loop. The new occupancy shows that, and
    then other nodes are tried.
    """
    graph, flows, rng = current.graph, current.flows, current.evaluator.problem.rng
    target = graph.successor[flows.parent, flows.symbol]
    loss, substitute = _losses(current, target)
    worth, mass = np.bincount(target, loss, graph.nodes), graph.sums(current.occupancy)
    spared = graph.general[: int(len(graph.general) < graph.nodes - 1)]  # see `without`
    reached, trials = np.setdiff1d(target, spared).astype(int), []
    for _ in range(TUNING.tries):
        ranking = worth[reached] * np.exp(noise * rng.normal(size=len(reached)))
        dropped = _first_apart(reached[np.argsort(ranking)], substitute, count)
        trial = current.without(dropped, flows).visited()
        lost = current.value - trial.value_terms().sum()
        trials.append((lost, trial))
        if (
            lost
            <= 2 * np.maximum(worth[dropped], 0).sum() + TUNING.optimal_tolerance * current.scale
        ):
            break
        rise, kept = np.ones(graph.nodes), ~dropped & (mass > 0)
        rise[kept] = trial.graph.sums(trial.occupancy)[kept[~dropped]] / mass[kept]
        blame = np.bincount(
            target, np.maximum(loss, 0) * rise[flows.parent].clip(1, 1e9), graph.nodes
        )
        share = blame[dropped] + math.ulp(lost)
        worth[dropped] = np.maximum(worth[dropped], lost * share / share.sum())
    return min(trials, key=itemgetter(0))[1].solved()


def _losses(current: Evaluated, target: Ints) -> tuple[Floats, Ints]:
    """Return what each flow would lose without its target, and each node's main substitute."""
    graph, flows, (alpha, node) = current.graph, current.flows, current.vectors
    key = alpha.part * graph.nodes + node
    order = np.argsort(key)
    own = np.searchsorted(key[order], graph.partition.part_of(flows.beliefs) * graph.nodes + target)
    second, value = current.evaluator.best_nodes(current.vectors, flows.beliefs, order[own])
    entering = flows.mass * (flows.parent != target)  # a node's value includes its own loops
    substitute, by_mass = np.zeros(graph.nodes, np.int64), np.argsort(entering)
    substitute[target[by_mass]] = second[by_mass]
    drop = np.minimum(current.values_at(target, flows.beliefs) - value, np.ptp(current.values))
    return entering * drop, substitute


def _first_apart(ranked: Ints, substitute: Ints, count: int) -> Bools:
    """Mark the first `count` nodes, but never one together with its substitute."""
    dropped, needed = np.zeros((2, len(substitute)), bool)
    for node in ranked.tolist():
        if count and not needed[node] and not dropped[substitute[node]]:
            dropped[node] = needed[substitute[node]] = True
            count -= 1
    return dropped
