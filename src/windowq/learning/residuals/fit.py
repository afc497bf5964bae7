"""The table whose residuals are tested, and how wrong it may be for having been fitted.

In a QDP the contexts of a row may lead to different rows. An error in those rows' values then
shifts one context's residuals against another's, by as much as chance does. So the counted MDP is
solved again with its rewards disturbed by their own uncertainty, to sample such errors.
"""

from dataclasses import dataclass, replace

import numpy as np

from windowq.core.arrays import Floats, Ints
from windowq.kernels.mdp import Estimate, Tally
from windowq.learning.residuals.split_counts import HIGH, LOW, MEAN, SQUARES, VISITS

_DRAWS = 16
_ROUNDING = 2.0**-22  # of the largest reward: logs are often written in single precision


@dataclass(frozen=True)
class Fit:
    """The solution of the counted MDP. A cell is `row * actions + action`."""

    q: Floats  # [row, action]
    visits: Floats  # [row, action]
    cell: Ints  # of each edge
    offset: Floats  # β v(next row) - q(cell) for each edge: add a reward to get its residual
    errors: Floats  # [row, draw] of β v, and a last line for the end of an episode
    noise: float  # the standard deviation of one step's residual
    reach: float  # the largest residual of any one step
    rounding: float  # a residual this small is none

    @classmethod
    def of(
        cls, tally: Tally, rewards: Floats, shape: tuple[int, int], discount: float, seed: int
    ) -> "Fit":
        """`rewards` describes each edge of the tally, as `SplitCounts.rewards` does."""
        estimate = Estimate.of(tally, *shape, discount)
        q, visits, tried = estimate.optimal_q(), estimate.visits, estimate.rows
        steps = rewards[:, VISITS]
        values = np.full(len(q) + 1, steps @ rewards[:, MEAN] / steps.sum() / (1 - discount))
        values[tried], values[-1] = np.nanmax(q[tried], axis=1), 0.0
        cell = np.where(steps > 0, tally.row.astype(np.int64) * shape[1] + tally.action, 0)
        offset = np.where(steps > 0, discount * values[tally.target] - q.ravel()[cell], 0.0)
        squares = rewards[:, SQUARES] + steps * (rewards[:, MEAN] + offset) ** 2
        extremes = rewards[:, [LOW, HIGH]]
        reach = float(np.abs(extremes + offset[:, np.newaxis]).max())
        rounding = _ROUNDING * float(np.abs(extremes).max())

        # Beside its standard error, a cell with n visits may lack an outcome of probability 1/n.
        # That is a bias, so it moves all cells the same way.
        divisor, swing = np.maximum(visits[tried], 1), reach + np.ptp(values[tried])
        stderr = np.sqrt(np.bincount(cell, squares, q.size).reshape(shape)[tried]) / divisor
        random, errors = np.random.default_rng(seed), np.zeros((len(values), _DRAWS))
        for draw in range(_DRAWS):
            bias = swing * (-1) ** draw
            shift = stderr * random.standard_normal(stderr.shape) + bias / divisor
            disturbed = replace(estimate.mdp, reward=estimate.mdp.reward + shift)
            solved = disturbed.solve(tolerance=rounding / 10, guess=values[tried])
            errors[:-1, draw] = discount * bias
            errors[tried, draw] = discount * (solved - values[tried])
        noise = float(np.sqrt(squares.sum() / steps.sum()))
        return cls(q, visits, cell, offset, errors, noise, reach, rounding)
