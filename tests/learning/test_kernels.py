"""The learners' kernels against slow and obvious versions of their formulas."""

import numpy as np
import pytest
from scipy import stats

from scripted import Scripted
from windowq.core.memories import Window
from windowq.core.steps import BEGIN, END, Block
from windowq.kernels.edges import Path
from windowq.kernels.empirical_mdp import NOWHERE, EmpiricalMdp, TransitionCounts
from windowq.learning.actor_critic import retrace as column
from windowq.learning.actor_critic.natural_actor_critic import ascend
from windowq.learning.actor_critic.optimism import optimistic_policy
from windowq.learning.actor_critic.retrace import credit, criticise, retrace
from windowq.learning.actor_critic.tuning import TUNING
from windowq.learning.counts import EdgeCounts
from windowq.learning.split_test import weigh_each
from windowq.learning.u_tree.improvement import INHERITED, choose_actions, variances

ROWS, ACTIONS, DISCOUNT = 4, 3, 0.9
seeded = pytest.mark.parametrize("seed", range(5))


def random_block(rng, lanes, entries=120):
    action, symbol = rng.integers(ACTIONS, size=entries), rng.integers(ROWS, size=entries)
    for entry in range(entries):
        if entry < lanes or symbol[entry - lanes] == END or rng.random() < 0.1:
            action[entry] = BEGIN
        elif rng.random() < 0.1:
            symbol[entry] = END
    return Block.of(action, symbol, rng.normal(size=entries) * (action != BEGIN), lanes)


def moments_of(samples):
    """From samples[string][action], each a list of returns."""
    return np.array(
        [[(len(x), sum(x), sum(np.square(x))) for x in each] for each in samples], float
    )


@seeded
@pytest.mark.parametrize("lanes", [1, 3])
def test_retrace_is_the_trace_weighted_sum_of_later_one_step_errors(seed, lanes):
    rng, decay = np.random.default_rng(seed), 0.7
    block, pairs = random_block(rng, lanes), np.zeros((ROWS, ACTIONS, column.COLUMNS))
    rows, values = rng.integers(ROWS, size=120 + lanes, dtype=np.uint32), rng.normal(size=ROWS)
    q, trace = pairs[:, :, column.Q], pairs[:, :, column.TRACE] = rng.random((2, ROWS, ACTIONS))
    errors, sums = np.zeros(2 * len(rows)), np.zeros((ROWS, ACTIONS, 3))
    retrace(block, rows, values, DISCOUNT, decay, pairs, errors)
    for first in np.flatnonzero(block.action != BEGIN):
        expected, weight = 0.0, 1.0
        for t in range(first, 120, lanes):
            if block.action[t] == BEGIN:
                break
            here = rows[t], block.action[t]
            weight *= decay * trace[here] if t > first else 1
            ahead = 0 if block.symbol[t] == END else values[rows[t + lanes]]
            expected += weight * (block.reward[t] + DISCOUNT * ahead - q[here])
        assert errors[first] == pytest.approx(expected)
        sums[rows[first], block.action[first]] += 1, expected, expected**2
    np.testing.assert_allclose(pairs[:, :, column.COUNT : column.SQUARED_ERROR + 1], sums)


@seeded
def test_credit_files_each_error_under_the_edge_before_it(seed):
    rng = np.random.default_rng(seed)
    block, errors = random_block(rng, 2), rng.normal(size=120)
    edge, found = rng.integers(5, size=120, dtype=np.uint32), np.zeros((5, ACTIONS, 3))
    credit(Path(block.action, block.symbol, np.zeros(122, np.int32), edge), 2, errors, found)
    samples = [
        [errors[2:][(edge[:-2] == before) & (block.action[2:] == a)] for a in range(ACTIONS)]
        for before in range(5)
    ]
    np.testing.assert_allclose(found, moments_of(samples))


