"""The finite MDP solver beside QuantEcon's DiscreteDP, on Tiger's window MDPs, on one core."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import windowq as wq
from benchmarks.harness import Figure, best_seconds, one_core
from benchmarks.problems import as_scipy, window_mdp

_ACCURACY = 1e-6
_SWEEPS = (5, 10, 20, 40)  # QuantEcon's k; its value and policy iteration are timed too, when small


def run() -> Iterator[Figure]:
    from quantecon.markov import DiscreteDP

    tiger = wq.load("example:tiger")
    for window in (6, 7):
        for discount in (0.95, 0.99):
            mdp = window_mdp(tiger, window, discount)
            states, actions = mdp.reward.shape
            pairs = np.divmod(np.arange(states * actions), actions)
            peer = DiscreteDP(mdp.reward.ravel(), as_scipy(mdp), discount, *pairs)
            # QuantEcon's values are within epsilon / 2.
            solve = partial(peer.solve, epsilon=2 * _ACCURACY, max_iter=10**5)
            methods = {f"MPI k={k}": partial(solve, "mpi", k=k) for k in _SWEEPS}
            if window == 6 and discount == 0.95:
                methods["value iteration"] = partial(solve, "vi")
            ours = partial(mdp.solve, tolerance=_ACCURACY)
            with one_core():
                seconds = {name: best_seconds(method, 1) for name, method in methods.items()}
                own = best_seconds(ours)
            best = min(seconds, key=seconds.__getitem__)
            name = f"{states:,} rows, discount {discount}"
            detail = f"{own:.3f} s; {best} {seconds[best]:.3f} s"
            yield Figure(f"{name}: speed", seconds[best] / own, "×", at_least=2, detail=detail)
            apart = np.abs(ours() - methods[best]().v).max()
            yield Figure(f"{name}: values apart", apart, at_most=2 * _ACCURACY)
            memory = _peak_bytes(ours) / _peak_bytes(methods[best])
            yield Figure(f"{name}: working memory", memory, "×", at_most=1)


def _peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
