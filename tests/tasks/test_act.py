import csv

import numpy as np
import pandas as pd
import pytest

import windowq as wq
from fleets import FLEETS
from oracles import random_model
from windowq.core.steps import BEGIN, START
from windowq.planning.units import filtered
from windowq.tasks import act as notes

PUMP, BRIDGE = FLEETS["pump"], FLEETS["bridge"]


def histories(fleet, rows=1_000, deviations=0.2):
    return pd.DataFrame(fleet.log(rows, 0, deviations)).drop(columns=fleet.sense)


def by_unit(log):
    for _, rows in log.groupby("episode"):
        yield (
            rows.observation.dropna().tolist() + rows.next_observation.tolist()[-1:],
            rows.action.tolist(),
        )


def written(tmp_path, text):
    (tmp_path / "histories.csv").write_text(text)
    return tmp_path / "histories.csv"


@pytest.mark.parametrize("name", ["pump", "bridge", "inventory"])
def test_a_policy_gives_each_unit_the_action_after_its_history(name):
    fleet = FLEETS[name]
    policy, log = (
        wq.rule(fleet.model(), fleet.act, wq.Memory(fleet.begin, fleet.update)),
        histories(fleet),
    )
    table = wq.act(policy, log).table
    assert table["action"] == [policy.action(*history) for history in by_unit(log)]
    for (seen, taken), note in zip(by_unit(log), table["note"], strict=True):
        extra = len(seen) - len(taken)
        own = [policy.action(seen[: step + extra], taken[:step]) for step in range(len(taken))]
        assert note == ("" if own == taken else notes.LEFT)


def test_the_file_names_each_unit_and_says_what_is_special_about_it(tmp_path):
    log = written(
        tmp_path,
        "pump,observation,action,terminated\n"
        "007,low,run,0\n=cmd,mid,,0\nb,low,replace,0\n007,High,,0\nb,low,,0\n"
        "c,high,service,0\nd,down,replace,1\ne,low,run,1\ne,high,,0\n",
    )
    result = wq.act(wq.rule(PUMP.model(), PUMP.act), log, episode="pump", out=tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file)) == [
            ["episode", "action", "note"],
            ["007", "service", ""],
            ["'=cmd", "run", ""],
            ["b", "run", notes.LEFT],
            ["c", "service", notes.AWAITED],
            ["d", "", notes.ENDED],
            ["e", "service", ""],
        ]
    assert result.actions == {"service": 3, "run": 2}
    with pytest.raises(wq.WindowqError, match="overwrite"):
        wq.act(PUMP.model(), log, out=log)


def test_a_history_that_a_policy_never_saw_is_flagged(tmp_path):
    policy = wq.learn(pd.DataFrame(PUMP.log(3_000, 0, 0)), window=1, episodes=0).policy
    rows = "1,low,run\n1,low,\n2,low,run\n2,smoke,\n3,down,run\n3,high,\n4,low,kick\n4,low,\n"
    found = wq.act(policy, written(tmp_path, f"episode,observation,action\n{rows}")).table["note"]
    assert [notes.NEVER_SEEN in note for note in found] == [False, False, True, True]
    assert found[1] == notes.NO_ADVICE


def test_an_observation_that_cannot_follow_is_flagged_by_a_graph_and_by_a_model(tmp_path):
    log = written(tmp_path, "episode,observation,action\n1,,wait\n1,none,\n2,,wait\n2,poor,\n3,,\n")
    policy = wq.solve(BRIDGE.model(), rounds=2, bound_seconds=0).policy
    assert wq.act(policy, log).table["note"] == ["", notes.NEVER_SEEN, ""]
    table = wq.act(BRIDGE.model(), log).table
    assert table["note"] == ["", notes.IMPOSSIBLE, ""]
    assert table["action"] == ["wait", "repair", "wait"]


def test_a_label_that_the_model_lacks_is_refused_with_its_row(tmp_path):
    log = written(tmp_path, "episode,observation,action\n1,low,run\n1,low,kick\n1,low,\n")
    with pytest.raises(wq.WindowqError, match=r"histories.csv: data row 2: .* no action 'kick'"):
        wq.act(PUMP.model(), log)


def test_readings_are_cut_into_the_policys_own_cells():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {"x": rng.random(900), "y": rng.random(900), "action": rng.integers(2, size=900)}
    )
    log["reward"] = 1.0 * (log.action == (log.x > 0.5))
    policy = wq.learn(log, observation="x,y", bins=2, range="0:1,0:1", window=0, discount=0).policy
    today = pd.DataFrame({"episode": [1, 2], "x": [0.45, 0.55], "y": 0.9, "action": None})
    assert wq.act(policy, today, observation="x,y").table["action"] == [0, 1]
    with pytest.raises(wq.WindowqError, match="reads x, y"):
        wq.act(policy, today, observation="y,x")


@pytest.mark.parametrize("name", ["bridge", "pump"])
def test_a_model_brackets_each_units_optimum_as_solving_from_its_belief_does(name):
    fleet = FLEETS[name]
    model, log = fleet.model(), histories(fleet).query("episode < 12")
    table = wq.act(model, log, seconds=1).table
    for history, value, gap in zip(by_unit(log), table["value"], table["gap"], strict=True):
        belief = wq.bayes_filter(model, *history)
        alone = wq.Model(
            model.transition, model.observation, model.reward, model.discount, belief, sense="cost"
        )
        low, high = wq.bounds(alone, seconds=0.05).optimum
        assert low <= value
        assert value - gap <= high
        assert gap < 0.01 * value


def test_with_tiger_a_model_opens_after_a_lead_of_two(tmp_path):
    heard = {1: "l", 2: "ll", 3: "lrl", 4: "rlrr"}
    rows = [
        (unit, "listen", {"l": "tiger-left", "r": "tiger-right"}[each])
        for unit, letters in heard.items()
        for each in letters
    ]
    log = pd.DataFrame(rows, columns=["episode", "action", "next_observation"])
    log["observation"] = log.groupby("episode").next_observation.shift()
    table = wq.act("example:tiger", log).table
    assert table["action"] == ["listen", "open-right", "listen", "open-left"]
    start, sure = 19.371368374891, 0.85**2 / (0.85**2 + 0.15**2)  # the optimum, in closed form
    lead_of_one, lead_of_two = (start + 1) / 0.95, 110 * sure - 100 + 0.95 * start
    short = np.array([lead_of_one, lead_of_two] * 2) - table["value"]
    assert np.all((short > -1e-9) & (short <= np.array(table["gap"]) + 1e-9))
    assert max(table["gap"]) < 4e-3  # the search ends at a weighted mean of 1e-3


def test_units_of_a_large_model_are_filtered_alike_on_several_threads():
    model, rng = random_model(0, states=200, actions=2, observations=3), np.random.default_rng(0)
    action, symbol = rng.integers(2, size=(9, 4)), rng.integers(3, size=(9, 4))
    action[:, 0], symbol[:, 0] = BEGIN, START
    action[8], symbol[8], first = action[0], symbol[0], 4 * np.arange(9)
    entries = action.ravel().astype(np.int32), symbol.ravel().astype(np.int32)
    beliefs, which, impossible = filtered(model, *entries, first, first + 3, threads=3)
    expected = [wq.bayes_filter(model, y[1:], a[1:]) for y, a in zip(symbol, action, strict=True)]
    np.testing.assert_allclose(beliefs.toarray()[which], expected, atol=1e-12)
    assert which[8] == which[0]
    assert not impossible.any()
