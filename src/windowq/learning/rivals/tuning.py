"""The constants of the rivals."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # The steps.
    fewest_steps: int = 1_000  # in a run; a shorter one has none to spare for a contest
    plenty: float = 1e5  # steps for each string of two steps, with which the tree needs no fit
    most_counted: int = 2_000_000  # steps, which are kept in memory
    most_searched: int = 600_000  # for a memory; a cue may pay only once in thousands of steps
    searched_in_plenty: int = 200_000  # such a run is fast, and seldom needs the search

    # The search for a memory.
    longest_window: int = 8  # even two observations make hundreds of such windows
    visits_per_window: float = 3.0  # with fewer, a longer window cannot predict better
    most_predicted: int = 40_000  # steps whose outcome is uncertain
    most_cues_tried: int = 200  # the commonest observations
    most_pairs: int = 2_000_000  # of such a step and such an observation, for each cue found
    most_cues: int = (
        8  # for rewards, and again for observations; each costs a look at all the others
    )
    least_gain: float = 10.0  # in nats; among hundreds of candidates, some gain less by chance
    seeking: float = 0.09  # of the steps, optimistic on the latch that was found or else random
    most_seeking: int = 150_000
    searches: int = 3  # more: to find a cue, to see it pay, and to see what clears it
    seeking_rounds: int = 8  # after each search; a plan reaches only a little further

    # Fitting, planning and exploring.
    most_observations: int = 128  # with more, a fit is slow and seldom finds anything hidden
    first_fitted: int = 70_000  # steps; the tree's fill in where there are too few fresh ones
    exploring: float = 0.2  # of the steps
    most_exploring: int = 100_000  # more would leave a large model too few passes
    fits: int = 4  # at most; they end once more steps show no more states
    epsilon: float = 0.2  # the model must also learn what the other actions do
    at_random: float = 0.4  # of those steps: the best table so far may be one that only waits
    usual_steps: float = 5e5  # in a run whose fits each get the usual work,
    effort_power: float = 0.25  # which grows as this power of the steps,
    efforts: tuple[float, float] = 0.7, 2.0  # between these multiples
    confirming: float = 0.35  # of the usual work is taken off, once a fit has settled
    planning_work: float = 1e9  # a fitted model is too rough to repay a longer search

    # The contest.
    contest: float = 0.1  # of the steps, for all entrants together
    enough_contest: int = 100_000  # steps for the few entrants where no model is fitted,
    least_contest: float = 0.03  # unless this share is more
    longest_contest: int = 3_000_000
    errors: float = 2.0  # the standard errors by which a table must beat the favourite

    # A limited time.
    searching_time: float = 0.12  # of it, for the searches and for counting
    searched_a_second: float = 3e6  # steps, of which sorting takes half of that time
    fitting_time: float = 0.25
    fitting_seconds: float = 45.0  # the most that the fits can use
    unhurried_seconds: float = 3.0  # with less, they take fewer steps
    spare_time: float = 0.4  # of what is left; scoring a fast source's steps doubles their cost


TUNING = Tuning()
