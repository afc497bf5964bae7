"""The constants of learning from a log."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # Cloning
    highest_count: int = 120  # a rule that waits longer than this is not recovered
    periods: tuple[int, ...] = (*range(2, 15), 20, 24, 26, 28, 30, 52)  # those of calendars
    most_counted: int = 6  # the commonest actions and observations, which get counters
    most_resetting: int = 2  # actions that reset one age; with more, a run of the rest says it
    exception: float = 1.5  # steps; one deviation must not change what a leaf does
    leaf: float = 10.0  # nats, about the logarithm of the number of tests that compete
    decisive: float = 1.5  # deviations explained for each that a split makes
    most_leaves: int = 16
    most_rows: int = 1_000  # a rule that needs more is no rule of thumb
    level: float = 1e-4  # of the test that its deviations are random
    unevenness: float = 1.25  # the ratio of two rates of deviation that is still put down to chance
    least_missed: float = 0.002  # of the steps; fewer unexplained ones do not discredit a rule
    most_edges: int = 1_000_000  # of the rule's automaton

    # Models. Work is in operations of about a nanosecond, so that a run is repeatable.
    sample_steps: int = 200_000  # of a longer log; by then the error is mostly the model's own
    pieces: int = 100  # into which a log with too few starts is cut,
    shortest_piece: int = 100  # unless they would be shorter than this, and forget too much
    fitting_work: float = 1.2e9  # for up to 1e5 steps; the voters make up for a short search
    voting_work: float = 1e9  # which only a model of many states uses up

    # Candidates
    cautions: tuple[float, ...] = 0.2, 1.0  # the bold plan for large logs, and the wary for small
    planning_work: float = 6e7  # a fitted model is too rough to repay a longer search
    most_observations: int = 2_000  # with more, a graph is slow to plan and no smaller than a tree
    fewest_starts: int = 8  # with one observation; fewer do not show what the state is then
    notable_overrun: float = 0.003  # of the steps; more is worth planning again
    most_counts: int = 64  # that a planner's state may keep of stretches

    # Shares of what is left of a limited time
    fitting_share: float = 0.4
    sampling_share: float = 0.3
    tree_share: float = 0.3
    planning_share: float = 0.3


TUNING = Tuning()
