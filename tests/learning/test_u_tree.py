import numpy as np
import pandas as pd
import pytest

import windowq as wq
from fleets import FLEETS
from log_tools import studied
from scripted import Scripted
from windowq.core.steps import END
from windowq.learning.exploration import Schedule
from windowq.learning.job import Job
from windowq.learning.q_learning import Rate
from windowq.learning.u_tree.learner import learn_supported
from windowq.sources.behaviour import Behaviour

FLAT = {"explore": "uniform", "bound_seconds": 0, "threads": 1}


def bandit(*groups):
    """One-step episodes, from (observation, action, rewards)."""
    rows = [(seen, action, reward) for seen, action, rewards in groups for reward in rewards]
    return pd.DataFrame(rows, columns=["observation", "action", "reward"]).assign(terminated=True)


def recall(rows, lag, logger=None, seed=0):
    """Random bits. An action is paid for being the bit `lag` steps back."""
    rng = np.random.default_rng(seed)
    bit, action = rng.integers(2, size=(2, rows))
    if logger is not None:
        action = np.where(rng.random(rows) < 0.5, np.roll(bit, logger), action)
    reward = (action == np.roll(bit, lag)) + rng.normal(0, 0.3, rows)
    return pd.DataFrame({"observation": bit, "action": action, "reward": reward})


def test_a_row_keeps_its_suffixes_action_unless_its_own_is_significantly_better():
    log = bandit(
        ("common", "usual", [0, 2] * 100),
        ("common", "other", [-4, 4] * 100),
        ("only one action", "other", [-1]),
        ("lucky", "usual", [0, 2]),
        ("lucky", "other", [3]),
        ("different", "usual", [0, 2] * 5),
        ("different", "other", [2, 4] * 5),
    )
    seen = ["only one action", "lucky", "different", "never seen"]
    study = studied(log)
    auto = learn_supported(study.job, study.schedule, None).policy(study.job.source, 0.95, {})
    fixed = wq.learn(log, window=0, episodes=0).policy
    assert [auto.action([each]) for each in seen] == ["other", "usual", "other", "usual"]
    assert [fixed.action([each]) for each in seen[:3]] == ["other"] * 3


def test_an_action_that_the_logger_avoided_is_not_inherited():
    log = bandit(("at the table", "eat", [9] * 200), ("at the wheel", "drive", [1] * 200))
    assert wq.learn(log).policy.action(["at the wheel"]) == "drive"


@pytest.mark.parametrize("no_actions", [False, True])
@pytest.mark.parametrize("method", ["counts", "q-learning"])
def test_memory_reaches_a_cause_past_symbols_that_say_nothing(no_actions, method):
    result = wq.learn(recall(20_000, lag=2), discount=0.5, no_actions=no_actions, method=method)
    for bits in np.ndindex(2, 2, 2):
        assert result.policy.action(bits, [0, 1]) == bits[0]
    assert result.steps == 19_999


def test_the_prediction_is_the_value_where_the_memory_is_enough():
    policy = wq.learn(recall(20_000, lag=0), discount=0.5).policy
    assert policy.rows == 2
    assert policy.q([1]) == pytest.approx({0: 1, 1: 2}, abs=0.03)


def test_max_rows_bounds_the_memory():
    assert wq.learn(recall(20_000, lag=2), discount=0.5, max_rows=8).rows <= 8


def test_the_policy_does_not_depend_on_the_unit_or_the_zero_of_rewards():
    log = recall(3000, lag=1)
    plain, moved = (
        wq.learn(log.assign(reward=log.reward * scale + shift), discount=0.9).policy
        for scale, shift in ((1, 0), (1e-3, 1e3))
    )
    assert plain.choice.tolist() == moved.choice.tolist()


def test_little_data_does_not_open_tigers_doors_on_a_hunch():
    values = [wq.learn("example:tiger", steps=1000, seed=seed, **FLAT).value for seed in range(10)]
    assert min(values) >= -25


@pytest.mark.parametrize(
    ("file", "optimum"), [("cheese.95", 3.486), ("4x3.95", 1.890), ("shuttle.95", 32.889)]
)
def test_ample_data_come_near_the_optimum(models, file, optimum):
    path = models / f"cassandra/{file}.POMDP"
    assert wq.learn(path, steps=500_000, **FLAT).value >= 0.85 * optimum


@pytest.mark.parametrize("method", ["counts", "q-learning"])
@pytest.mark.parametrize("interrupt_at", [None, 700])
def test_each_step_of_a_python_source_is_taken_once_and_ctrl_c_keeps_them(method, interrupt_at):
    taken = []

    def step(state, action, rng):
        if len(taken) == interrupt_at:
            raise KeyboardInterrupt
        taken.append(action)
        return 0, 0, float(action), False

    system = wq.Simulator(lambda rng: (0, 0), step, ["rest", "work"], ["dark"])
    job = Job(wq.load(system, seed=0), 0.5)
    schedule = Schedule(job.source, Behaviour.uniform(2), 2000, 0.0, 0)
    rate = Rate.named("rescaled", 0.5) if method == "q-learning" else None
    policy = learn_supported(job, schedule, rate).policy(job.source, 0.5, {})
    assert len(taken) == job.budget.steps == policy.visits[policy.learned].sum()
    assert len(taken) == (interrupt_at or 2000)
    assert policy.action(["dark"]) == "work"


@pytest.mark.parametrize(("logger", "found"), [(None, False), (0, False), (2, True)])
def test_a_logger_that_used_older_history_is_reported(logger, found):
    result = wq.learn(recall(5000, lag=0, logger=logger), window=0)
    assert result.source["actions_use_history"] is found
    assert ("biased" in repr(result)) is found
    assert result.source["coverage"].startswith("100.0%")


def test_a_row_never_acted_in_is_not_worth_more_than_episodes_can_earn():
    episodes = [[0, (0, END, 1.0)]] * 200 + [[0, (1, END, 0.0)]] * 200 + [[0, (1, 1, 0.0)]] * 6
    q = wq.learn(Scripted(episodes)).policy.q([0])
    assert q[1] < q[0] == pytest.approx(1)


@pytest.mark.parametrize("seed", range(3))
def test_an_action_never_tried_in_a_rare_row_does_not_derail_the_policy(seed):
    fleet = FLEETS["inventory"]
    log = pd.DataFrame(fleet.log(2_000, seed, deviations=0.02))
    policy = wq.learn(log, discount=fleet.discount).policy
    assert wq.evaluate(fleet.model(), policy).value > 0.9 * fleet.rule_value()
