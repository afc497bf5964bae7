import numpy as np
import pytest

import windowq as wq

EXAMPLE = "example:machine-repair"


@pytest.mark.parametrize("restart", [0, None])
def test_at_window_0_what_is_seen_decides_the_action_by_a_clear_margin(restart):
    policy = wq.solve(EXAMPLE, window=0, explore="uniform", restart=restart, bound_seconds=0).policy
    broken, working = policy.q(["looks-broken"]), policy.q(["looks-working"])
    margin = wq.load(EXAMPLE).reward.max() / 20
    assert broken["repair"] + margin < broken["wait"]
    assert working["wait"] + margin < working["repair"]


def test_longer_windows_cost_less():
    swept = wq.sweep(EXAMPLE, windows="0..2", exact=True, bound_seconds=0)
    assert (np.diff([each.value for each in swept.results]) < -0.1).all()
