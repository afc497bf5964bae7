"""Natural actor-critic (Kakade; Peters and Schaal), with a softmax policy on a memory's rows.

For such a policy, a natural-gradient step adds each action's advantage to its logit:

    θ(s, a) ← θ(s, a) + η A(s, a) / σ(s)

Ours takes A from Retrace returns, since one-step Q-values are biased where a row lumps hidden
states together. It divides by the returns' deviation σ in the row, so rewards may have any unit.
It also eliminates actions that are far behind, whose returns would drown out the others'.
"""

from dataclasses import replace

import numpy as np

from windowq.core.arrays import Bools, Floats, Ints, grown
from windowq.core.automaton import unpack
from windowq.core.memories import Tabulated
from windowq.core.objective import sign_of
from windowq.core.steps import Block
from windowq.kernels.empirical_mdp import EmpiricalMdp
from windowq.kernels.jit import lean_kernel
from windowq.learning.actor_critic.optimism import optimistic_policy, rough_tolerance
from windowq.learning.actor_critic.retrace import (
    BIAS,
    COLUMNS,
    COUNT,
    ERROR,
    SQUARED_ERROR,
    TRACE,
    VISITS,
    WEIGHT,
    Q,
    credit,
    criticise,
    retrace,
)
from windowq.learning.actor_critic.tuning import TUNING
from windowq.learning.counts import EdgeCounts
from windowq.learning.job import Job
from windowq.learning.tables import Table, greedy
from windowq.memory.suffix_tree import grow
from windowq.sources.behaviour import Behaviour

_FORBIDDEN = -1e6  # a logit whose probability is exactly 0


