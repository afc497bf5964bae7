import numpy as np
import pytest

from windowq.core.budget import Budget
from windowq.core.memories import Window
from windowq.core.steps import BEGIN, Block
from windowq.learning.rivals.memory_search import MemorySearch


def search(pays, seed=0):
    """Random episodes over 6 symbols and 2 actions. A fifth of the rewards are flipped."""
    rng = np.random.default_rng(seed)
    action, symbol = rng.integers(2, size=(300, 30)), rng.integers(6, size=(300, 30))
    action[:, 0], reward = BEGIN, np.zeros(action.shape)
    for episode, time in np.argwhere(action != BEGIN):
        paid = pays(symbol[episode, :time].tolist(), action[episode, 1:time].tolist())
        reward[episode, time] = bool(paid) ^ (rng.random() < 0.2)
    return MemorySearch([Block.of(action.ravel(), symbol.ravel(), reward.ravel())], Budget(), seed)


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_not_worth_remembering(seed):
    found = search(lambda seen, _: seen[-1] % 2, seed)
    assert (found.window(True), found.cues()) == (None, {})


def test_a_window_keeps_the_actions_only_if_they_matter():
    assert search(lambda seen, _: seen[-3:][0] % 2).window(True) == Window(2, keeps_actions=False)
    found = search(lambda _, taken: taken[-1:] == [1])
    assert (found.window(True), found.window(False)) == (Window(1), None)


def test_the_cues_are_the_symbols_that_switch_the_reward():
    def switched_on(seen, _):
        return [each for each in seen[:-1] if each in (1, 4)][-1:] == [4]

    cues = search(switched_on).cues()
    assert {symbol for symbol, _ in cues} == {1, 4}
    assert cues[4, False] != cues[1, False]


def test_a_cue_may_count_only_at_the_start():
    assert search(lambda seen, _: seen[0] == 2).cues() == {(2, True): 1}
