"""More systems that a sensible rule runs, in the form of `fleets.py`. The numbers are made up.

The methods for logs were tuned on `fleets.FLEETS` and on `TUNED_ON`, and never on `HELD_OUT`.
"""

import numpy as np
from scipy.stats import poisson

import windowq as wq
from fleets import Fleet
from windowq.core.automaton import advance
from windowq.core.steps import ANY, BEGIN, START


def _renewed(states):
    return [np.eye(states)[0]] * states


def cutter():
    """A tool wears slowly. The rule changes it at age 9, on a poor finish, or when it breaks."""
    wear = [
        [0.8, 0.2, 0, 0, 0],
        [0, 0.8, 0.2, 0, 0],
        [0, 0, 0.78, 0.2, 0.02],
        [0, 0, 0, 0.75, 0.25],
        [0, 0, 0, 0, 1],
    ]
    gentle = 0.5 * (np.array(wear) + np.eye(5))
    seen = [[0.9, 0.1, 0, 0], [0.8, 0.19, 0.01, 0], [0.5, 0.45, 0.05, 0], [0.2, 0.5, 0.3, 0]]
    scrap = np.array([1, 1, 2, 6, 50])
    return Fleet(
        [wear, gentle, _renewed(5)],
        [*seen, [0, 0, 0, 1]],
        np.c_[scrap, scrap + 2, [22, 22, 22, 22, 70]],
        np.eye(5)[0],
        0.95,
        "cost",
        ["cut", "slow", "change"],
        ["fine", "fair", "poor", "broken"],
        act=lambda node: "change" if node[0] >= 9 or node[1] in ("poor", "broken") else "cut",
        update=lambda node, action, seen: (0 if action == "change" else min(node[0] + 1, 9), seen),
        begin=lambda seen: (0, seen),
    )


def herd():
    """An infection starts silent. The rule tests every fourth week, and treats what it finds."""
    spread = [[0.93, 0.07, 0, 0], [0.03, 0.77, 0.2, 0], [0, 0, 0.75, 0.25], [0, 0, 0, 1]]
    treated = [[1, 0, 0, 0], [0.95, 0.05, 0, 0], [0.7, 0.2, 0.1, 0], [0.5, 0.2, 0.2, 0.1]]
    blind = [[1, 0, 0, 0]] * 3 + [[0, 0, 0, 1]]
    tested = [[0, 0.95, 0.05, 0], [0, 0.25, 0.75, 0], [0, 0.05, 0.95, 0], [0, 0, 0, 1]]
    milk = np.array([20, 20, 14, -40])
    return Fleet(
        [spread, spread, treated],
        [blind, tested, blind],
        np.c_[milk, milk - 3, milk - 25],
        np.eye(4)[0],
        0.96,
        "reward",
        ["graze", "test", "treat"],
        ["nothing", "clear", "positive", "outbreak"],
        act=lambda node: (
            "treat" if node[1] in ("positive", "outbreak") else "test" if node[0] == 3 else "graze"
        ),
        update=lambda node, action, seen: ((node[0] + 1) % 4, seen),
        begin=lambda _: (0, "nothing"),
        observed_start=False,
    )


def desk(room=6):
    """The queue is seen, and the rush is not. The rule adds staff as the queue grows."""
    rush, size = np.array([[0.92, 0.08], [0.2, 0.8]]), room + 1
    T, R = np.zeros((3, 2, size, 2, size)), np.zeros((2, size, 3))
    for busy, queue, extra in np.ndindex(R.shape):
        R[busy, queue, extra] = 3 * extra + queue
        for arrivals, chance in enumerate(poisson.pmf(range(30), (0.6, 2.6)[busy])):
            left = max(queue + arrivals - 1 - extra, 0)
            R[busy, queue, extra] += 10 * chance * max(left - room, 0)
            T[extra, busy, queue, :, min(left, room)] += chance * rush[busy]
    return Fleet(
        T.reshape(3, 2 * size, -1),
        np.tile(np.eye(size), (2, 1)),
        R.reshape(-1, 3),
        np.kron([0.7, 0.3], np.eye(size)[0]),
        0.95,
        "cost",
        ["one", "two", "three"],
        list(range(size)),
        lambda queue: "three" if queue >= 5 else "two" if queue >= 3 else "one",
    )


def field():
    """A probe reads the soil badly. The rule waters after two dry readings, or on wilting."""
    drying = np.array(
        [[0.7, 0.3, 0, 0], [0.1, 0.6, 0.3, 0], [0.08, 0.05, 0.62, 0.25], [0.05, 0.05, 0.1, 0.8]]
    )
    sprinkled = [[0.95, 0.05, 0, 0], [0.6, 0.4, 0, 0], [0.1, 0.6, 0.3, 0], [0, 0.1, 0.5, 0.4]]
    flooded = [[1, 0, 0, 0], [1, 0, 0, 0], [0.9, 0.1, 0, 0], [0.6, 0.3, 0.1, 0]]
    seen = [[0.75, 0.2, 0.05, 0], [0.3, 0.5, 0.2, 0], [0.05, 0.3, 0.65, 0], [0, 0.05, 0.35, 0.6]]
    growth = np.array([10, 10, 5, -8])
    return Fleet(
        [drying, sprinkled, flooded],
        seen,
        np.c_[growth, growth - 3, growth - 9],
        [0.6, 0.4, 0, 0],
        0.95,
        "reward",
        ["leave", "sprinkle", "flood"],
        ["wet", "damp", "dry", "wilting"],
        act=lambda node: "flood" if node[1] == "wilting" or node == ("dry", "dry") else "leave",
        update=lambda node, action, seen: (node[1], seen),
        begin=lambda seen: (None, seen),
    )