class ActorCritic:
    """Consumes a round's blocks, then takes one step. It is `optimistic` until `end_optimism`.

    With an `earlier` table on the same memory, every other optimistic round follows that table,
    and the actor begins with its actions.
    """

    def __init__(self, job: Job, memory: Tabulated, earlier: Table | None = None) -> None:
        self._job, self.memory, self.optimistic = job, memory, True
        self.counts = EdgeCounts(job.source, memory, job.max_rows)
        rows, actions = memory.rows, len(job.source.actions)
        self.logits, self.pairs = np.zeros((rows, actions)), np.zeros((rows, actions, COLUMNS))
        self.target = np.full((rows, actions), 1 / actions)  # the policy without its exploration
        self.values = np.zeros(rows)
        self.moments: Floats | None = None  # of the errors by [edge, next action], for growth
        self._errors, self._rounds = np.zeros(0), 0
        self._given = np.full(rows, -1)  # the earlier table's action, where it has one
        if earlier is not None and earlier.choice is not None:
            self._given = np.where(earlier.visits.any(axis=1), earlier.choice, -1)
        self._rewards = 0.0, 0.0  # the least and the greatest so far
        self._behaviour = Behaviour(memory.automaton, self.target)

    def behaviour(self) -> Behaviour:
        """Return what the next round should follow: the target policy, or at times any action."""
        epsilon = TUNING.optimistic_epsilon if self.optimistic else TUNING.epsilon
        acting = (1 - epsilon) * self.target + epsilon / self.target.shape[1]
        self.pairs[:, :, TRACE] = np.minimum(self.target / acting, 1)
        self._behaviour = self._behaviour.reweighted(acting[self.memory.automaton.row])
        return self._behaviour

    def consume(self, block: Block) -> None:
        path = self.counts.consume(block)
        if self.optimistic:
            least, greatest = self._rewards
            self._rewards = block.reward.min(initial=least), block.reward.max(initial=greatest)
            return
        rows, discount = self.counts.tracker.rows_of(path.node).view(np.uint32), self._job.discount
        self._errors = grown(self._errors, 2 * len(rows))
        # Restarts cut traces at random, so those that survive count for more.
        decay = TUNING.trace_decay * discount / (max(1 - self._job.restart, discount) or 1)
        retrace(block, rows, self.values, discount, decay, self.pairs, self._errors)
        if self.moments is not None:
            self.moments = grown(self.moments, len(self.counts.tracker.table))
            credit(path, block.lanes, self._errors, self.moments)

    def step(self, fading: float, sharpness: float) -> None:
        """End a round. Counts keep the share `fading`, and `sharpness` multiplies the logits."""
        if self.optimistic:
            steps, actions = self.counts.transitions()[1], self.target.shape[1]
            self.target = optimistic_policy(
                steps, actions, self._job.discount, self._rewards, self.values, self._offered()
            )
            self._rounds += 1
            following = (self._given >= 0) & bool(self._rounds % 2)
            self.target[following] = np.eye(actions)[self._given[following]]
            return
        trace = self.pairs[:, :, TRACE]  # these weights leave out the steps that only explored
        count, squares = ((trace * self.pairs[:, :, k]).sum() for k in (COUNT, SQUARED_ERROR))
        ascend(self.pairs, self.logits, TUNING.step_size, TUNING.damping, TUNING.floor)
        self._criticise(sharpness, usual_error=np.sqrt(squares / max(count, 1)))
        self.counts.sums *= fading
        self.pairs[:, :, WEIGHT : BIAS + 1] *= fading

    def end_optimism(self) -> None:
        """Start the actor and the critic from the best tried actions of the empirical MDP."""
        job, self.optimistic = self._job, False
        table = self.counts.table(job.discount)
        pooled = table.policy(job.source, job.discount, {})
        q, best = sign_of(pooled.sense) * pooled.q_values, (np.arange(len(table.q)), pooled.choice)
        self.values = np.nan_to_num(q[best])
        self.pairs[:, :, Q] = np.where(np.isnan(q), self.values[:, np.newaxis], q)
        self.pairs[:, :, VISITS] = table.visits
        self.logits[:] = -TUNING.first_lead
        self.logits[best[0], np.where(self._given >= 0, self._given, pooled.choice)] = 0
        self._criticise(sharpness=1.0, usual_error=0.0)

    def add_strings(self, keys: Ints) -> None:
        """Grow the tree. New rows hold their inherited action less firmly."""
        tree, origin = grow(self.memory.automaton, *unpack(keys))
        _, same = np.unique(origin, return_index=True)  # an heir is longer, and so comes later
        node, action, symbol, _ = self.counts.tracker.table.edges
        sums, self.memory = self.counts.sums, Tabulated(tree)
        self.counts = EdgeCounts(self._job.source, self.memory, self._job.max_rows)
        self.counts.tracker.step_each(same[node], action, symbol)  # the edges keep their numbers
        self.counts.sums, self.moments = sums, None
        by_row = self.logits, self.pairs, self.target, self.values
        self.logits, self.pairs, self.target, self.values = (each[origin] for each in by_row)
        self._given = self._given[origin]
        new = np.setdiff1d(np.arange(tree.nodes), same)
        self.logits[new] *= TUNING.inherited
        self.pairs[new, :, WEIGHT:] = 0
        self._behaviour = Behaviour(tree, self.target)

    def table(self) -> Table:
        """Return the likeliest actions, with their values if those were always taken.

        The empirical MDP gives the values, and the returns correct its bias in aliased rows.
        """
        steps, (rows, actions) = self.counts.transitions()[1], self.logits.shape
        empirical = EmpiricalMdp.of(steps, rows, actions, self._job.discount, self.values)
        tried, mdp, choice = empirical.rows, empirical.mdp, greedy(self.logits)
        chosen = np.arange(actions) == choice[tried, np.newaxis]
        chosen |= np.isinf(mdp.reward[chosen])[:, np.newaxis]  # an untried choice has no value
        following = replace(mdp, reward=np.where(chosen, mdp.reward, -np.inf))
        values, q = self.values.copy(), self.pairs[:, :, Q].copy()
        tolerance = rough_tolerance(following, values)
        values[tried] = following.solve(tolerance=tolerance, guess=values[tried])
        q[tried] = np.where(np.isinf(mdp.reward), q[tried], mdp.q(values[tried]))
        q += self.pairs[:, :, BIAS] / (self.pairs[:, :, WEIGHT] + 1)
        # A few Retrace returns can overshoot, but no mean lies beyond all the one-step returns.
        steps = steps.only((steps.action >= 0) & (steps.weight > 0))
        ahead = self._job.discount * np.append(values, 0.0)[steps.target]
        if len(returns := steps.reward / steps.weight + ahead):
            q = q.clip(returns.min(), returns.max())
        return Table(self.memory, q, self.pairs[:, :, VISITS].copy(), empirical.start, choice)

    def _offered(self) -> Bools:
        """Return [row, action]: whether an observation that leads to the row allows the action."""
        allowed, memory = self._job.source.allowed, self.memory
        if allowed is None:
            return np.ones(self.logits.shape, bool)
        return allowed.in_rows(memory.automaton, memory.rows)

    def _criticise(self, sharpness: float, usual_error: float) -> None:
        """Set the target policy, without the actions far behind the likeliest, and value it."""
        q, self.logits[~self._offered()] = self.pairs[:, :, Q], _FORBIDDEN
        likeliest = np.take_along_axis(q, self.logits.argmax(axis=1, keepdims=True), axis=1)
        # A smaller penalty than all that is at stake is an ordinary part of the problem.
        at_stake = max(self._rewards[1] / (1 - self._job.discount), np.abs(self.values).max())
        live = q >= likeliest - at_stake - TUNING.dominated_errors * usual_error
        weights = np.exp(sharpness * self.logits) * live
        self.target = weights / weights.sum(axis=1, keepdims=True)
        edges, row_of = self.counts.tracker.table, self.memory.automaton.row
        sweeps = max(2, min(TUNING.critic_sweeps, TUNING.critic_steps // max(len(edges), 1)))
        sums, discount = self.counts.sums, self._job.discount
        criticise(
            edges.arrays, sums, row_of, self.target, discount, sweeps, self.values, self.pairs
        )


@lean_kernel
def ascend(pairs: Floats, logits: Floats, step_size: float, damping: float, floor: float) -> None:
    """Take the natural-gradient step, and add the round's errors to those of past rounds.

    An eliminated action has the trace 0. It takes no part in the step, and keeps its logit.
    """
    rows, actions = logits.shape
    for row in range(rows):
        base = 0.0  # returns are measured from a live action's Q, to keep their variance accurate
        count = total = squares = 0.0
        for action in range(actions):
            pair = pairs[row, action]
            if pair[TRACE] > 0:
                base = pair[Q] if count == 0 else base
                q = pair[Q] - base
                count += pair[COUNT]
                total += pair[COUNT] * q + pair[ERROR]
                squares += pair[COUNT] * q * q + 2 * q * pair[ERROR] + pair[SQUARED_ERROR]
        mean, best = total / max(count, 1), -np.inf
        noise = np.sqrt(max(squares / max(count, 1) - mean * mean, 0.0))
        for action in range(actions):
            pair = pairs[row, action]
            if pair[TRACE] > 0 and count > 0:
                if noise > 1e-12 * abs(base):
                    advantage = pair[COUNT] * (pair[Q] - base - mean) + pair[ERROR]
                    logits[row, action] += step_size * advantage / ((pair[COUNT] + damping) * noise)
                best = max(best, logits[row, action])
            pair[VISITS] += pair[COUNT]
            pair[WEIGHT] += pair[COUNT]
            pair[BIAS] += pair[ERROR]
            pair[COUNT] = pair[ERROR] = pair[SQUARED_ERROR] = 0.0
        for action in range(actions):
            if pairs[row, action, TRACE] > 0 and count > 0:
                logits[row, action] = max(logits[row, action] - best, -floor)
