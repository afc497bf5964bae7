"""U-Tree's fringe: the strings that occur often enough to be worth a test.

They are found a length at a time, as in Apriori: only a frequent string can have a frequent
extension.
"""

import numpy as np

from windowq.core.arrays import Floats, Ints
from windowq.core.automaton import ROOT, Automaton, unpack
from windowq.core.memories import Tabulated
from windowq.core.steps import ANY, END, START, Block
from windowq.kernels.empirical_mdp import sums_by
from windowq.learning.counts import EdgeCounts
from windowq.learning.job import Job
from windowq.learning.u_tree.tuning import TUNING
from windowq.memory.suffix_tree import (
    depths,
    empty_tree,
    grow,
    memoryless,
    prune,
    string_keys,
    suffix_totals,
)


def frequent_strings(job: Job, sample: list[Block], share: float) -> Automaton:
    """Return the tree of every symbol and of the commonest longer strings, with their suffixes.

    `share` is the part of all the steps that the sample holds.
    """
    actions, symbols = len(job.source.actions), _symbols(job, sample)
    room = min(TUNING.most_pairs // actions, job.max_rows - 1 - len(symbols))
    too_few = max(share * max(TUNING.fewest_visits, TUNING.visits_per_action * actions), 2) - 1
    tree, _ = grow(empty_tree(job.keeps_actions), 0 * symbols, 0 * symbols + ANY, symbols)
    depth = np.minimum(np.arange(tree.nodes), 1)
    visits: Floats = np.zeros(tree.nodes)
    for length in range(min(TUNING.longest, job.limits.window + 1) if room > 0 else 0):
        counts = EdgeCounts(job.source, Tabulated(tree), job.max_rows).add(sample)
        node, action, symbol, target = counts.tracker.table.edges
        weight = counts.sums[: len(node), 0] * (symbol != END)
        visits = suffix_totals(tree, sums_by(target, weight, tree.nodes))
        keys, often = _extensions(tree, depth, length, (node, action, symbol), weight)
        rivals = np.concatenate((visits[1:], often))
        if len(rivals) > room:
            too_few = max(too_few, np.partition(rivals, -room - 1)[-room - 1])
        keys, often = keys[often > too_few], often[often > too_few]
        if len(keys) == 0 and length > 0:
            break
        tree, origin = grow(tree, *unpack(keys))
        depth = depths(tree)
        visits = np.where(depth > length, np.inf, visits[origin])
        if job.budget.over and length > 0:
            break
    return prune(tree, memoryless(tree) | (visits > too_few))[0]


def _symbols(job: Job, sample: list[Block]) -> Ints:
    """Return all the symbols, or the sample's commonest if there are very many."""
    source = job.source
    # In a log, the start has actions of its own even where nothing is seen there.
    symbols = np.arange(
        START * (source.recorded and not source.observed_start), len(source.observations)
    )
    if len(symbols) < job.max_rows and (source.recorded or len(symbols) < TUNING.most_pairs):
        return symbols
    sampled = np.concatenate([block.symbol for block in sample])
    symbols, visits = np.unique(sampled[sampled >= 0], return_counts=True)
    return symbols[np.argsort(-visits, kind="stable")[: job.max_rows - 1]]


def _extensions(
    tree: Automaton, depth: Ints, length: int, steps: tuple[Ints, Ints, Ints], weight: Floats
) -> tuple[Ints, Floats]:
    """Count the strings that add a letter to one of this length."""
    node, action, symbol = steps
    keys, weights = [], []
    on_the_way = weight > 0
    while on_the_way.any():
        fits = on_the_way & (depth[node] == length)
        keys.append(string_keys(tree, node[fits], action[fits], symbol[fits]))
        weights.append(weight[fits])
        on_the_way &= (depth[node] >= length) & (node != ROOT)
        node = tree.fallback[node]
    distinct, which = np.unique(np.concatenate([*keys, np.zeros(0, np.int64)]), return_inverse=True)
    return distinct, sums_by(which, np.concatenate([*weights, []]))
