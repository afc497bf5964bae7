"""The Bayes filter, and the long-run law of the hidden state under fixed exploration."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from windowq.core.arrays import Floats, Ints, Sparse
from windowq.core.errors import ConvergenceError, WindowqError
from windowq.core.labels import Label
from windowq.core.model import Model, distribution
from windowq.evaluation.baselines import action_law, explored_chain
from windowq.kernels.long_run import MOST_SWEEPS, TOO_SLOW, long_run, reachable

_LARGEST_DIRECT = 3_000  # states; beyond it a sparse factorisation can fill in
_SMALL, _QUICK_RESTART = 500, 0.005  # with restarts this frequent, iterating soon wins
_QUICK_SWEEPS = 500


def bayes_filter(
    model: Model,
    observations: Sequence[Label],
    actions: Sequence[Label],
    prior: ArrayLike | None = None,
) -> Floats:
    """Return the law of the hidden state after a history, from `prior` or the start.

    Each observation follows its action. One extra, first observation is of the start itself.

    >>> from windowq.core.model import Model
    >>> noisy = Model([np.eye(2)], [[0.75, 0.25], [0.25, 0.75]], reward=[[0], [0]])
    >>> bayes_filter(noisy, observations=[0, 0], actions=[0, 0])
    array([0.9, 0.1])
    """
    belief = model.start if prior is None else distribution(prior, len(model.states), "the prior")
    taken: list[Label | None] = list(actions)
    if model.observed_start and len(observations) == len(actions) + 1:
        taken.insert(0, None)
    if len(taken) != len(observations):
        raise WindowqError(
            f"{len(observations)} observations cannot go with {len(actions)} actions"
        )
    for step, (action, observation) in enumerate(zip(taken, observations, strict=True), 1):
        channel: Sparse = model.start_observation
        if action is not None:
            index = model.actions.require(action, "action")
            belief, channel = belief @ model.transition[index], model.observation[index]
        symbol = model.observations.require(observation, "observation")
        belief = belief * channel[:, [symbol]].toarray()[:, 0]
        if belief.sum() == 0:
            raise WindowqError(f"observation {step}, {observation!r}, cannot occur in this history")
        belief /= belief.sum()
    return belief


def invariant_law(model: Model, explore: ArrayLike | None = None, restart: float = 0.0) -> Floats:
    """Return π*, the long-run law of the state when actions are drawn from `explore`.

    That is uniform by default. If the start returns with probability `restart` after each step,
    the law is the occupancy at discount 1 - `restart`. Otherwise it must be unique.
    """
    chain = explored_chain(model, explore)
    states = reachable(chain, model.start) if restart else recurrent_states(model, chain)
    inner, law = chain[states][:, states], np.zeros(len(model.states))
    start = model.start[states] if restart else np.full(len(states), 1 / len(states))
    if len(states) > (_LARGEST_DIRECT if restart < _QUICK_RESTART else _SMALL):
        law[states] = _iterated(inner, start, restart, MOST_SWEEPS, negligible=1e-12)
        return law
    if len(states) > _SMALL:
        with suppress(ConvergenceError):  # a chain that mixes quickly has dense factors
            law[states] = _iterated(inner, start, restart, _QUICK_SWEEPS, negligible=0)
            return law
    from scipy.sparse.linalg import spsolve  # slow to import

    balance = sparse.eye_array(len(states)) - (1 - restart) * inner.T
    if not restart:  # the balance equations lack one: pin a state, and normalise afterwards
        start = np.eye(1, len(states))[0]
        balance = balance + sparse.diags_array(start)
    law[states] = np.abs(spsolve(sparse.csc_array(balance), start))
    return law / law.sum()


def _iterated(
    chain: Sparse, start: Floats, restart: float, sweeps: int, negligible: float
) -> Floats:
    """A tiny flow between two parts passes for convergence, so a second start has to agree."""
    law = long_run(lambda now: now @ chain, start, restart, sweeps)
    if not restart:
        other = np.random.default_rng(0).dirichlet(np.ones(len(start)))
        if not np.allclose(
            law, long_run(lambda now: now @ chain, other, 0, sweeps), 1e-5, negligible
        ):
            raise ConvergenceError(TOO_SLOW)
    return law


def joint_after(model: Model, law: Floats, explore: ArrayLike | None = None) -> Sparse:
    """Return J[state, observation], their joint law one exploring step after `law`."""
    steps = zip(action_law(model, explore), model.transition, model.observation, strict=True)
    return sum(sparse.diags_array(share * law @ moves) @ sensor for share, moves, sensor in steps)


def recurrent_states(model: Model, chain: Sparse) -> Ints:
    """Return the chain's one closed class. With several, the invariant law is not unique."""
    from scipy.sparse.csgraph import connected_components  # slow to import

    classes, member = connected_components(chain, connection="strong")
    source, target = (member[states] for states in chain.nonzero())
    closed = np.setdiff1d(np.arange(classes), source[source != target])
    if len(closed) > 1:
        first, second = (model.states[int(np.argmax(member == each))] for each in closed[:2])
        raise WindowqError(
            f"the invariant law is not unique: exploration has {len(closed)} closed classes, and "
            f"never passes between the states {first} and {second}; use a --restart above 0"
        )
    return np.flatnonzero(member == closed[0])
