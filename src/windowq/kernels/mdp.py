"""The finite MDP on rows, where counting and exact analysis meet, and its one solver."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from windowq.core.arrays import Csr, Floats, Ints
from windowq.core.steps import BEGIN
from windowq.kernels.chains import Chain, product, row_product, settled_change, spread_rows
from windowq.kernels.jit import lean_kernel

NOWHERE = -1  # the target of a step that terminates

_EVALUATION_GAIN = 30  # how much closer each policy's evaluation gets before the next improvement


class Tally(NamedTuple):
    """Weighted steps between rows. Those with the action BEGIN give the law of the first row."""

    row: Ints
    action: Ints
    target: Ints
    weight: Floats
    reward: Floats  # the total over that weight


@dataclass(frozen=True)
class FiniteMdp:
    """Equations (12) and (13). The transition matrix has the row `state * actions + action`."""

    transition: Csr
    reward: Floats  # [state, action]; -inf for an action that is not on offer
    discount: float
    leaky: bool = False  # whether some steps terminate

    def solve(
        self, *, tolerance: float | None = None, guess: Floats | None = None, threads: int = 1
    ) -> Floats:
        """Return the optimal values, the fixed point (14), by modified policy iteration."""
        states, actions = self.reward.shape
        offered = self.reward[np.isfinite(self.reward)]
        settled = settled_change(offered, self.discount, tolerance)
        rounding, earlier = settled_change(offered, self.discount, 0) / (1 - self.discount), np.inf
        del offered
        values = np.zeros(states) if guess is None else guess.copy()
        swept, rewards, choice = np.empty(states), np.empty(states), np.empty(states, np.uint32)
        lengths = np.diff(self.transition.first).reshape(states, actions)
        most = min(int(lengths.max(initial=0)) * states, len(self.transition.column))
        del lengths
        chosen = Csr(np.zeros(states + 1, np.uint32), np.empty(most, np.uint32), np.empty(most))
        chain = Chain([chosen], self.discount, self.leaky, threads)
        while True:
            improve = partial(_improve, self.transition, self.reward, self.discount)
            low, high = spread_rows(
                partial(improve, values, swept, choice),
                states,
                len(self.transition.column),
                threads,
            )
            if self.leaky:
                low, high = min(low, 0.0), max(high, 0.0)
            chain.extrapolated(swept, low, high)
            # Rounding errors can hold the spread a little above `settled` for ever.
            if not high - low > settled or earlier <= high - low < rounding:
                return swept
            earlier = high - low
            _select(self.transition, self.reward, choice, chosen, rewards)
            closer = max((high - low) / _EVALUATION_GAIN, settled / 2)
            values, swept = chain.values(rewards, closer, swept), values

    def q(self, values: Floats) -> Floats:
        """Return the action values that go with state values."""
        ahead = product(self.transition, values).reshape(self.reward.shape)
        return self.reward + self.discount * ahead


@dataclass(frozen=True)
class Estimate:
    """A tally's MDP, whose states are the rows in which some action was tried."""

    mdp: FiniteMdp
    rows: Ints  # the row of each state
    visits: Floats  # [row, action]
    start: Floats  # [row]

    @classmethod
    def of(
        cls, tally: Tally, rows: int, actions: int, discount: float, untried: Floats | None = None
    ) -> "Estimate":
        """A row with no tried action has its value in `untried`, or else the mean reward for ever.

        Any constant there would make the policy depend on a constant added to the rewards.
        """
        tally = Tally._make(map(np.ascontiguousarray, tally, [np.int32] * 3 + [np.float64] * 2))
        visits, totals, start = np.zeros((rows, actions)), np.zeros((rows, actions)), np.zeros(rows)
        _add_up(tally, visits, totals, start)
        (tried,) = np.nonzero(visits.any(axis=1))
        state = np.full(rows + 1, NOWHERE, np.int32)  # the extra one is the state of NOWHERE
        state[tried] = np.arange(len(tried))
        if untried is None:
            untried = np.full(rows, totals.sum() / (visits.sum() or 1) / (1 - discount))
        size = len(tally.row)
        first = np.zeros(len(tried) * actions + 2, np.uint32)
        matrix = Csr(first, np.empty(size, np.uint32), np.empty(size))
        leaky = _arrange(tally, visits, totals, state, discount * untried, matrix)
        reward = np.full((len(tried), actions), -np.inf)
        np.divide(totals[tried], visits[tried], out=reward, where=visits[tried] > 0)
        transition = Csr(first[:-1], matrix.column[: first[-1]], matrix.weight[: first[-1]])
        return cls(FiniteMdp(transition, reward, discount, leaky), tried, visits, start)

    def optimal_q(self, threads: int = 1) -> Floats:
        """Return Q[row, action], with NaN where an action was never tried."""
        q = np.full(self.visits.shape, np.nan)
        q[self.rows] = self.mdp.q(self.mdp.solve(threads=threads))
        q[self.visits == 0] = np.nan
        return q


