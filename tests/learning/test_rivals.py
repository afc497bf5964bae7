import numpy as np
import pytest

import windowq as wq
from fleets import FLEETS
from hidden_systems import bakker_maze, heaven_and_hell, random_steps
from windowq.core.memories import Window
from windowq.learning.hidden_model.fitted import Fit
from windowq.learning.job import Job
from windowq.learning.rivals import planned
from windowq.learning.rivals.counted import remembering_table
from windowq.learning.rivals.record import Record
from windowq.sources.model_source import ModelSource

TIGER_OPTIMUM = 19.3714


def learn(source="example:tiger", steps=3e4, **options):
    return wq.learn(source, steps=steps, bound_seconds=0, **options)


def test_few_steps_solve_tiger_by_a_fitted_graph_on_any_number_of_threads(tmp_path):
    one, two = (learn(threads=count, out=tmp_path / "p.npz") for count in (1, 2))
    assert (one.settings["memory"], one.steps) == ("fitted graph", 30_000)
    assert one.value == pytest.approx(TIGER_OPTIMUM, rel=0.01)
    np.testing.assert_array_equal(one.policy.q_values, two.policy.q_values)
    assert wq.evaluate("example:tiger", tmp_path / "p.npz").value == pytest.approx(one.value)


def test_a_cost_is_minimised_and_the_fitted_value_is_only_a_prediction():
    result = learn(FLEETS["bridge"].model())
    assert result.value == pytest.approx(278.0, rel=0.02)
    assert result.value != result.predicted == pytest.approx(result.value, rel=0.2)


def test_real_episodes_refuse_the_graph_of_a_wrong_model(monkeypatch):
    honest = Fit.model

    def flattering(fit, discount):
        model = honest(fit, discount)
        return model.with_reward(np.where(model.reward < -50, 50, model.reward))

    monkeypatch.setattr(Fit, "model", flattering)
    result = learn()
    assert "memory" not in result.settings
    assert result.value > -21


def test_plenty_of_steps_need_no_fit(monkeypatch):
    monkeypatch.delattr(planned, "fit_blocks")
    assert learn(steps=1e7).value > TIGER_OPTIMUM - 0.6


def test_a_graph_keeps_to_the_allowed_actions():
    result = learn(allowed={"tiger-left": ["listen"]})
    assert result.settings["memory"] == "fitted graph"
    assert result.policy.action(["tiger-left"] * 5, ["listen"] * 5) == "listen"
    assert result.value > -20


def test_taxi_is_solved_from_few_steps():
    assert learn("gym:Taxi-v4", steps=5e4, episodes=100).mean_return > 7


@pytest.fixture
def no_fit(monkeypatch):
    monkeypatch.setattr(planned, "planned_graphs", lambda *_: [])


def test_a_latch_holds_a_cue_along_a_noisy_corridor(no_fit, tmp_path):
    maze = bakker_maze(20)
    result = learn(maze, steps=2e5, out=tmp_path / "p.npz")
    assert (result.settings["memory"], result.steps) == ("latch", 200_000)
    assert result.value == pytest.approx(4 * 0.98**21)
    wq.export(tmp_path / "p.npz", out=tmp_path / "p.rules.csv")
    assert wq.evaluate(maze, tmp_path / "p.rules.csv").value == pytest.approx(result.value)


def test_a_latch_is_cleared_once_its_cue_has_paid(no_fit):
    result = learn(heaven_and_hell(3), steps=3e5)
    assert result.value == pytest.approx(0.99**14 / (1 - 0.99**15))


def test_a_latch_keeps_to_the_allowed_actions_and_rows(no_fit):
    maze = bakker_maze(8)
    result = learn(maze, steps=1e5, allowed={"junction": ["north", "south"], "0": ["east"]})
    assert result.value == pytest.approx(4 * 0.98**9)
    assert result.policy.action(["go north", "0"], ["east"]) == "east"
    assert learn(maze, steps=1e5, max_rows=10).rows <= 10


def test_a_window_drops_the_actions_where_they_change_nothing(no_fit):
    def step(cards, action, rng):
        drawn = int(rng.integers(3))
        return (*cards[1:], drawn), drawn, float(action == cards[0]), False

    echo = wq.Simulator(lambda rng: ((0,) * 4, 0), step, 3, 3, discount=0.99, horizon=50)
    result = learn(echo, steps=2e4, episodes=20)
    assert not result.policy.memory.automaton.keeps_actions
    assert result.value == pytest.approx((1 - 0.99**50) / 0.01)