@seeded
def test_the_critic_solves_the_policys_equations_in_the_empirical_mdp(seed):
    rng = np.random.default_rng(seed)
    block = random_block(rng, 1, 600)
    memory = EdgeCounts(Scripted([], ACTIONS, ROWS), Window(0), 100)
    memory.consume(block)
    counts = EdgeCounts(Scripted([], ACTIONS, ROWS), tree := memory.transitions()[0], 100)
    counts.consume(block)
    policy, values = rng.dirichlet(np.ones(ACTIONS), ROWS + 1), np.zeros(ROWS + 1)
    pairs, edges = np.zeros((ROWS + 1, ACTIONS, column.COLUMNS)), counts.tracker.table.arrays
    criticise(edges, counts.sums, tree.automaton.row, policy, DISCOUNT, 300, values, pairs)

    moves, reward = np.zeros((ROWS, ROWS)), np.zeros(ROWS)
    for symbol, action in np.ndindex(ROWS, ACTIONS):
        steps = 1 + np.flatnonzero((block.symbol[:-1] == symbol) & (block.action[1:] == action))
        reward[symbol] += policy[1 + symbol, action] * block.reward[steps].mean()
        for after in range(ROWS):
            moves[symbol, after] += policy[1 + symbol, action] * np.mean(
                block.symbol[steps] == after
            )
    np.testing.assert_allclose(values[1:], np.linalg.solve(np.eye(ROWS) - DISCOUNT * moves, reward))


@seeded
def test_a_step_adds_each_live_actions_standardised_advantage_to_its_logit(seed):
    rng = np.random.default_rng(seed)
    pairs, logits = np.zeros((ROWS, ACTIONS, column.COLUMNS)), -rng.random((ROWS, ACTIONS))
    errors = [[rng.normal(size=rng.integers(1, 40)) for _ in range(ACTIONS)] for _ in range(ROWS)]
    pairs[:, :, column.COUNT : column.SQUARED_ERROR + 1] = sums = moments_of(errors)
    pairs[:, :, column.Q], pairs[:, :, column.TRACE] = rng.normal(size=(ROWS, ACTIONS)), 1
    pairs[0, 0, [column.Q, column.TRACE]] = -1e9, 0  # eliminated
    expected = logits.copy()
    for row in range(ROWS):
        live = np.flatnonzero(pairs[row, :, column.TRACE])
        returns = [pairs[row, action, column.Q] + errors[row][action] for action in live]
        pooled = np.concatenate(returns)
        moves = [2 * (x - pooled.mean()).sum() / (len(x) + 15) / pooled.std() for x in returns]
        moved = logits[row, live] + moves
        expected[row, live] = np.maximum(moved - moved.max(), -1.5)
    ascend(pairs, logits, 2.0, 15.0, 1.5)
    np.testing.assert_allclose(logits, expected)
    np.testing.assert_allclose(pairs[:, :, [column.WEIGHT, column.BIAS]], sums[:, :, :2])
    assert not pairs[:, :, column.COUNT : column.SQUARED_ERROR + 1].any()


