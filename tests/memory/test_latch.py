import numpy as np

from windowq.core.automaton import ROOT, advance
from windowq.core.steps import BEGIN
from windowq.memory.latch import latch


def test_a_row_is_the_observation_with_the_last_cue_before_it():
    cues, symbols = {(0, False): 1, (2, False): 2, (5, False): 0, (3, True): 2}, [0, 2, 3, 5, 6]
    memory, rng = latch(cues, np.array(symbols), str), np.random.default_rng(0)
    node = ROOT
    for _ in range(200):
        held = 0
        for time, symbol in enumerate(rng.choice(symbols, 8).tolist()):
            node = advance(memory.automaton, node, rng.integers(3) if time else BEGIN, symbol)
            ending = ["", ", after 0", ", after 2 or first 3"][held]
            assert memory.row_labels[memory.automaton.row[node]] == f"{symbol}{ending}"
            held = cues.get((symbol, time == 0), held)
