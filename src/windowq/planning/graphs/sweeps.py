"""One Gauss-Seidel sweep of each linear system of a policy graph.

With a the action of node n, and m = next(n, y), its values and its discounted occupancy satisfy

    V[n, s] = R(s, a) + β Σ T(s' | s, a) O(y | s', a) V[m, s']
    D[m, s'] = start[m, s'] + β Σ D[n, s] T(s' | s, a) O(y | s', a).

No matrix is built. O is stored by observation, in dense runs of states, so its sums vectorise.
"""

from typing import NamedTuple

import numpy as np

from windowq.core.arrays import Bools, Csr, Floats, Ints
from windowq.core.model import Model
from windowq.kernels.jit import fast_kernel, inline, lean_kernel
from windowq.planning.beliefs import belief_at, no_beliefs
from windowq.planning.partition import Partition

_LONGEST_GAP = 16  # zeros within a run cost less than a new run


class Sweepable(NamedTuple):
    """A model as the sweeps take it. A state that nothing changes pays its whole future at once."""

    transition: Csr
    reward: Floats  # [action, state]
    discount: Floats  # by state
    bounds: Ints  # of the parts
    reached: Csr  # the parts that follow [action, part or everywhere]
    first_run: Ints  # of [action, part]
    runs: Ints  # (observation, first state, place in `likelihood`), and one more for the end
    likelihood: Floats

    @classmethod
    def of(cls, model: Model, partition: Partition, discount: float) -> "Sweepable":
        transition, observation, reward = model.dynamics
        (states, actions), parts = reward.shape, len(partition.sizes)
        reward = reward.T.copy()
        final = np.ptp(reward, axis=0) == 0
        for moves in model.transition:
            final &= moves.diagonal() == 1
        reward[:, final] /= 1 - discount
        reached = no_beliefs(actions * (parts + 1), len(transition.column) + actions * parts)
        _find_reached(transition, partition, np.full(parts, -1), reached)

        spans, run = (
            np.empty((len(observation.column), 3), np.int64),
            np.empty_like(observation.column),
        )
        found = _find_runs(observation, states, np.full(len(model.observations), -1), spans, run)
        symbol, first, last = spans[:found].T  # these count the rows of O
        place = np.append(0, np.cumsum(last + 1 - first))
        likelihood = np.zeros(place[-1])
        _fill_runs(observation, run, place[:-1] - first, likelihood)
        group = first // states * parts + partition.part[first % states]
        return cls(
            transition,
            reward,
            np.where(final, 0, discount),
            partition.first,
            reached,
            np.searchsorted(group, np.arange(actions * parts + 1)),
            np.column_stack((np.append(symbol, 0), np.append(first % states, 0), place)),
            likelihood,
        )


class Choices(NamedTuple):
    """What a fixed memory could do at the end of each edge of its graph."""

    row: Ints  # of each node of the memory
    afterstate: Ints  # [node of the memory, action]
    wanted: Bools  # [row, action]
    base: Ints  # of each afterstate in `values`
    values: Floats


@lean_kernel
def _find_reached(transition: Csr, partition: Partition, latest: Ints, reached: Csr) -> None:
    states, parts, found = len(partition.part), len(latest), 0
    for row in range(len(reached.first) - 1):
        action, part = divmod(row, parts + 1)
        first, last = (
            (0, states) if part == parts else (partition.first[part], partition.first[part + 1])
        )
        ends = transition.first[action * states :]
        for target in transition.column[ends[first] : ends[last]]:
            if latest[partition.part[target]] != row:
                latest[partition.part[target]], reached.column[found] = row, partition.part[target]
                found += 1
        reached.first[row + 1] = found


@lean_kernel
def _find_runs(observation: Csr, states: int, latest: Ints, spans: Ints, run: Ints) -> int:
    """Fill in each run's (observation, first row, last row), and the run of each entry."""
    found = 0
    for top in range(0, len(observation.first) - 1, states):
        earlier = found
        for row in range(top, top + states):
            for entry in range(observation.first[row], observation.first[row + 1]):
                symbol = observation.column[entry]
                if latest[symbol] < earlier or row - spans[latest[symbol], 2] > _LONGEST_GAP:
                    spans[found, 0], spans[found, 1], latest[symbol] = symbol, row, found
                    found += 1
                spans[latest[symbol], 2], run[entry] = row, latest[symbol]
    return found


@lean_kernel
def _fill_runs(observation: Csr, run: Ints, origin: Ints, likelihood: Floats) -> None:
    for row in range(len(observation.first) - 1):
        for entry in range(observation.first[row], observation.first[row + 1]):
            likelihood[origin[run[entry]] + row] = observation.weight[entry]


@inline
def _runs(model: Sweepable, action: int, part: int) -> range:
    group = action * (len(model.bounds) - 1) + part
    return range(model.first_run[group], model.first_run[group + 1])