@seeded
def test_optimism_is_greedy_in_the_mdp_with_imagined_visits(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(4, size=(ROWS, ACTIONS, ROWS)) * (rng.random((ROWS, ACTIONS, 1)) < 0.9)
    paid = rng.random((ROWS, ACTIONS, ROWS)) * counts
    steps = TransitionCounts(*np.nonzero(counts), counts[counts > 0], paid[counts > 0])
    imagined, utopia = TUNING.imagined_visits, (1 + TUNING.beyond) / (1 - DISCOUNT)
    q, offered = np.zeros((ROWS, ACTIONS)), rng.random((ROWS, ACTIONS)) < 0.7
    offered[:, 0] = True
    for _ in range(300):
        real = paid.sum(axis=2) + DISCOUNT * counts @ q.max(axis=1)
        q = np.where(offered, (real + imagined * utopia) / (counts.sum(axis=2) + imagined), -np.inf)
    policy = optimistic_policy(steps, ACTIONS, DISCOUNT, (0, 1), np.zeros(ROWS), offered)
    np.testing.assert_array_equal(policy > 0, np.isclose(q, q.max(axis=1, keepdims=True)))


def test_the_split_test_has_the_size_of_a_z_test_and_finds_a_shift():
    rng = np.random.default_rng(0)

    def ratios(shift):
        samples = rng.normal(size=(2000, 1, 1000)) * 1e4
        samples[:, :, :300] += shift * 1e4
        sums = [
            (np.full((2000, 1), n), samples[..., :n], samples[..., :n] ** 2) for n in (1000, 300)
        ]
        moments = np.concatenate([np.dstack((n, x.sum(2), y.sum(2))) for n, x, y in sums])
        weigh_each(moments, np.arange(2000), 0.0, 0.0, found := np.zeros(2000))
        return found

    critical = stats.chi2.isf(0.05, 1) / 2
    assert 0.03 < np.mean(ratios(0) > critical) < 0.06
    assert np.mean(ratios(0.4) > critical) > 0.99


def test_the_split_test_of_actions_is_the_g_test():
    samples = [[[1.0] * 500, [1.0] * 300], [[1.0] * 20, [1.0] * 60]]
    weigh_each(moments_of(samples), np.zeros(1, int), 1e-9, 0.0, found := np.zeros(1))
    g = stats.power_divergence([20, 60], [50, 30], lambda_="log-likelihood").statistic
    assert found[0] == pytest.approx(g / 2)


def test_a_variance_borrows_from_its_suffix():
    root, string = [0.0, 2.0, 4.0, 10.0], [0.0, 2.0]
    found = variances(np.zeros(2, np.int32), moments_of([[root], [string]]), np.array([0.0, 3.0]))
    prior = np.var(root, ddof=1)
    np.testing.assert_allclose(found[:, 0], [prior, (np.var(string, ddof=1) + 3 * prior) / 4])


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("logged", [False, True])
def test_an_action_is_inherited_unless_a_lower_bound_beats_it(seed, logged):
    rng = np.random.default_rng(seed)
    suffix = np.array([0, 0, 0, 1, 1, 2, 3], np.int32)
    samples = [[list(rng.normal(size=rng.integers(3))) for _ in range(ACTIONS)] for _ in suffix]
    for node in range(len(suffix) - 1, 0, -1):
        for action in range(ACTIONS):
            samples[suffix[node]][action] += samples[node][action]
    margin, expected = rng.random((len(suffix), ACTIONS)), []
    for node, returns in enumerate(samples):
        scores = {a: np.mean(x) - margin[node, a] for a, x in enumerate(returns) if x}
        usual, witness = expected[suffix[node]] if node else None, node
        if node and (returns[usual] or not scores or not (logged and suffix[node] == 0)):
            while not samples[witness][usual]:
                witness = suffix[witness]
            scores[usual] = np.mean(samples[witness][usual])
        expected.append(max(scores, key=scores.get))
    own, choice = np.full(len(suffix), INHERITED, np.int32), np.zeros(len(suffix), np.int32)
    choose_actions(suffix, moments_of(samples), margin, logged, own, choice)
    assert choice.tolist() == expected


@pytest.mark.parametrize(
    ("target", "rewards", "value"),
    [(0, (2, 3), 20), (0, (-2, 3), -20), (NOWHERE, (2, 3), 0), (NOWHERE, (-2, 3), -2)],
)
def test_a_row_never_acted_in_is_worth_the_least_that_could_be_earned(target, rewards, value):
    steps = TransitionCounts(*map(np.array, ([0, 0], [0, 1], [target, 1], [1, 1], rewards)))
    q = EmpiricalMdp.of(steps, 2, 2, DISCOUNT).optimal_q()
    assert q[0, 1] == pytest.approx(3 + DISCOUNT * value)
