"""The constants of the search for a policy graph."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # What is returned.
    most_nodes: int = 2_000  # unless more are asked for
    tolerance: float = 1e-3  # of the best value, which a smaller graph may give up
    optimal_tolerance: float = 1e-5  # the same, once the best is proved optimal

    # Accuracy, for a graph whose sweep costs `costly_sweep` operations. A cheaper one gets more.
    costly_sweep: float = 1e6
    value_error: float = 1e-2  # of a typical value; only choices between nodes depend on it
    occupancy_error: float = 1e-3  # of one step's mass
    negligible: float = 0.01  # of a belief, at most; it is less where unlikely states matter more
    unvisited: float = 1e-3  # the weight of the values that the graph never meets
    least_gain: float = 1e-8  # of a typical value; below it, rounding would pass for progress
    settled_error: float = 3e-9  # of the value; the certificate's interval is some 200 times it

    # Moves.
    particles: int = 1_000  # beliefs at each step of an extraction; a missed vector is a trap
    quiet_steps: int = 50  # an extraction ends after so many steps that find no new vector,
    deepest: int = 200  # or after so many in all, unless the graph is one long chain
    tries: int = 3  # at a proposal, a cut or a stalled climb; few pay after the third
    candidates: int = 3  # backups for each new node,
    fewest_candidates: int = 50  # and at least, since a small graph can afford a wide choice
    unrolled: int = 100  # beliefs whose backups make a chain, once plain growth has stalled
    growth: float = 0.25  # of the nodes at a time
    cut: float = 0.125  # of the nodes at a time; first-order losses mislead beyond it

    # Local search.
    tiny: int = 32  # up to this many nodes, moves are so cheap that each size gets its own
    patience: int = 8  # perturbations in a row that find nothing
    restarts: float = 0.05  # how often a perturbation begins from a larger graph
    noise: float = 0.5  # on the logarithm of each node's worth, at most
    temperature: float = 0.05  # of the distance to the best graph: the loss that a step accepts

    # Memory, in entries of a table over nodes and states.
    shared_entries: int = 300_000  # up to this many, every node serves all states
    most_entries: int = 10_000_000

    # Shares of what is left of the budget.
    memoryless_share: float = 0.05  # it rarely wins, but it finds the best tiny graphs
    telling: int = 4  # it gets `best_share` if an observation leaves no more states than this
    best_share: float = 0.7
    best_share_if_few: float = 0.25  # where few rows are allowed, most time goes on using them
    few_rows: int = 200
    bound_share: float = 0.5
    later_share: float = 0.95  # in place of `best_share`, where the bound is what gains
    shrinking_share: float = 0.8

    # The time that is kept to finish, for each entry.
    settling: float = 2.5  # times the longest solve so far
    sweeps: float = 30.0  # times 1 / √(1 - β), as for a Krylov method, before any has been seen
    certifying: float = 70.0  # operations for each entry of T and O


TUNING = Tuning()
