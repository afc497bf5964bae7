"""The logged rule is recovered, to judge by its exact value on the system that made the log."""

import numpy as np
import pytest

import windowq as wq
from fleets import FLEETS
from log_tools import fleet_log, studied
from own_fleets import HELD_OUT, TUNED_ON, true_value

SYSTEMS = FLEETS | TUNED_ON | HELD_OUT


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_clone_earns_what_the_rule_does_and_deviates_as_the_log_does(name):
    fleet = SYSTEMS[name]
    study = studied(fleet_log(fleet, 6_000), fleet.discount)
    clone = study.clone
    assert clone.is_complete(study.logged)
    assert true_value(fleet, clone.policy) == pytest.approx(fleet.rule_value(), rel=1e-6)
    assert clone.deviations == pytest.approx(0.1 * (1 - 1 / len(fleet.actions)), abs=0.012)


def test_the_rule_is_put_into_words():
    lines = studied(fleet_log(TUNED_ON["cutter"], 4_000)).clone.lines()
    assert lines == [
        "if steps since change ≥ 9: change",
        "if steps since change < 9: change after broken or poor; otherwise cut",
    ]


@pytest.mark.parametrize("chances", [(0.25,) * 4, (0.45, 0.45, 0.05, 0.05)])
def test_chance_grows_no_tree(chances):
    rng, rows = np.random.default_rng(0), 30_000
    log = {"observation": rng.integers(3, size=rows), "action": rng.choice(4, rows, p=chances)}
    assert len(studied(log | {"reward": rng.random(rows)}).clone.leaves) == 1


def test_frequent_deviations_after_many_observations_grow_no_tree():
    rng, rows = np.random.default_rng(7), 8_000
    seen = rng.integers(30, size=rows)
    action = np.where(rng.random(rows) < 0.45, rng.integers(3, size=rows), seen % 3)
    assert studied({"observation": seen, "action": action, "reward": seen}).clone.policy.rows == 30


def test_a_clone_without_actions_follows_its_own_advice():
    fleet = FLEETS["bridge"]
    policy = studied(fleet_log(fleet, 4_000), fleet.discount, keeps_actions=False).clone.policy
    assert not policy.memory.automaton.keeps_actions
    assert wq.evaluate(fleet.model(), policy).value == pytest.approx(fleet.rule_value())
