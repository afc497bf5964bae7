"""Policy improvement on a graph of fixed size, with a safeguard.

V[n, s] is the value of the node n in the state s, and the occupancy D[n, s] is the discounted
number of visits to that pair. So D[n] is, up to scale, the belief that the graph holds in n. A
point-based backup at D[n] proposes a new action and new successors for n.

Changes that pay one at a time can lose together, since each alters where the others are used. By
the performance difference lemma (Kakade and Langford 2002), they gain exactly

    Σ_n D'[n]·(V'[n] - V[n]),

where D' is the new occupancy and V' the backup. So one solve for D' says whether a proposal pays,
and which nodes spoil it. Those are changed back, and the rest are tried again.

Bounded policy iteration (Poupart and Boutilier 2003) asks a node to improve in every state, by a
linear program that makes it stochastic. Ours stays deterministic, and asks only for a better start.
"""

from dataclasses import replace

import numpy as np

from windowq.core.arrays import Bools, Floats, Ints, Sparse
from windowq.core.automaton import ROOT
from windowq.planning.graphs.evaluated import Evaluated
from windowq.planning.graphs.graph import Graph
from windowq.planning.graphs.tuning import TUNING


def improved(current: Evaluated, upper_q: Floats) -> Evaluated:
    """Return a better graph on the same nodes, or else this one. `upper_q` bounds Q[s, a]."""
    graph, evaluator, starts = current.graph, current.evaluator, current.evaluator.problem.starts
    nodes = np.flatnonzero(np.diff(current.beliefs.indptr))
    beliefs = current.beliefs[nodes]
    action, successor, value = backed_up(current, upper_q, beliefs, nodes)
    least_gain = TUNING.least_gain * current.scale / len(nodes)
    gains = value - current.values_at(nodes, beliefs) > least_gain
    proposal = replace(graph, action=graph.action.copy(), successor=graph.successor.copy())
    proposal.action[nodes[gains]] = action[gains]
    proposal.successor[nodes[gains]] = successor[gains]
    proposal.successor[ROOT, : starts.shape[0]] = evaluator.best_nodes(current.vectors, starts)[0]
    return safeguarded(current, proposal) or current


def backed_up(
    current: Evaluated, upper_q: Floats, beliefs: Sparse, like: Ints
) -> tuple[Ints, Ints, Floats]:
    """Return the best action, successors and value at each belief.

    An observation that cannot follow leads as from the node `like`, if that has the same action.
    """
    graph, evaluator, vectors = current.graph, current.evaluator, current.vectors
    backups = evaluator.problem.back_up(vectors.alpha, upper_q, beliefs)
    same = (backups.action == graph.action[like])[:, np.newaxis]
    successor = np.where(same, graph.successor[like], evaluator.fallbacks(vectors))
    row, symbol, vector = backups.links()
    successor[row, symbol] = vectors.node[vector]
    return backups.action, successor, backups.value


def safeguarded(current: Evaluated, proposal: Graph) -> Evaluated | None:
    """Return the graph with those proposed changes that gain together, or None if none do."""
    old, rng, before = current.graph, current.evaluator.problem.rng, current.value_terms()
    for tried in range(TUNING.tries):
        acts_anew = proposal.action != old.action
        if not acts_anew.any() and np.array_equal(proposal.successor, old.successor):
            break
        trial = current.visited(proposal)
        gains = trial.value_terms() - before
        if gains.sum() > TUNING.least_gain * current.scale:
            found = trial.solved()
            return found if found.value > current.value else None
        # Two changes can each look like the other's fault, and only chance separates them.
        kept = (gains > 0) & (rng.random(len(gains)) < 0.5**tried)
        successor = np.where(kept[:, np.newaxis], proposal.successor, old.successor)
        if tried == 0:
            node, symbol = _edges_that_pay(trial, old, ~kept & ~acts_anew)
            successor[node, symbol] = proposal.successor[node, symbol]
        proposal = replace(
            old, action=np.where(kept, proposal.action, old.action), successor=successor
        )
    return None


def _edges_that_pay(trial: Evaluated, old: Graph, nodes: Bools) -> tuple[Ints, Ints]:
    """Return the new edges of some nodes that are better than the old, at the trial's own flows."""
    moved = nodes[:, np.newaxis] & (trial.graph.successor != old.successor)
    flows = trial.flows.only(np.flatnonzero(moved[trial.flows.parent, trial.flows.symbol]))
    edge = flows.parent, flows.symbol
    new, was = (trial.values_at(each.successor[edge], flows.beliefs) for each in (trial.graph, old))
    return flows.parent[new > was], flows.symbol[new > was]
