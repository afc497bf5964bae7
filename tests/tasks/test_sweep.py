import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import windowq as wq
from oracles import random_model, window_policy_value
from windowq.sources.model_source import ModelSource

QUICK = {"steps": 5_000, "bound_seconds": 0}


def figures(swept):
    return [(each.values, each.predicted, each.rows) for each in swept.results]


def guessing(step_hook=lambda: None):
    """Guess whether a uniform reading is above 1/3. Three cells suffice, and two score 5/6."""

    def step(x, action, rng):
        step_hook()
        after = rng.random()
        return after, after, float(action == (x > 1 / 3)), False

    return wq.Simulator(
        lambda rng: (x := rng.random(), x), step, 2, discount=0.0, horizon=10, bounds=[(0, 1)]
    )


def test_the_tiger_sweep_dips_at_window_4():
    swept = wq.sweep("example:tiger", exact=True, bound_seconds=5)
    values = [each.value for each in swept.results]
    assert values == pytest.approx([-20, -15.076, 12.0441, 18.5858, 17.2186, 19.2547], abs=1e-4)
    assert [each["rows"] for each in swept.results] == [3, 19, 115, 691, 4147, 24883]
    assert swept.optimum[0] <= 19.371368374891 <= swept.optimum[1]  # in closed form
    assert (swept.recommended, swept.policy.settings["window"]) == (3, 3)


def test_ruinous_random_play_does_not_excuse_a_poor_setting():
    tiger = wq.load("example:tiger")
    reward = tiger.reward.copy()
    reward[reward == -100] = -1000
    swept = wq.sweep(tiger.with_reward(reward), windows="0..4", exact=True, explore="adaptive")
    values = {each.size: each.value for each in swept.results}
    assert values[swept.recommended] >= 0.95 * max(values.values()) > 0


@pytest.mark.parametrize(("tolerance", "window"), [(0, 5), (0.7, 3), (7.3, 2), (40, 0)])
def test_the_smallest_window_within_the_tolerance_is_recommended(tolerance, window):
    swept = wq.sweep("example:tiger", exact=True, tolerance=tolerance, bound_seconds=0)
    assert swept.recommended == window


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1, 1e4), (-1, 0)])
def test_the_recommendation_does_not_depend_on_units(scale, shift):
    tiger = wq.load("example:tiger")
    model = wq.Model(
        transition=tiger.transition,
        observation=tiger.observation,
        reward=scale * tiger.reward + shift,
        discount=0.95,
        sense="reward" if scale > 0 else "cost",
    )
    assert wq.sweep(model, windows="0..4", exact=True, bound_seconds=0).recommended == 3


def test_the_error_bar_is_the_standard_error_of_each_seeds_true_value():
    model = random_model(3, observations=3)
    (trial,) = wq.sweep(model, windows=2, seeds=4, seed=7, steps=300, bound_seconds=0).results
    runs = [
        wq.learn(model, window=2, explore="uniform", steps=300, seed=seed, bound_seconds=0)
        for seed in range(7, 11)
    ]
    values = [run.value for run in runs]
    assert trial.value == pytest.approx(np.mean(values))
    assert trial.stderr == pytest.approx(np.std(values, ddof=1) / 2)
    assert trial.stderr > 0


def test_the_recommended_policy_earns_its_stated_value():
    model = random_model(1)
    swept = wq.sweep(model, windows=[1, 2], exact=True, bound_seconds=0)
    stated = next(each.value for each in swept.results if each.window == swept.recommended)
    assert window_policy_value(model, swept.recommended, swept.policy) == pytest.approx(stated)


def test_results_read_as_json_and_as_a_data_frame():
    swept = wq.sweep("example:tiger", windows="3, 0..1", **QUICK)
    printed = json.loads(json.dumps(swept.to_dict()))
    assert [each["window"] for each in printed["results"]] == [0, 1, 3]
    assert printed["recommended"] == swept.recommended
    assert {"value", "stderr", "predicted", "rows", "seconds"} <= set(pd.DataFrame(swept.results))