def test_the_discount_to_plan_with_is_short_only_if_actions_have_no_future():
    def chosen(model, steps):
        record = Record(None, steps)
        list(record.keeping(random_steps(model, steps)))
        job = Job(ModelSource(model), model.discount)
        policy = remembering_table(job, record, Window(0)).policy(job.source, model.discount, {})
        return wq.evaluate(model, policy).value

    # The states pay very differently, so chance in where an action led outweighs its own reward.
    rng, size = np.random.default_rng(0), 20
    reward = rng.normal(size=(size, 1)) + np.array([0, 0.1])
    drift = wq.Model(
        [np.full((size, size), 1 / size)] * 2,
        np.eye(size),
        reward,
        0.99,
        start_observation=np.eye(size),
    )
    assert chosen(drift, 20_000) == pytest.approx(reward[:, 1].mean() / 0.01)
    # Here the reward is 5 steps away, and staying at the start pays a little.
    moves = [np.eye(6)[[0] * 6], np.eye(6)[[1, 2, 3, 4, 5, 5]]]
    reward = np.c_[0.7 * np.eye(6)[0], np.eye(6)[5]]
    chain = wq.Model(moves, np.eye(6), reward, 0.99, np.eye(6)[0], start_observation=np.eye(6))
    assert chosen(chain, 5_000) == pytest.approx(0.99**5 / 0.01)


def test_a_graph_takes_steps_of_its_own_and_is_planned_again(monkeypatch):
    fitted, honest = [], planned.fit_blocks

    def counting(blocks, *arguments, **options):
        fitted.append(sum(block.steps for block in blocks))
        return honest(blocks, *arguments, **options)

    monkeypatch.setattr(planned, "fit_blocks", counting)
    assert learn(steps=1e4).steps == 10_000
    assert len(fitted) == 2
    assert fitted[0] < fitted[1]
    fitted.clear()
    learn("gym:FrozenLake-v1", steps=5e3, episodes=0)
    assert len(fitted) == 1  # nothing is hidden there


@pytest.mark.parametrize("steps", [1_000, 1_203])
def test_the_shortest_runs_with_rivals_take_exactly_their_steps(steps):
    assert learn("gym:Taxi-v4", steps=steps, episodes=0).steps == steps


def test_a_good_start_survives_a_run_that_is_too_short_to_learn_it():
    best = wq.solve("example:tiger", rounds=2, bound_seconds=0)
    assert learn(steps=500, start_from=best.policy).value == pytest.approx(best.value)


def test_a_tree_grows_on_from_a_poor_start():
    poor = learn(window=1, explore="uniform")
    assert learn(steps=5e6, start_from=poor.policy).value > 18 > poor.value


def test_a_rule_is_matched_by_its_labels_and_improved():
    def system(actions):
        def step(x, action, rng):
            return 1 - x, 1 - x, float(actions[action] == "ab"[x]), False

        return wq.Simulator(lambda rng: (0, 0), step, actions, 2, discount=0.5)

    right = wq.rule(system(["a", "b"]), lambda seen: "ab"[seen])
    wrong = wq.rule(system(["a", "b"]), lambda seen: "a")
    for rule, steps in (right, 300), (wrong, 3000):
        result = learn(system(["b", "a"]), steps=steps, start_from=rule, episodes=2)
        assert result.value == pytest.approx(2, abs=1e-4)


def test_a_start_keeps_its_cells_and_refuses_others(tmp_path):
    first = learn("gym:CartPole-v1", steps=3000, episodes=0, out=tmp_path / "p.npz")
    second = learn("gym:CartPole-v1", steps=3000, episodes=0, seed=1, start_from=tmp_path / "p.npz")
    assert second.policy.codec.quantiser.to_json() == first.policy.codec.quantiser.to_json()
    for options in {"bins": 3}, {"window": 0}, {"explore": "uniform"}:
        with pytest.raises(wq.WindowqError, match=r"start.from"):
            learn("gym:CartPole-v1", start_from=first.policy, **options)
