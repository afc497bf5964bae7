"""`evaluate LOG POLICY`, against exact values on the system that made the log."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import windowq as wq
from fleets import FLEETS
from log_tools import fleet_log, studied
from windowq.core.limits import Limits

PUMP, BRIDGE = FLEETS["pump"], FLEETS["bridge"]


def rule(fleet, actions):
    """A policy that takes the first action, except after the given observations."""
    return wq.rule(fleet.model(), lambda seen: actions.get(seen, fleet.actions[0]))


@pytest.mark.parametrize(
    ("actions", "verdict"),
    [
        ({"high": "service", "down": "replace"}, "not-shown"),
        ({"high": "replace", "down": "replace"}, "not-shown"),
        ({"mid": "service", "high": "service", "down": "replace"}, "not-shown"),
        (None, "better"),
    ],
)
def test_the_intervals_hold_the_truth(actions, verdict):
    policy = rule(PUMP, actions) if actions else wq.solve(PUMP.model(), rounds=1).policy
    found = wq.evaluate(fleet_log(PUMP, 20_000), policy, discount=PUMP.discount)
    cost = wq.evaluate(PUMP.model(), policy).value
    assert found.interval[0] < cost < found.interval[1] < 1.5 * found.interval[0]
    assert found.improvement[0] - 1 < PUMP.rule_value() - cost < found.improvement[1] + 1
    assert (found.verdict, found.value) == (verdict, None)


def test_never_inspecting_cannot_be_judged_and_the_reason_is_given():
    policy = rule(BRIDGE, {"failed": "replace"})
    found = wq.evaluate(fleet_log(BRIDGE, 2_000, 0.02, 0.3), policy, discount=BRIDGE.discount)
    assert found.interval[0] < wq.evaluate(BRIDGE.model(), policy).value < found.interval[1]
    assert found.interval[1] > 3 * BRIDGE.rule_value()
    assert any("after more than 2 steps of wait" in each for each in found.doubts)


def test_an_action_that_the_log_never_takes_cannot_be_judged():
    log, policy = fleet_log(PUMP, 2_000, 0), rule(PUMP, {"high": "replace", "down": "replace"})
    log = log[~log.episode.isin(log.episode[log.action == "replace"])]
    found = wq.evaluate(log, policy, discount=PUMP.discount)
    assert found.interval[0] < wq.evaluate(PUMP.model(), policy).value < found.interval[1]
    assert "take replace after high, which the log does 0 times" in found.doubts[0]


def test_a_window_and_a_baseline_get_the_estimate_that_evaluate_gives():
    log, usual = fleet_log(PUMP, 3_000), rule(PUMP, {"high": "service", "down": "replace"})
    result = wq.learn(log, window=1, discount=PUMP.discount, baseline=usual)
    assert result.interval == wq.evaluate(log, result.policy).interval
    assert result.baseline_value == wq.evaluate(log, usual, discount=PUMP.discount).estimate
    assert wq.learn(log, window=1, episodes=0).estimate is None


def test_a_log_is_cut_into_the_cells_of_the_policy():
    rng = np.random.default_rng(0)
    heat, action = rng.random(3_000), rng.integers(2, size=3_000)
    log = pd.DataFrame({"observation": heat, "action": action, "reward": action == (heat > 0.5)})
    policy = wq.learn(log.astype({"reward": int}), bins=2, range="0:1", window=0, episodes=0).policy
    found = wq.evaluate(log.astype({"reward": int}), policy, discount=0.9)
    assert found.estimate == pytest.approx(10, abs=0.05)


def test_a_policy_of_another_system_is_refused():
    with pytest.raises(wq.WindowqError, match="the policy has the actions listen"):
        wq.evaluate(fleet_log(PUMP, 500), wq.rule("example:tiger", lambda _: "listen"))


def test_the_residuals_correct_a_model_whose_rewards_are_wrong():
    judge = studied(fleet_log(PUMP, 20_000), PUMP.discount).judge
    model = judge.ground.model
    ground = replace(judge.ground, model=model.with_reward(model.reward + 1))
    right, wrong = judge.clone, replace(judge.clone, ground=ground)
    assert wrong.correction.sum() - right.correction.sum() == pytest.approx(1 / 0.03, rel=1e-3)
    assert judge.contradiction(right.correction) == 0 < judge.contradiction(wrong.correction)


def test_a_policy_that_is_too_large_for_one_chain_is_sampled():
    judge = studied(fleet_log(PUMP, 2_000), PUMP.discount).judge
    sampled = judge.ground.ensemble.values(judge.clone.behaviour, PUMP.discount, Limits(entries=1))
    assert sampled.mean() == pytest.approx(judge.clone.values.mean(), rel=0.02)
    assert sampled.std() > judge.clone.values.std()