@pytest.mark.parametrize("method", ["counts", "q-learning"])
def test_threads_and_executors_change_nothing(method):
    options = {"windows": "0..2", "method": method, **QUICK}
    alone = figures(wq.sweep("example:tiger", threads=1, **options))
    assert figures(wq.sweep("example:tiger", threads=4, **options)) == alone
    with ThreadPoolExecutor(2) as executor:
        assert figures(wq.sweep("example:tiger", executor=executor, **options)) == alone


@pytest.mark.parametrize("how", [{"exact": True}, {"steps": 20_000, "threads": 2}])
def test_a_refused_window_leaves_the_smaller_ones(how):
    swept = wq.sweep("example:tiger", max_rows=200, bound_seconds=0, **how)
    assert [each.window for each in swept.results] == [0, 1, 2]
    assert "window 3" in swept.stopped
    assert "--max-rows" in repr(swept)
    with pytest.raises(wq.LimitError):
        wq.sweep("example:tiger", windows="3..4", max_rows=200, **how)


def test_cells_are_compared_by_their_true_value():
    swept = wq.sweep(guessing(), cells="1,2,3,6", seeds=2, steps=2_000, episodes=2_000)
    values = [each.value for each in swept.results]
    assert values == pytest.approx([2 / 3, 5 / 6, 1, 1], abs=0.03)
    assert [each.cells for each in swept.results] == [1, 2, 3, 6]
    assert swept.recommended == 3


@pytest.mark.parametrize(
    ("raised", "seen"), [(KeyboardInterrupt, wq.Interrupted), (OSError, wq.SourceError)]
)
def test_a_stopped_sweep_carries_its_finished_settings(raised, seen):
    calls = iter(range(10**9))

    def fail_in_the_second_run():
        if next(calls) == 15_000:
            raise raised

    with pytest.raises(seen) as caught:
        wq.sweep(guessing(fail_in_the_second_run), cells=[2, 3], seeds=1, steps=10_000, episodes=50)
    assert [each.cells for each in caught.value.result.results] == [2]


def test_ctrl_c_ends_runs_on_other_threads():
    once = threading.Lock()

    class Interrupting(ModelSource):
        def open(self, *arguments, **options):
            if once.acquire(blocking=False):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            return super().open(*arguments, **options)

    with pytest.raises(wq.Interrupted):
        wq.sweep(Interrupting(wq.load("example:tiger")), steps=1e15, threads=2)


def test_a_log_has_no_value_and_recommends_the_window_that_its_rewards_need():
    seen, action = np.random.default_rng(0).integers(2, size=(2, 20_000))
    recalled = action == np.roll(seen, 2)
    log = pd.DataFrame({"observation": seen, "action": action, "reward": recalled * 1.0})
    swept = wq.sweep(log, windows="0..3", no_actions=True, discount=0.5)
    assert [each.value for each in swept.results] == [None] * 4
    assert "value" not in swept.columns()
    assert swept.recommended == 2
    assert wq.sweep(log, windows="0..1", discount=0.5).recommended is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"windows": "5..1"}, "empty"),
        ({"windows": []}, "empty"),
        ({"windows": "1,two"}, "--windows"),
        ({"windows": "-1..2"}, "at least 0"),
        ({"windows": "0..1e15"}, "1,000 settings"),
        ({"windows": range(10**15)}, "1,000 settings"),
        ({"windows": 1, "cells": 4}, "either"),
        ({"window": 2}, "--windows"),
        ({"cells": 4, "bins": 3}, "drop --bins"),
        ({"cells": 4}, "--cells 4 .* not an option for a model"),
        ({"exact": True, "seeds": 3}, "drop --seeds"),
        ({"seeds": 0}, "--seeds"),
        ({"tolerance": -1}, "--tolerance"),
        ({"report": "no/such/folder/page.html"}, "does not exist"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(wq.WindowqError, match=message):
        wq.sweep("example:tiger", **options)
