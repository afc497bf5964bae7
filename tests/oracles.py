"""Random models, reference tables and slow, obvious computations to test against."""

import csv
import os
from pathlib import Path

import numpy as np

from windowq.core.model import Model


def reference_rows(table):
    """Rows of a reference table in WINDOWQ_MODELS, for `parametrize`. None if it is unset."""
    folder = os.environ.get("WINDOWQ_MODELS")
    if not folder:
        return []
    with Path(folder, table).open(encoding="utf-8") as lines:
        return list(csv.DictReader(lines, delimiter="\t"))


def random_model(seed, states=3, actions=2, observations=2, observed_start=False, **options):
    """A dense model in which O depends on the action."""
    rng = np.random.default_rng(seed)
    return Model(
        transition=rng.dirichlet(np.full(states, 0.7), (actions, states)),
        observation=rng.dirichlet(np.full(observations, 0.7), (actions, states)),
        reward=rng.normal(size=(states, actions)),
        start=rng.dirichlet(np.ones(states)),
        start_observation=rng.dirichlet(np.ones(observations), states) if observed_start else None,
        **{"discount": 0.8, **options},
    )
