"""The limit MDP, (12) and (13), built from a model: what learning by fixed exploration tends to.

Its steps average over the long-run law of the hidden state given the row. For a window that is
the Bayes filter, started N steps back from π*. Any other memory needs the chain of pairs.
"""

import numpy as np
from scipy import sparse

from windowq.core.arrays import Floats, Ints, Sparse
from windowq.core.limits import DEFAULT_LIMITS, DEFAULT_MAX_ROWS, Limits
from windowq.core.memories import Tabulated, Window
from windowq.core.model import Model
from windowq.core.steps import BEGIN
from windowq.evaluation.pair_chain import PairChain
from windowq.kernels.automata import advance_each
from windowq.kernels.empirical_mdp import TransitionCounts
from windowq.sources.behaviour import Behaviour
from windowq.theory.window_filter import WindowFilter, row_chunks


def limit_transitions(
    model: Model,
    memory: Window | Tabulated,
    explore: Floats,
    restart: float,
    prior: Floats | None = None,
    max_rows: int = DEFAULT_MAX_ROWS,
    limits: Limits = DEFAULT_LIMITS,
) -> tuple[Tabulated, TransitionCounts]:
    """Return the complete memory, and each step between its rows with its long-run probability."""
    if isinstance(memory, Window):
        filters = WindowFilter(model, memory, explore, max_rows, limits)
        memory, nodes, joint = filters.windows(restart, prior)
    else:
        everywhere = np.tile(explore, (memory.automaton.nodes, 1))
        chain = PairChain.of(model, Behaviour(memory.automaton, everywhere), limits)
        nodes, line = np.unique(chain.node, return_inverse=True)
        shape = len(nodes), len(model.states)
        joint = sparse.csr_array((chain.occupancy(restart), (line, chain.state)), shape)
    return memory, expected_transitions(model, memory, nodes, joint, explore, limits)


def expected_transitions(
    model: Model, memory: Tabulated, nodes: Ints, joint: Sparse, explore: Floats, limits: Limits
) -> TransitionCounts:
    """Return the expected steps from `nodes`, whose weights with each hidden state are `joint`."""
    automaton = memory.automaton
    _, symbol, probability = model.first_step
    first = advance_each(automaton, 0 * symbol, np.full(len(symbol), BEGIN), symbol)
    parts = [
        TransitionCounts(
            0 * first,
            np.full_like(first, BEGIN),
            automaton.row[first],
            probability,
            0 * probability,
        )
    ]
    mass, entries = joint.sum(axis=1), 0
    for action in np.flatnonzero(explore):
        mean_reward = (
            joint @ model.signed_reward[:, action] / np.maximum(mass, np.finfo(float).tiny)
        )
        seeing = model.transition[action] @ model.observation[action]
        if 4 * seeing.nnz > np.prod(seeing.shape):  # a dense product is several times as fast
            seeing = seeing.toarray()
        for begin, part in row_chunks(joint, len(model.observations)):
            observed = sparse.coo_array(part @ seeing)
            entries += observed.nnz
            limits.check("entries", entries, "the steps of the limit MDP")
            line, weight = begin + observed.row, explore[action] * observed.data
            taken = np.full(observed.nnz, action, np.int32)
            target = advance_each(automaton, nodes[line], taken, observed.col)
            rows = automaton.row[nodes[line]], taken, automaton.row[target]
            parts.append(TransitionCounts(*rows, weight, weight * mean_reward[line]))
    return TransitionCounts(*map(np.concatenate, zip(*parts, strict=True)))
