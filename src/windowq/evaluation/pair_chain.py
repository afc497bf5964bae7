"""The Markov chain on the (node, hidden state) pairs that a behaviour can reach."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from windowq.core.arrays import Bools, Csr, Floats, Ints, Sparse, grown
from windowq.core.automaton import ROOT, Automaton, unpack
from windowq.core.budget import Budget
from windowq.core.errors import LimitError
from windowq.core.limits import DEFAULT_LIMITS, MAX_SYMBOLS, Limits
from windowq.core.model import Dynamics, Model
from windowq.core.objective import Objective
from windowq.core.steps import BEGIN
from windowq.evaluation.certificate import Certificate, certified_total, certified_value
from windowq.evaluation.finite_horizon import summed_value
from windowq.evaluation.sharing import edge_owners
from windowq.kernels.automata import Memo, advance, recall
from windowq.kernels.chains import Chain, settled_change
from windowq.kernels.edges import Edges, EdgeTable, number_of, room_in
from windowq.kernels.jit import inline, lean_kernel
from windowq.kernels.long_run import long_run
from windowq.sources.behaviour import Behaviour

_ROUGH = 1e-4  # of the spread of the rewards, for ever
_ENTRIES_PER_TURN = 1_000_000  # between looks at the budget
_ENTRIES_PER_PAIR = 8  # what a hashed pair costs, in matrix entries


@dataclass(frozen=True)
class PairChain:
    """A step has two stages: act, then see. Their product would have far more entries."""

    node: Ints
    state: Ints
    start: Floats
    reward: Floats  # maximised
    live: Bools  # False where the episode is over
    acting: Sparse  # from a pair to a (node, action, next state), for the node that owns the action
    seeing: Sparse  # from that to a pair

    @classmethod
    def of(
        cls,
        model: Model,
        behaviour: Behaviour,
        limits: Limits = DEFAULT_LIMITS,
        budget: Budget | None = None,
        final: Bools | None = None,
    ) -> "PairChain":
        """Search breadth first from the start, until a limit or the budget refuses."""
        states, nodes = len(model.states), behaviour.automaton.nodes
        if states > MAX_SYMBOLS:
            raise LimitError(f"an exact value is limited to {MAX_SYMBOLS:,} states")
        dynamics, actions = model.dynamics, len(model.actions)
        state, symbol, probability = model.first_step
        widest = len(state) + actions * int(np.diff(dynamics.transition.first).max())
        widest += int(np.diff(dynamics.observation.first).max())
        pairs, halfway = _Stage(1), _Stage(actions)
        first = np.empty(len(state), np.int64)
        pairs.reserve(widest, nodes, states)
        _open(behaviour.automaton, state, symbol, pairs.table.arrays, first)
        done, owner = np.zeros(2, np.int64), edge_owners(behaviour.automaton, actions)
        memo = Memo.empty(nodes, actions, len(model.observations))
        while done[0] < len(pairs.table) or done[1] < len(halfway.table):
            size = pairs.size(done[0]) + halfway.size(done[1])
            limits.check("entries", size, "the chain of memory and hidden state")
            if budget is not None:
                budget.check()
            acting = pairs.reserve(widest, nodes, states, done[0])
            seeing = halfway.reserve(widest, nodes, states, done[1])
            stages = pairs.table.arrays, acting, halfway.table.arrays, seeing
            _expand(
                dynamics, behaviour.automaton, memo, owner, behaviour.choices, *stages, done, widest
            )
        node, _, state, _ = pairs.table.edges
        choices = behaviour.choices
        reward = np.zeros(len(node))
        _expected_rewards(choices, dynamics.reward, node, state, reward)
        start: Any = np.bincount(first, probability, len(node))
        sizes = len(node), len(halfway.table)
        matrices = pairs.matrix.as_scipy(*sizes[::-1]), halfway.matrix.as_scipy(*sizes)
        live = np.ones(len(node), bool) if final is None else ~final[state]
        return cls(node, state, start, reward, live, *matrices)

    def value(
        self, objective: Objective, threads: int, budget: Budget, guess: Floats | None = None
    ) -> Certificate:
        """Return the objective's value from the start."""
        stages = self.acting, self.seeing
        if objective.horizon is not None:
            return summed_value(*stages, self.reward, self.start, objective, budget)
        if objective.discount == 1:
            return certified_total(stages, self.reward, self.start, self.live, budget)
        chain = stages, self.reward, self.start, objective.discount
        return certified_value(*chain, guess=guess, threads=threads, budget=budget)

    def rough_values(self, discount: float) -> Floats:
        """Return each pair's value, unchecked, and to a precision that suits a fitted model."""
        typical = float(self.reward.std()) / (1 - discount)
        settled = settled_change(self.reward, discount, _ROUGH * typical)
        solver = Chain([Csr.of(self.acting), Csr.of(self.seeing)], discount)
        return solver.solve(self.reward, settled, None, Budget())[0]

    def rough_visits(self, discount: float) -> Floats:
        """Return the discounted number of steps in each pair, to a like precision."""
        return self.visits(discount, _ROUGH * (1 - discount), Budget())

    def visits(self, discount: float, residual: float, budget: Budget) -> Floats:
        """Return the discounted visits, from the transposed chain, which is leaky."""
        stages = [Csr.of(stage.T.tocsr()) for stage in (self.seeing, self.acting)]
        solver = Chain(stages, discount, leaky=True)
        return np.maximum(solver.solve(self.start, residual / len(self.start), None, budget)[0], 0)

    def occupancy(self, restart: float) -> Floats:
        """Return the long-run law of the pairs, if each step restarts with this probability."""
        return long_run(lambda law: law @ self.acting @ self.seeing, self.start, restart)


