import json

import numpy as np
import pytest
from optimal_values import by_grid, start_beliefs

from windowq.core.errors import WindowqError
from windowq.core.model import Model
from windowq.examples import machine_repair
from windowq.tasks.bounds import bounds


def test_a_cost_model_reports_costs():
    model = machine_repair.make()
    low, high = bounds(model, seconds=600).optimum
    assert low - 1e-4 <= -by_grid(model, start_beliefs(model)) <= high <= low + 0.001


def test_a_window_adds_the_theory_to_the_json():
    found = json.loads(json.dumps(bounds("example:machine-repair", seconds=0, window=4).to_dict()))
    assert found["alpha"] == pytest.approx(0.98)
    assert found["filter_loss"] == pytest.approx(0.1420, abs=5e-5)
    assert found["loss_bound"] == pytest.approx(8 * 0.1420 / 0.2**2, abs=0.01)
    assert [each["holds"] for each in found["assumptions"].values()] == [True] * 3


def test_only_a_bound_past_the_range_of_values_is_called_empty():
    lines = dict(bounds("example:machine-repair", seconds=0, window=4).summary())
    assert "empty" not in lines["computed L"]
    assert "empty" in lines["Theorem 3"]


def test_a_failed_assumption_is_named():
    result = bounds("example:tiger", seconds=0, window=1)
    assert result.dobrushin_loss_bound is None
    assert dict(result.summary())["fails"].startswith("α is below 1")


def test_a_tree_that_is_too_large_leaves_the_optimum_and_a_reason():
    result = bounds("example:tiger", seconds=0, window=30)
    assert result.optimum[0] < 19.37 < result.optimum[1]
    assert result.filter_loss is result.loss_bound is None
    assert "--limit entries" in dict(result.summary())["computed L"]


def test_several_invariant_laws_leave_no_loss_bound():
    result = bounds(Model([np.eye(2)], np.eye(2), [[0], [1]], 0.9), seconds=0, window=1)
    assert result.loss_bound is None
    assert "2 closed classes" in repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seconds": -1}, "--seconds"),
        ({"window": "auto"}, "--window"),
        ({"window": 10**6}, "--limit window"),
        ({"discount": 1}, "--discount"),
        ({"threads": 0}, "--threads"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(WindowqError, match=message):
        bounds("example:tiger", **options)
