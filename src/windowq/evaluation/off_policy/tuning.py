"""The constants of judging a policy by a log."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # Support
    few: int = 8  # cases; fewer cannot show that an action works as the models suppose
    many: int = 30  # cases, where they cannot show the state: of waiting, or with noisy rewards
    noisy: float = 0.01  # of the rewards' variance, if the states leave that much unexplained
    common: float = 0.3  # of the steps after an observation: what is this usual needs no cases
    deadline: float = 0.7  # a stretch is cut off if this share of them end at some length
    most_actions: int = 8  # the commonest, whose stretches are measured
    longest_stretch: int = 200  # wear that takes longer to show matters little to any total
    sure_to_end: float = 0.95  # of the episodes; then the log shows nothing of a longer life
    reach: int = 3  # what went well for n steps is unlikely to turn at step n + 1

    # The rule
    most_deviations: float = 0.5  # of those of random play; with more, the log follows no rule
    most_overrun: float = 0.1  # of its steps; a clone that leaves the log's stretches is no rule,
    worst_rule: float = 0.25  # and nor is one that falls this far behind the log's own value

    # Intervals
    value_tail: float = 0.025
    widening: float = 1.5  # of a value's quantiles; the models' shared errors cancel only in a gain
    gain_tail: float = 0.1  # and the losses that it lets through are nearly all tiny
    exact_luck: float = 0.1  # of the charge for luck, where no reward can have been lucky
    trajectory_luck: float = 2.0  # with few episodes, whose false gains were otherwise one in five
    least_harm: float = 0.05  # the chance that a rare overrun meets the worst reward
    refuting: float = 2.5  # standard errors of the residuals, beyond which the models are wrong
    surprises: float = 3.0  # events that a log may have missed, by the rule of three
    negligible: float = 1e-4  # of the rewards' spread; no smaller gain a step is worth a word

    # Effort
    most_entries: int = 30_000_000  # of a chain, which then takes a few seconds and 400 MB
    episodes: int = 300  # on each member, for a policy whose chain would be larger


TUNING = Tuning()
