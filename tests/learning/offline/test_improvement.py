"""The default on a log, judged by exact values on the system that made the log."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import windowq as wq
from fleets import FLEETS
from log_tools import fleet_log
from own_fleets import TUNED_ON, true_value
from windowq.core.objective import sign_of

OPTIMUM = {"pump": 33.30, "bridge": 278.03, "churn": 539.97, "inventory": 93.03}


def learned(fleet, *log, seed=0, **options):
    return wq.learn(fleet_log(fleet, *log, seed=seed), discount=fleet.discount, **options)


@pytest.mark.parametrize("name", FLEETS)
def test_a_large_log_gains_most_of_the_way_to_the_optimum_and_says_so(name):
    fleet, spans = FLEETS[name], []
    for seed in 2, 1, 0:  # an interval's width varies by a third from one log to another
        result, rule = learned(fleet, 20_000, seed=seed), fleet.rule_value()
        value, (low, high) = true_value(fleet, result.policy), result.interval
        assert (value - rule) / (OPTIMUM[name] - rule) > 0.8
        assert (result.verdict, result.value, result.wanted) == ("better", None, None)
        assert low < value < high
        spans.append(high / low)
    assert np.median(spans) < 1.35
    assert 0 < result.improvement[0] < 1.2 * sign_of(fleet.sense) * (value - rule)
    assert result.practice == pytest.approx(fleet.rule_value(0.1), rel=0.15)
    assert all(each.action != each.rule for each in result.departures)
    assert result.departures


@pytest.mark.parametrize("fleet", [FLEETS["bridge"], TUNED_ON["herd"], FLEETS["inventory"]])
def test_a_small_noisy_log_returns_its_rule_and_asks_for_data(fleet):
    result = learned(fleet, 2_000, 0.02, 0.3)
    assert true_value(fleet, result.policy) == pytest.approx(fleet.rule_value(), rel=1e-6)
    assert (result.verdict, result.improvement, result.departures) == ("not-shown", (0, 0), [])
    assert any("trials of" in each for each in result.wanted)
    assert repr(result).startswith("verdict")
    assert "leaves out" in repr(result)


def test_wear_that_the_best_model_lacks_still_has_a_vote():
    """The best model of this log says that testing is a waste, and is wrong by 3%."""
    fleet = TUNED_ON["herd"]
    assert true_value(fleet, learned(fleet, 20_000, 0.1, 0.3).policy) > 0.99 * fleet.rule_value()


def test_the_luckiest_of_many_equal_actions_is_seldom_taken_for_a_better_one():
    """The lower end of a gain holds with 90%. The plain method departs from the rule every time."""
    verdicts, usual = [], [each % 3 for each in range(12)]
    for rng in np.random.default_rng(0).spawn(6):
        seen = rng.integers(12, size=4_000)
        action = np.where(rng.random(len(seen)) < 0.4, rng.integers(3, size=len(seen)), seen % 3)
        log = pd.DataFrame({"observation": seen, "action": action, "reward": rng.normal(seen % 2)})
        verdicts.append(wq.learn(log, discount=0.9).verdict)
        plain = wq.learn(log, discount=0.9, window=0, episodes=0).policy
        assert [plain.action([each]) for each in range(12)] != usual
    assert verdicts.count("better") <= 1


def test_random_actions_have_no_rule_and_give_the_optimum_of_tiger(tmp_path):
    wq.simulate("example:tiger", steps=10_000, out=tmp_path / "log.csv")
    result = wq.learn(tmp_path / "log.csv", discount=0.95)
    assert wq.evaluate("example:tiger", result.policy).value > 19
    assert (result.verdict, result.rule, result.departures) == ("better", [], [])
    assert result.practice == pytest.approx((-1 - 45 - 45) / 3 / 0.05, rel=0.05)


def test_a_rule_that_services_at_random_is_not_mistaken_for_one_that_never_does():
    rng, pump = np.random.default_rng(0), FLEETS["pump"]
    chances = {"run": 0.8, "service": 0.1, "replace": 0.1}
    careless = replace(pump, act=lambda _: rng.choice([*chances], p=[*chances.values()]))
    result = wq.learn(pd.DataFrame(careless.log(10_000, 0, 0)), discount=pump.discount)
    assert result.rule == []
    assert true_value(pump, result.policy) < 1.1 * OPTIMUM["pump"]


def test_forbidden_actions_are_left_out_even_where_the_rule_takes_them():
    result = learned(FLEETS["pump"], 4_000, allowed={"high": ["run", "replace"]})
    model = FLEETS["pump"].model().with_allowed({"high": ["run", "replace"]})
    assert wq.evaluate(model, result.policy).value < 60


def test_there_is_no_advice_after_an_observation_that_the_log_never_shows(caplog):
    log = fleet_log(FLEETS["pump"], 2_000)
    policy = wq.learn(log[~log.episode.isin(log.episode[log.observation == "down"])]).policy
    assert [policy.advises(each) for each in ("low", "down", "smoking")] == [True, False, False]
    units = pd.DataFrame({"episode": [1, 2], "observation": ["high", "down"], "action": None})
    table = wq.act(policy, units).table
    assert table["action"] == ["service", None]
    assert "no advice" in table["note"][1]
    with caplog.at_level(logging.WARNING, "windowq"):
        assert policy.controller().reset("down") == "replace"
    assert "no advice" in caplog.text


def test_a_run_that_is_stopped_at_once_returns_the_rule():
    fleet = FLEETS["bridge"]
    result = learned(fleet, 4_000, seconds=1e-6)
    assert true_value(fleet, result.policy) == pytest.approx(fleet.rule_value())
    assert (result.verdict, result.estimate) == ("not-shown", None)


def test_too_few_rows_do_not_turn_the_judge_off():
    with pytest.raises(wq.LimitError, match=r"better than its own rule: raise .* to 3"):
        learned(FLEETS["pump"], 1_000, 0.02, max_rows=2)


def test_a_rule_that_counters_cannot_express_is_not_replaced_by_a_worse_one():
    """It services when four of the last six readings were not low."""
    fleet = replace(
        FLEETS["pump"],
        begin=lambda seen: ((seen != "low",), seen),
        update=lambda node, did, seen: ((*node[0] * (did == "run"), seen != "low")[-6:], seen),
        act=lambda node: (
            "replace" if node[1] == "down" else "service" if sum(node[0]) > 3 else "run"
        ),
    )
    result = learned(fleet, 2_000, 0.02, seed=2)
    assert true_value(fleet, result.policy) < fleet.rule_value()
    assert result.practice == pytest.approx(fleet.rule_value(0.02), rel=0.25)
    assert "the recovered rule misses" in result.doubts[0]


def test_rare_failures_get_a_cell_of_their_own():
    log = fleet_log(FLEETS["pump"], 5_000).drop(columns="next_observation")
    level = log.observation.map({"low": 0, "mid": 1, "high": 2, "down": 5})
    log["observation"] = level + np.random.default_rng(0).random(len(log))
    policy = wq.learn(log, bins=4, discount=0.97).policy
    assert [policy.action([[each]]) for each in (0.2, 5.5)] == ["run", "replace"]


def test_one_trajectory_gives_a_sound_first_action():
    pump, rng = FLEETS["pump"], np.random.default_rng(1)
    state, seen, steps = 1, "mid", []
    for _ in range(6_000):
        action = pump.actions.index(pump.act(seen)) if rng.random() > 0.1 else rng.integers(3)
        steps.append((seen, pump.actions[action], pump.R[state, action]))
        state = rng.choice(4, p=pump.T[action, state])
        seen = pump.observations[rng.choice(4, p=pump.O[action, state])]
    result = wq.learn(pd.DataFrame(steps, columns=["observation", "action", "cost"]), discount=0.97)
    assert result.policy.action(["low"]) == "run"
    assert true_value(pump, result.policy) < 36


def test_the_threads_change_nothing():
    one, two = (learned(FLEETS["churn"], 3_000, threads=threads) for threads in (1, 2))
    assert one.interval == two.interval
    assert one.improvement == two.improvement
