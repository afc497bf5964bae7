"""The fixed point of an affine contraction, by reduced rank extrapolation.

Every few sweeps, the iterate jumps to the combination of the last ones that changes least. That
is restarted GMRES, and removes the slow modes of a discount near 1.
"""

from collections.abc import Callable

import numpy as np

from windowq.core.arrays import Floats

_CYCLE = 8
_ROUNDING = 1e-14


def fixed_point(
    sweep: Callable[[Floats], None], point: Floats, shrink: float, accuracy: float, most_sweeps: int
) -> None:
    """Apply `sweep` to `point`, in place, until its change is `shrink` times the first."""
    changes, gram = np.empty((_CYCLE, len(point))), np.zeros((_CYCLE, _CYCLE))
    enough = 0.0
    for sweeps in range(most_sweeps):
        turn = sweeps % _CYCLE
        change = changes[turn]
        change[:] = point
        sweep(point)
        np.subtract(point, change, out=change)
        # BLAS would round differently with each number of threads.
        products = np.einsum("ij,j->i", changes[: turn + 1], change)
        gram[turn, : turn + 1] = gram[: turn + 1, turn] = products
        if sweeps == 0:
            enough = max(shrink**2 * products[0], accuracy**2 * np.einsum("i,i", point, point))
        if products[turn] <= enough:
            return
        if turn == _CYCLE - 1:
            scale = 1 / np.sqrt(np.diag(gram))
            steady = gram * np.outer(scale, scale) + _ROUNDING * np.eye(_CYCLE)
            weights = scale * np.linalg.solve(steady, scale)
            point -= np.einsum("i,ij->j", np.cumsum(weights / weights.sum())[:-1], changes[1:])
