"""Where a Markov chain goes: the states that it can reach, and its long-run law."""

from collections.abc import Callable

import numpy as np

from windowq.core.arrays import Floats, Ints, Sparse
from windowq.core.errors import ConvergenceError

MOST_SWEEPS = 1_000_000
TOO_SLOW = "exploration mixes too slowly for its long-run law; use a larger --restart"


def long_run(
    step: Callable[[Floats], Floats], start: Floats, restart: float, sweeps: int = MOST_SWEEPS
) -> Floats:
    """Iterate a chain's `step` to its long-run law. Every reachable state keeps some mass."""
    law = start
    for _ in range(sweeps):
        # Without restarts, standing still half the time removes any period.
        after = restart * start + (1 - restart) * step(law) if restart else (law + step(law)) / 2
        if np.abs(after - law).sum() < 1e-14 and not np.any(after[law == 0]):
            return after / after.sum()
        law = after
    raise ConvergenceError(TOO_SLOW)


def reachable(chain: Sparse, start: Floats) -> Ints:
    """Return the states that a chain can reach from those where `start` is not zero."""
    from scipy.sparse.csgraph import dijkstra  # slow to import

    hops = dijkstra(chain, indices=np.flatnonzero(start), unweighted=True, min_only=True)
    return np.flatnonzero(np.isfinite(hops))
