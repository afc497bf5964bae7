import numpy as np
import pytest

from windowq.core.budget import Budget
from windowq.core.steps import BEGIN, END, Block
from windowq.learning.hidden_model import moves
from windowq.learning.hidden_model.baum_welch import BaumWelch
from windowq.learning.hidden_model.episodes import FIRST_SYMBOL, Episodes
from windowq.learning.hidden_model.layout import Family


def test_a_split_by_entry_tells_apart_two_rooms_that_look_alike():
    """Doors 0 and 1 each lead to a room, which shows 4, 5 and 6 at random until its exit 2 or 3."""
    rng, entries = np.random.default_rng(0), []
    for door in rng.integers(2, size=600):
        seen = [*rng.integers(4, 7, size=rng.geometric(0.15)), 2 + door, END]
        entries += [(BEGIN, door), *((0, symbol) for symbol in seen)]
    episodes = Episodes.of([Block.of(*zip(*entries, strict=True), np.zeros(len(entries)))], rng)
    passes, family = BaumWelch(episodes, Budget(), threads=1), Family(episodes, cloned=True)
    blended = passes.improve(*moves.smallest(family), 2)

    room = moves.neighbourhood(blended, np.zeros(8, bool), size=3)
    assert (family.classes[room] - 1 - FIRST_SYMBOL).tolist() == [4, 5, 6]
    apart = passes.improve(*moves.split_by_entry(blended, room, rng), 12)
    before, after = (passes.expect(each.layout, each.probabilities)[0] for each in (blended, apart))
    assert after - before == pytest.approx(episodes.training * np.log(2), rel=0.05)
