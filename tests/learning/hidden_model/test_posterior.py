"""Gibbs sampling and regimes, against closed forms and the systems that made the steps."""

from itertools import islice

import numpy as np
import pytest

import windowq as wq
from fleets import FLEETS
from log_tools import fleet_log, studied
from windowq.core.budget import Budget
from windowq.learning.hidden_model.baum_welch import BaumWelch, laid_out
from windowq.learning.hidden_model.forward_backward import sampled_counts
from windowq.learning.hidden_model.gibbs import gibbs_draws
from windowq.learning.hidden_model.posterior import ensemble_of


def test_sampled_paths_have_the_expected_counts_on_average():
    candidate = studied(fleet_log(FLEETS["churn"], 1_500, 0.1, 0.5)).fits[2].candidate
    layout, rng, turns = candidate.layout, np.random.default_rng(0), 400
    episodes, sums = layout.family.episodes, np.zeros((2, layout.size))
    passes = BaumWelch(episodes, Budget(), 1)
    passes.pieces = range(episodes.pieces)
    _, expected = passes.expect(layout, candidate.probabilities, paid=True)
    weights = laid_out(layout, candidate.probabilities)
    for _ in range(turns):
        steps = episodes.kind, episodes.reward, rng.random(len(episodes.kind)), episodes.bounds
        sampled_counts(*steps, layout.addresses, weights, *sums)
    counts, paid = sums[:, layout.place] / turns
    assert np.all(np.abs(counts - expected[0]) < 0.05 + 0.3 * np.sqrt(expected[0]))
    assert paid.sum() == pytest.approx(expected[1].sum())


def test_the_posterior_of_a_coin_is_a_beta():
    heads, rows = 120, 400
    reward = np.random.default_rng(0).permutation(np.arange(rows) < heads).astype(int)
    log = {"observation": "none", "action": "toss", "reward": reward, "next_observation": "none"}
    fit = studied(log).fits[0]
    draws = list(islice(gibbs_draws(fit.candidate, np.random.default_rng(0)), 600))
    ensemble = ensemble_of(fit, [(fit.candidate, draws)])
    chance = ensemble.whole.reward[ensemble.alike].ravel()
    assert chance.mean() == pytest.approx(0.3, abs=0.005)
    assert chance.std() == pytest.approx(np.sqrt(0.3 * 0.7 / rows), rel=0.15)


def test_an_inspection_shares_the_moves_of_waiting_and_a_rare_email_does_not():
    bridge = studied(fleet_log(FLEETS["bridge"], 2_000)).fits[0]
    model = bridge.model(0.95)
    wait, inspect = (model.transition[model.actions.find(each)] for each in ("wait", "inspect"))
    assert wait[[0]].toarray() == pytest.approx(inspect[[0]].toarray())
    churn = studied(fleet_log(FLEETS["churn"], 2_000)).fits[0]
    assert churn.candidate.parameters.ties.moves_like is None


def test_regimes_that_no_action_changes_are_found_as_such():
    fleet = FLEETS["inventory"]
    model = wq.fit(fleet_log(fleet, 10_000), discount=fleet.discount).model
    assert len(model.states) == 18
    plan = wq.solve(model, rounds=2)
    assert wq.evaluate(fleet.model(), plan.policy).value > 88  # the optimum is 93.03
    assert plan.value < 105