class _Stage:
    """The items of one stage, numbered as they are found, and the rows that leave them."""

    def __init__(self, actions: int) -> None:
        self.table = EdgeTable(actions)
        self.matrix = Csr(np.zeros(1, np.uint32), np.zeros(0, np.uint32), np.zeros(0))

    def size(self, done: int) -> int:
        return int(self.matrix.first[done]) + _ENTRIES_PER_PAIR * len(self.table)

    def reserve(self, more: int, nodes: int, states: int, done: int = 0) -> Csr:
        """Make room, and return the matrix with no more of it than one turn should fill."""
        self.table.reserve(more + 1024, nodes, states)
        entries = int(self.matrix.first[done]) + more + 4096
        first, column, weight = self.matrix
        first = grown(first, len(self.table.arrays.key) + 1)
        self.matrix = Csr(first, grown(column, entries), grown(weight, entries))
        return self.matrix._replace(column=self.matrix.column[: entries + _ENTRIES_PER_TURN])


@lean_kernel
def _open(automaton: Automaton, state: Any, symbol: Any, pairs: Edges, first: Any) -> None:
    for i in range(len(state)):
        node = advance(automaton, np.int64(ROOT), np.int64(BEGIN), np.int64(symbol[i]))
        first[i] = _number(pairs, node, 0, state[i])


@inline
def _number(items: Edges, node: Any, action: Any, state: Any) -> Any:
    return number_of(items, np.int64(node), np.int64(action), np.int64(state), np.int64(0))


@lean_kernel
def _expand(
    model: Dynamics,
    automaton: Automaton,
    memo: Memo,
    owner: Ints,
    choices: Csr,
    pairs: Edges,
    acting: Csr,
    halfway: Edges,
    seeing: Csr,
    done: Any,
    widest: int,
) -> None:
    """Write the rows of items that are found but not done, until none is left or room runs out."""
    states, transition, observation = len(model.reward), model.transition, model.observation
    while min(room_in(pairs), room_in(halfway)) >= widest:
        if done[0] < pairs.size[0]:
            filled = np.int64(acting.first[done[0]])
            if filled + widest > len(acting.column):
                return
            node, _, state = unpack(pairs.key[done[0]])
            for choice in range(choices.first[node], choices.first[node + 1]):
                action = choices.column[choice]
                line, shared = action * states + state, owner[node, action]
                for move in range(transition.first[line], transition.first[line + 1]):
                    acting.column[filled] = _number(
                        halfway, shared, action, transition.column[move]
                    )
                    acting.weight[filled] = choices.weight[choice] * transition.weight[move]
                    filled += 1
            done[0] += 1
            acting.first[done[0]] = filled
        elif done[1] < halfway.size[0]:
            filled = np.int64(seeing.first[done[1]])
            if filled + widest > len(seeing.column):
                return
            node, taken, state = unpack(halfway.key[done[1]])
            line = taken * states + state
            for entry in range(observation.first[line], observation.first[line + 1]):
                after = recall(automaton, memo, node, taken, np.int64(observation.column[entry]))
                seeing.column[filled] = _number(pairs, after, 0, state)
                seeing.weight[filled] = observation.weight[entry]
                filled += 1
            done[1] += 1
            seeing.first[done[1]] = filled
        else:
            return


@lean_kernel
def _expected_rewards(choices: Csr, table: Floats, node: Any, state: Any, reward: Floats) -> None:
    for pair in range(len(node)):
        for choice in range(choices.first[node[pair]], choices.first[node[pair] + 1]):
            reward[pair] += choices.weight[choice] * table[state[pair], choices.column[choice]]