@lean_kernel
def _add_up(tally: Tally, visits: Floats, totals: Floats, start: Floats) -> None:
    for step in range(len(tally.row)):
        row, action = tally.row[step], tally.action[step]
        if action == BEGIN:
            start[tally.target[step]] += tally.weight[step]
        elif action >= 0:
            visits[row, action] += tally.weight[step]
            totals[row, action] += tally.reward[step]


@lean_kernel
def _arrange(
    tally: Tally, visits: Floats, totals: Floats, state: Ints, beyond: Floats, matrix: Csr
) -> bool:
    """Counting-sort the steps into `matrix`, and say if any leaves the states."""
    actions, leaky = visits.shape[1], False
    for placing in (False, True):
        for step in range(len(tally.row)):
            row, action, target = tally.row[step], tally.action[step], tally.target[step]
            if action < 0 or tally.weight[step] == 0:
                continue
            line = state[row] * np.int64(actions) + action
            if state[target] == NOWHERE:
                leaky = True
                if placing and target != NOWHERE:
                    totals[row, action] += tally.weight[step] * beyond[target]
            elif placing:
                entry = matrix.first[line + 1]
                matrix.first[line + 1] += 1
                matrix.column[entry] = state[target]
                matrix.weight[entry] = tally.weight[step] / visits[row, action]
            else:
                matrix.first[line + 2] += 1
        if not placing:
            for line in range(2, len(matrix.first)):
                matrix.first[line] += matrix.first[line - 1]
    return leaky


@lean_kernel
def _improve(
    transition: Csr,
    reward: Floats,
    discount: float,
    values: Floats,
    swept: Floats,
    choice: Any,
    first: int,
    end: int,
) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    actions = np.uint64(reward.shape[1])
    for state in range(np.uint64(first), np.uint64(end)):
        best, chosen = -np.inf, np.uint64(0)
        for action in range(actions):
            ahead = row_product(transition, state * actions + action, values)
            q = reward[state, action] + discount * ahead
            chosen = action if q > best else chosen  # type: ignore[assignment]
            best = q if q > best else best
        swept[state], choice[state] = best, chosen
        change = best - values[state]
        low = change if change < low else low
        high = change if change > high else high
    return low, high


@lean_kernel
def _select(transition: Csr, reward: Floats, choice: Any, chosen: Csr, rewards: Floats) -> None:
    """Copy one policy's rows side by side: its many sweeps then read no other action's."""
    filled, one = np.uint64(0), np.uint64(1)
    for state in range(np.uint64(len(choice))):
        line = state * np.uint64(reward.shape[1]) + choice[state]
        for entry in range(
            np.uint64(transition.first[line]), np.uint64(transition.first[line + one])
        ):
            chosen.column[filled] = transition.column[entry]
            chosen.weight[filled] = transition.weight[entry]
            filled += one
        chosen.first[state + one] = filled
        rewards[state] = reward[state, choice[state]]