@inline
def _add_product(total: Floats, left: Floats, right: Floats) -> None:
    for i in range(len(left)):
        total[i] += left[i] * right[i]


@inline
def _clear(table: Floats) -> None:
    for i in range(len(table)):
        table[i] = 0.0


@inline
def _predict(
    model: Sweepable, action: int, part: int, first: int, mass: Floats, future: Floats
) -> range:
    """Move the mass on the states from `first` one step, into `future`. Return its `reached`."""
    line = action * len(model.bounds) + part
    for after in belief_at(model.reached, line)[0]:
        _clear(future[model.bounds[after] : model.bounds[after + 1]])
    ends, moved = model.transition.first[action * len(future) + first :], False
    for i in range(len(mass)):
        if mass[i] != 0:
            passed, moved = mass[i] * model.discount[first + i], True
            for move in range(ends[i], ends[i + 1]):
                future[model.transition.column[move]] += passed * model.transition.weight[move]
    return range(model.reached.first[line], model.reached.first[line + moved])


@lean_kernel
def sweep_values(
    model: Sweepable,
    action: Ints,
    successor: Ints,
    part: Ints,
    base: Ints,
    offset: Ints,
    order: Ints,
    future: Floats,
    paid: float,
    values: Floats,
    swept: Floats,
) -> None:
    """Back up the nodes in `order` into `swept`, which may be `values`. `paid` scales R."""
    for node in order:
        taken = action[node]
        for after in belief_at(model.reached, taken * len(model.bounds) + part[node])[0]:
            _clear(future[model.bounds[after] : model.bounds[after + 1]])
            for run in _runs(model, taken, after):
                state, odds = (
                    model.runs[run, 1],
                    model.likelihood[model.runs[run, 2] : model.runs[run + 1, 2]],
                )
                ahead = values[base[successor[node, model.runs[run, 0]]] + state :]
                _add_product(future[state:], odds, ahead)
        first, last = offset[node] - base[node], offset[node + 1] - base[node]
        own, reward = swept[offset[node] :], model.reward[taken, first:]
        ends, discount = (
            model.transition.first[taken * len(future) + first :],
            model.discount[first:],
        )
        for i in range(last - first):
            total = 0.0
            for move in range(ends[i], ends[i + 1]):
                total += model.transition.weight[move] * future[model.transition.column[move]]
            own[i] = paid * reward[i] + discount[i] * total


@lean_kernel
def sweep_occupancy(
    model: Sweepable,
    action: Ints,
    successor: Ints,
    part: Ints,
    base: Ints,
    offset: Ints,
    order: Ints,
    future: Floats,
    waiting: Floats,
    occupancy: Floats,
) -> None:
    """Let each node in `order` take the mass that is `waiting` at it, and pass it on."""
    for node in order:
        taken, first = action[node], offset[node] - base[node]
        own, taking = waiting[offset[node] :], occupancy[offset[node] : offset[node + 1]]
        for i in range(len(taking)):
            taking[i], own[i] = own[i], 0.0
        for after in _predict(model, taken, part[node], first, taking, future):
            for run in _runs(model, taken, model.reached.column[after]):
                state, odds = (
                    model.runs[run, 1],
                    model.likelihood[model.runs[run, 2] : model.runs[run + 1, 2]],
                )
                ahead = waiting[base[successor[node, model.runs[run, 0]]] + state :]
                _add_product(ahead, odds, future[state:])


@fast_kernel
def weigh_choices(
    model: Sweepable,
    action: Ints,
    successor: Ints,
    part: Ints,
    base: Ints,
    offset: Ints,
    order: Ints,
    future: Floats,
    occupancy: Floats,
    choices: Choices,
    worth: Floats,
    mass: Floats,
) -> None:
    """Add the flow on each edge to its row's `mass`, and times each action's values to `worth`."""
    for node in order:
        first, own = offset[node] - base[node], occupancy[offset[node] : offset[node + 1]]
        for after in _predict(model, action[node], part[node], first, own, future):
            for run in _runs(model, action[node], model.reached.column[after]):
                state, target = (
                    model.runs[run, 1],
                    successor[node, model.runs[run, 0]] - len(action),
                )
                odds = model.likelihood[model.runs[run, 2] : model.runs[run + 1, 2]]
                row, arriving, flow = choices.row[target], future[state:], 0.0
                for i in range(len(odds)):
                    flow += odds[i] * arriving[i]
                mass[row] += flow
                for other in range(worth.shape[1] * (flow > 0)):
                    if choices.wanted[row, other]:
                        place, total = choices.base[choices.afterstate[target, other]], 0.0
                        ahead = choices.values[place + state :]
                        for i in range(len(odds)):
                            total += odds[i] * arriving[i] * ahead[i]
                        worth[row, other] += total
