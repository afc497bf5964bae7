import csv
import json

import numpy as np
import pytest

import windowq as wq
from oracles import random_model


def test_the_table_shows_labels_and_keeps_formulas_as_text(tmp_path):
    base = random_model(0, observed_start=True)
    model = wq.Model(
        base.transition,
        base.observation,
        base.reward,
        0.9,
        start_observation=base.start_observation,
        actions=["=1+1", "@go"],
        observations=["+a", "<b>"],
    )
    policy = wq.solve(model, window=1, explore="uniform", bound_seconds=0).policy
    wq.export(policy, out=tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(encoding="utf-8-sig") as file:
        rows = {row["memory"]: row for row in csv.DictReader(file)}
    assert sum(row["fallback"] == "no" for row in rows.values()) == policy.rows
    assert rows["'+a"]["action"] == "'" + policy.action(["+a"])
    assert float(rows["… <b> [@go] +a"]["q(=1+1)"]) == policy.q(["<b>", "+a"], ["@go"])["=1+1"]


@pytest.mark.parametrize("no_actions", [False, True])
def test_the_automaton_runs_by_the_documented_rule(tmp_path, no_actions):
    options = {"window": 3, "explore": "uniform", "steps": 300, "bound_seconds": 0}
    policy = wq.learn(random_model(0, observations=3), no_actions=no_actions, **options).policy
    wq.export(policy, out=tmp_path / "automaton.json")
    machine = json.loads((tmp_path / "automaton.json").read_text())
    edges = {(node, action, symbol): target for node, action, symbol, target in machine["edges"]}

    def advance(node, action, symbol):
        while (node, action, symbol) not in edges and node != 0:
            node = machine["fallback"][node]
        return edges.get((node, action, symbol), edges.get((0, -2, symbol), 0))

    controller = policy.controller()
    node, expected = advance(0, -1, -1), controller.reset()
    for symbol in np.random.default_rng(0).integers(3, size=300).tolist():
        action = machine["action"][node]
        assert machine["actions"][action] == expected
        node = advance(node, action if machine["keeps_actions"] else -2, symbol)
        expected = controller.step(machine["observations"][symbol])
