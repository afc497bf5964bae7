"""Steps a second of each learner on one core, beside the fastest peer's in the same run."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import windowq as wq
from benchmarks.harness import Figure, best_seconds, models_folder, one_core
from benchmarks.peers import jax_learner, mdplib_learner
from benchmarks.problems import sparse_model

_STEPS, _PEER_STEPS = 1e8, 3_000_000
_PLAIN = {"explore": "uniform", "bound_seconds": 0}
_HARMONIC_CAP = 2e9
_PEERS = {
    "mdplib": mdplib_learner,
    "JAX": jax_learner,
    "JAX with alias tables": partial(jax_learner, alias=True),
}


def run() -> Iterator[Figure]:
    tiger = wq.load("example:tiger")
    cases = [
        ("Tiger, window 2", tiger, 2, _STEPS, 4),
        ("60 states, window 1", sparse_model(60, 5, 21), 1, _STEPS, 4),
        ("1,000 states, window 1", sparse_model(1000, 4, 20), 1, _STEPS, 4),
        ("Hallway, window 1", wq.load(models_folder() / "cassandra/hallway.POMDP"), 1, _STEPS, 4),
        ("Tiger, window 7 (0.9 million rows)", tiger, 7, 5 * _STEPS, 3),
    ]
    with one_core():
        for name, model, window, steps, target in cases:
            yield from _against_peers(name, model, window, steps, target)
    for name, model, window, steps, _ in cases[:3]:
        one, two = (
            _pace(model, window=window, steps=3 * steps, threads=t, **_PLAIN) for t in (1, 2)
        )
        yield Figure(f"{name}: counts on two threads", two / one, "× one", at_least=1.7)
    yield _counts_against_the_papers_step()


def _pace(model: wq.Model, repeats: int = 3, **options: object) -> float:
    return max(wq.learn(model, **options).steps_per_second for _ in range(repeats))


def _against_peers(
    name: str, model: wq.Model, window: int, steps: float, target: float
) -> Iterator[Figure]:
    peers = {
        peer: _PEER_STEPS / best_seconds(prepare(model, window, _PEER_STEPS), 2)
        for peer, prepare in _PEERS.items()
    }
    theirs = ", ".join(f"{peer} {pace / 1e6:.1f}" for peer, pace in peers.items())
    for method in ("counts", "q-learning"):
        repeats = 3 if steps <= _STEPS else 1
        ours = _pace(model, repeats, window=window, method=method, steps=steps, threads=1, **_PLAIN)
        detail = f"{ours / 1e6:.0f} million steps/s; {theirs}"
        yield Figure(f"{name}: {method}", ours / max(peers.values()), "×", target, detail=detail)


def _counts_against_the_papers_step() -> Figure:
    """Seconds to 1% Q error on Shuttle. The paper's step does not get there, so it is capped."""
    model = wq.load(models_folder() / "cassandra/shuttle.95.POMDP")
    limit = wq.solve(model, window=2, **_PLAIN).policy
    exact = {limit.row_text(row): limit.q_values[row] for row in np.flatnonzero(limit.learned)}

    def error_and_seconds(**options: object) -> tuple[float, float]:
        result = wq.learn(model, window=2, threads=1, **options, **_PLAIN)
        policy = result.policy
        found = {
            policy.row_text(row): policy.q_values[row] for row in np.flatnonzero(policy.learned)
        }
        errors = [np.abs(np.nan_to_num(found.get(text, 0 * q)) - q) for text, q in exact.items()]
        return np.mean(errors) / np.abs(
            [*exact.values()]
        ).mean(), result.steps / result.steps_per_second

    steps = 1e4
    while (counted := error_and_seconds(steps=steps))[0] > 0.01:
        steps *= 2
    error, seconds = error_and_seconds(rate="harmonic", steps=_HARMONIC_CAP)
    detail = (
        f"counts: {steps:,.0f} steps, {counted[1]:.3f} s; 1/n: capped at {_HARMONIC_CAP:.0e} "
        f"steps, {seconds:.0f} s, with {error:.0%} error left"
    )
    sooner = seconds / counted[1] if error > 0.01 else float("nan")
    return Figure(
        "Shuttle, window 2: counts reaches 1% Q error sooner, at least",
        sooner,
        "×",
        100,
        detail=detail,
    )
