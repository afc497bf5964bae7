"""Turning a problem into a discounted model with the same values, which the planner can solve."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from windowq.core.arrays import Ints, Sparse
from windowq.core.final_states import steps_left
from windowq.core.model import Model
from windowq.core.objective import Objective
from windowq.memory.allowed_rows import kept_to
from windowq.policies.policy import Policy


def discounted(model: Model, objective: Objective) -> tuple[Model, float]:
    """Return a model and a discount below 1, at which each policy keeps its value."""
    assert objective.horizon is None
    discount = objective.discount
    if discount == 1:
        model, discount = _hoffman_veinott(model)
    return penalised(model, Objective(discount).steps)[0], discount


def penalised(model: Model, steps: float) -> tuple[Model, Ints]:
    """Allow every action, but at a cost that no `steps` rewards can repay if it was forbidden.

    A state is now an old one with the set of actions that the last observation allows. That set
    is always known, so no optimal policy pays the cost. Also return the old state of each.
    """
    allowed, size = model.allowed, len(model.states)
    if allowed is None:
        return model, np.arange(size)
    kinds = allowed.kind(np.arange(len(model.observations)))
    member = sparse.eye_array(len(allowed.sets), format="csr")[kinds]
    state, symbol, chance = model.first_step
    first = sparse.csr_array((chance, (state, allowed.kind(symbol))), (size, len(allowed.sets)))
    ever: Sparse = sum(model.observation)
    origin, kind = (ever @ member + first).sorted_indices().nonzero()

    def moved(action: int) -> Sparse:
        chance = (model.observation[action] @ member)[origin, kind]
        into = sparse.csr_array((chance, (origin, np.arange(len(origin)))), (size, len(origin)))
        return model.transition[action][origin] @ into

    def within_set(table: Sparse) -> Sparse:
        rows = table[origin]
        rows.data *= kinds[rows.indices] == np.repeat(kind, np.diff(rows.indptr))
        return rows

    def seen(channel: Sparse) -> Sparse:
        """A row that cannot occur shows what its state shows at other times."""
        rows = within_set(channel)
        for spare in within_set(ever), ever[origin]:
            rows = rows + sparse.diags_array((rows.sum(axis=1) == 0).astype(float)) @ spare
        return sparse.diags_array(1 / rows.sum(axis=1)) @ rows

    cost = 2 * steps * float(np.ptp(model.reward)) + np.abs(model.reward).max() or 1.0
    names = [model.states[each] for each in origin.tolist()]
    if len(origin) > size:
        names = list(zip(names, kind.tolist(), strict=True))
    larger = Model(
        list(map(moved, range(len(model.actions)))),
        list(map(seen, model.observation)),
        model.reward[origin] - model.sign * cost * ~allowed.sets[kind],
        model.discount,
        first[origin, kind],
        states=names,
        actions=model.actions,
        observations=model.observations,
        sense=model.sense,
        start_observation=seen(model.start_observation) if model.observed_start else None,
    )
    return larger, origin


def _hoffman_veinott(model: Model) -> tuple[Model, float]:
    """Discount a model whose episodes are sure to end (Veinott 1969).

    Let μ bound the expected steps left, let β = 1 - 1 / max μ, and let c be the start's mean μ.

        T'(s' | s, a) = T(s' | s, a) μ(s') / (β μ(s))        R'(s, a) = c R(s, a) / μ(s)

    What a row of T' lacks goes to a final state, and the start is weighted by μ / c. Along any
    history the factors cancel, so this holds under partial observation too.
    """
    steps = steps_left(model)
    if not steps.any():
        return model.with_reward(0 * model.reward), 0.5
    discount, weight = max(1 - 1 / steps.max(), 0.5), np.maximum(steps, 1)
    kept, size = model.usable & (steps > 0)[:, np.newaxis], len(steps)
    end = np.arange(size), np.full(size, steps.argmin())
    transition = []
    for action, moves in enumerate(model.transition):
        leaving = sparse.diags_array(kept[:, action] / (discount * weight))
        scaled = leaving @ moves @ sparse.diags_array(steps)
        lacking = np.maximum(1 - scaled.sum(axis=1), 0)
        transition.append(scaled + sparse.csr_array((lacking, end), (size, size)))
    mean = model.start @ weight
    equivalent = Model(
        transition,
        model.observation,
        kept * model.reward * (mean / weight)[:, np.newaxis],
        discount,
        model.start * weight / mean,
        states=model.states,
        actions=model.actions,
        observations=model.observations,
        sense=model.sense,
        start_observation=model.start_observation,
        allowed=model.allowed,
    )
    return equivalent, discount


def restored(policy: Policy, model: Model, objective: Objective) -> Policy:
    """Return a policy that was planned on `discounted(model)` as one for the model itself.

    At discount 1, its Q-values and beliefs were those of the other model, so they are left out.
    """
    if objective.horizon is not None or objective.discounted:
        return kept_to(policy, model.allowed)
    no_values = np.full_like(policy.q_values, np.nan)
    policy = replace(without_beliefs(policy), q_values=no_values, discount=objective.discount)
    return kept_to(policy, model.allowed)


def without_beliefs(policy: Policy) -> Policy:
    """Name a graph's nodes only by how they are reached, where a user knows none of its states."""
    labels = policy.memory.row_labels
    if labels is not None:
        labels = tuple(
            text.partition(": believes")[0] if isinstance(text, str) else text for text in labels
        )
    return replace(policy, memory=replace(policy.memory, row_labels=labels))
