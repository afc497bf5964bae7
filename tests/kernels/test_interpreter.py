import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from windowq.core.clock import clock
from windowq.kernels import interpreter, jit
from windowq.kernels.interpreter import interpreting
from windowq.planning import alpha_vectors

# Prints what the planner finds on some tiny models, and which of its kernels were compiled.
PLAN = """
import pickle, sys
import numpy as np
import windowq as wq
from windowq.core.budget import Budget
from windowq.kernels import interpreter
from windowq.planning import backups, problem
from windowq.planning.planner import plan_graph
from windowq.planning.point_based import hsvi_trials

interpreter.HOT_SECONDS = problem._EARLY_SECONDS = float(sys.argv[1])
found = []
for seed, (states, actions, symbols) in enumerate([(2, 3, 2), (5, 2, 3), (9, 3, 4)]):
    rng = np.random.default_rng(seed)
    def laws(columns):
        table = rng.random((actions, states, columns)) ** 6
        table[table < 0.05 * table.max(axis=2, keepdims=True)] = 0
        return table / table.sum(axis=2, keepdims=True)
    reward = rng.normal(size=(states, actions))
    model = wq.Model(transition=laws(states), observation=laws(symbols), reward=reward)
    plan = plan_graph(problem.Problem(model, 0.8, Budget(total_work=6e7)), None, True, Budget())
    graphs = [(entry.value, entry.graph.successor.tolist()) for entry in plan.frontier]
    found.append((plan.optimum, graphs))
compiled = [bool(kernel.signatures) for kernel in (backups.back_up, hsvi_trials.run_trials)]
sys.stdout.buffer.write(pickle.dumps((found, compiled)))
"""


def planned(hot_seconds, **environment):
    words = [sys.executable, "-c", PLAN, str(hot_seconds)]
    return pickle.loads(subprocess.check_output(words, env=os.environ | environment))


def test_the_planner_finds_the_same_bits_interpreted_and_compiled(tmp_path):
    interpreted, were_compiled = planned(np.inf, WINDOWQ_CACHE=str(tmp_path))
    assert were_compiled == [False, False]
    compiled, were_compiled = planned(0)
    assert were_compiled == [True, True]
    assert interpreted == compiled


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Makes a kernel that this process has not compiled, with an empty cache."""
    monkeypatch.setenv("WINDOWQ_CACHE", str(tmp_path))
    return lambda: jit.lean_kernel(alpha_vectors.largest.py_func)


VALUES = np.array([1.0, 3.0, 2.0])


def test_a_kernel_is_compiled_once_it_is_hot(fresh, monkeypatch):
    monkeypatch.setattr(interpreter, "HOT_SECONDS", 1e-9)
    largest = fresh()
    with interpreting(np.inf):
        assert (largest(VALUES), len(largest.signatures)) == (1, 0)
        assert (largest(VALUES), len(largest.signatures)) == (1, 1)


def test_a_kernel_is_compiled_past_the_time_and_is_then_taken_from_the_cache(fresh):
    late, cached = fresh(), fresh()
    with interpreting(clock()):
        assert (late(VALUES), len(late.signatures)) == (1, 1)
    with interpreting(np.inf):
        assert (cached(VALUES), len(cached.stats.cache_hits)) == (1, 1)