def server():
    """Memory leaks unseen. The rule restarts at the third slow reply since the last restart."""
    leak = [[0.9, 0.1, 0, 0], [0, 0.85, 0.14, 0.01], [0, 0, 0.85, 0.15], [0, 0, 0, 1]]
    flushed = [[0.97, 0.03, 0, 0], [0.5, 0.47, 0.03, 0], [0, 0.3, 0.62, 0.08], [0, 0, 0, 1]]
    seen = [[0.92, 0.08, 0], [0.65, 0.35, 0], [0.3, 0.7, 0], [0, 0, 1]]
    delay = np.array([1, 2, 6, 40])

    def update(node, action, seen):
        return min((0 if action == "restart" else node[0]) + (seen == "slow"), 3), seen

    return Fleet(
        [leak, flushed, _renewed(4)],
        seen,
        np.c_[delay, delay + 2, [15, 15, 15, 55]],
        np.eye(4)[0],
        0.97,
        "cost",
        ["serve", "flush", "restart"],
        ["quick", "slow", "crashed"],
        act=lambda node: "restart" if node[0] >= 3 or node[1] == "crashed" else "serve",
        update=update,
        begin=lambda seen: (int(seen == "slow"), seen),
    )


def loans():
    """Strain is hidden. The rule calls on a late payment, and eases on a missed one."""
    moves = [
        [[0.93, 0.06, 0, 0.01], [0.1, 0.72, 0.17, 0.01], [0, 0.07, 0.68, 0.25], [0, 0, 0, 1]],
        [[0.93, 0.06, 0, 0.01], [0.16, 0.7, 0.13, 0.01], [0, 0.1, 0.68, 0.22], [0, 0, 0, 1]],
        [[0.95, 0.04, 0, 0.01], [0.5, 0.45, 0.04, 0.01], [0.1, 0.4, 0.42, 0.08], [0, 0, 0, 1]],
    ]
    seen = [[0.88, 0.11, 0.01, 0], [0.4, 0.5, 0.1, 0], [0.1, 0.4, 0.5, 0], [0, 0, 0, 1]]
    interest, open_ = np.array([12, 9, -10, 0]), np.array([1, 1, 1, 0])
    return Fleet(
        moves,
        seen,
        np.c_[interest, interest - 4 * open_, interest - 16 * open_],
        [0.85, 0.15, 0, 0],
        0.97,
        "reward",
        ["nothing", "call", "ease"],
        ["paid", "late", "missed", "closed"],
        lambda seen: {"late": "call", "missed": "ease"}.get(seen, "nothing"),
        final="closed",
    )


def pipeline():
    """Corrosion costs nothing until it leaks. The rule surveys after five quiet periods."""
    rust = [[0.88, 0.12, 0, 0], [0, 0.85, 0.15, 0], [0, 0, 0.85, 0.15], [0, 0, 0, 1]]
    coated = [[1, 0, 0, 0], [0.9, 0.1, 0, 0], [0.6, 0.3, 0.1, 0], [0.5, 0.3, 0.2, 0]]
    blind = [[1, 0, 0, 0, 0]] * 3 + [[0, 0, 0, 0, 1]]
    surveyed = [[0, 0.9, 0.1, 0, 0], [0, 0.2, 0.7, 0.1, 0], [0, 0, 0.2, 0.8, 0], [0, 0, 0, 0, 1]]
    upkeep = np.array([2, 2, 2, 150])
    return Fleet(
        [rust, rust, coated],
        [blind, surveyed, blind],
        np.c_[upkeep, upkeep + 5, upkeep + 30],
        np.eye(4)[0],
        0.96,
        "cost",
        ["pump", "survey", "coat"],
        ["quiet", "sound", "pitted", "thin", "leak"],
        act=lambda node: (
            "coat" if node[1] in ("thin", "leak") else "survey" if node[0] >= 5 else "pump"
        ),
        update=lambda node, action, seen: (min(node[0] + 1, 5) if action == "pump" else 0, seen),
        begin=lambda _: (0, "quiet"),
        observed_start=False,
    )


TUNED_ON = {make.__name__: make() for make in (cutter, herd, desk)}
HELD_OUT = {make.__name__: make() for make in (field, server, loans, pipeline)}


def true_value(fleet, policy):
    """Return a policy's exact value. Where it has no advice, the rule's own action is taken."""
    shown = [each for each in fleet.observations if each != fleet.final]
    if all(map(policy.advises, shown)):
        return wq.evaluate(fleet.model(), policy, threads=1).value
    automaton = policy.memory.automaton

    def follow(node, action, seen):
        return advance(automaton, node, action, START if seen is None else policy.symbol(seen))

    def act(nodes):
        own, rule = nodes
        return policy.actions[policy.choice[automaton.row[own]]] if own else fleet.act(rule)

    def update(nodes, action, seen):
        taken = policy.actions.find(action)
        own = follow(nodes[0], ANY if taken is None else taken, seen)
        return own, fleet.update(nodes[1], action, seen)

    return fleet.value(lambda seen: (follow(0, BEGIN, seen), fleet.begin(seen)), update, act)
