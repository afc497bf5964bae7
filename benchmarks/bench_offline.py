"""The default on logs that a rule made: its safety, its gains and its intervals, by exact value."""

import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import windowq as wq
from benchmarks.harness import Figure, models_folder
from windowq.core.objective import sign_of

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from fleets import FLEETS
from own_fleets import HELD_OUT, true_value

SYSTEMS = FLEETS | HELD_OUT
SEEDS, ROWS, DEVIATIONS, NOISES = range(100, 110), (2_000, 20_000, 100_000), (0.02, 0.1), (0, 0.3)
RANDOM_LOGS = {
    "tiger.95": 19.0,
    "paint.95": 3.25,
    "shuttle.95": 32.8,
    "network": 285,
    "4x3.95": 1.7,
}
GAINS = [  # the systems, rows and noise, and the least median share of the way to the optimum
    *(([name], 20_000, 0, 0.9) for name in ("pump", "bridge", "churn")),
    (["inventory"], 20_000, 0, 0.6),
    (list(FLEETS), 20_000, 0.3, 0.7),
    *(([name], 2_000, 0, 0.5) for name in ("bridge", "churn")),
    *((list(HELD_OUT), rows, noise, None) for rows in ROWS for noise in NOISES),
]


def run() -> Iterator[Figure]:
    yield from random_logs()
    settings = product(SEEDS, SYSTEMS, ROWS, DEVIATIONS)
    yield from figures(pd.DataFrame([run for each in settings for run in trials(*each)]))


def trials(seed: int, system: str, rows: int, deviations: float) -> Iterator[dict]:
    """Noise is added as `Fleet.log` adds it, which spares making each log twice."""
    fleet, setting = SYSTEMS[system], {"system": system, "rows": rows, "deviations": deviations}
    log = pd.DataFrame(fleet.log(rows, seed, deviations))
    jitter = np.random.default_rng([seed, rows]).normal(0, log[fleet.sense].std(), len(log))
    for noise in NOISES:
        noisy = log.assign(**{fleet.sense: log[fleet.sense] + noise * jitter})
        result = wq.learn(noisy, discount=fleet.discount, threads=1)
        (low, high), value = result.interval, true_value(fleet, result.policy)
        found = {"value": value, "low": low, "high": high, "least_gain": result.improvement[0]}
        yield setting | {"noise": noise} | found


def figures(runs: pd.DataFrame) -> Iterator[Figure]:
    rule = runs.system.map({name: each.rule_value() for name, each in SYSTEMS.items()})
    best = {name: wq.solve(each.model(), rounds=10).value for name, each in SYSTEMS.items()}
    sign = runs.system.map({name: sign_of(each.sense) for name, each in SYSTEMS.items()})
    runs = runs.assign(
        loss=100 * sign * (rule - runs.value) / rule.abs(),
        way=(runs.value - rule) / (runs.system.map(best) - rule),
        held=runs.value.between(runs.low, runs.high),
        width=100 * (runs.high - runs.low) / runs.value.abs(),
    )
    for name, systems in ("the fleets", FLEETS), ("held-out systems", HELD_OUT):
        own = runs[runs.system.isin(systems)]
        lost, detail = 100 * (own.loss > 1).mean(), f"of {len(own)} runs"
        yield Figure(f"{name}: runs that lose over 1%", lost, "%", at_most=5, detail=detail)
        yield Figure(f"{name}: worst loss", own.loss.max(), "%", at_most=25)
        yield Figure(f"{name}: intervals that hold", 100 * own.held.mean(), "%", at_least=90)
        better = own[own.least_gain > 0]
        held = 100 * (-better.loss / 100 * rule[better.index].abs() >= better.least_gain).mean()
        yield Figure(f"{name}: gains above their lower end", held, "%", detail=f"of {len(better)}")
        width = own.width[own.rows == 20_000].median()
        yield Figure(f"{name}: median width at 20,000 rows", width, "%", at_most=25)
    for systems, rows, noise, least in GAINS:
        own = runs.query("system in @systems & rows == @rows & noise == @noise & deviations == 0.1")
        name = f"{', '.join(systems)}, {rows:,} rows, noise {noise}: of the way to the optimum"
        yield Figure(name, own.way.median(), at_least=least)


def random_logs() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.parquet")
        for name, least in RANDOM_LOGS.items():
            model, values = wq.load(models_folder() / f"cassandra/{name}.POMDP"), []
            for seed in SEEDS:
                wq.simulate(model, steps=10_000, seed=seed, out=log)
                policy = wq.learn(log, discount=model.discount).policy
                values.append(wq.evaluate(model, policy).value)
            name, worst = f"{name}, 10,000 random rows: median", f"worst {min(values):.4g}"
            yield Figure(name, np.median(values), at_least=least, detail=worst)
