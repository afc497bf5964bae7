"""The part of a result that a log gives in place of a true value."""

from collections.abc import Iterator
from dataclasses import dataclass

from windowq.core.labels import Label
from windowq.core.results import Result

BETTER, NOT_SHOWN = "better", "not-shown"
ASSUMPTION = "whoever acted knew nothing that the log leaves out, which no test can check"


@dataclass(frozen=True)
class Departure:
    """Logged steps at which a policy would have taken `action`, where the rule takes another."""

    observation: str
    rule: Label
    action: Label
    share: float  # of all the logged steps
    tried: int  # those of them at which the log did take the action
    gain: float | None  # how much better they turned out than those that followed the rule
    stderr: float | None

    @property
    def evidence(self) -> str:
        """The gain in words."""
        return "unknown" if self.gain is None else f"{self.gain:+.3g} ± {self.stderr:.2g}"

    def __str__(self) -> str:
        return (
            f"after {self.observation}, {self.action} in place of {self.rule}, at {self.share:.1%} "
            f"of the steps (trials {self.tried:,}, gain {self.evidence})"
        )


@dataclass(frozen=True, repr=False, kw_only=True)
class Judged(Result):
    """Each field is None unless the source is a log. An improvement is above 0, also for costs."""

    estimate: float | None = None
    interval: tuple[float, float] | None = None  # 95%
    practice: float | None = None  # the value of the logged behaviour, deviations included
    improvement: tuple[float, float] | None = None  # over the rule; each end holds with 90%
    verdict: str | None = None
    rule: list[str] | None = None  # in words; it is empty if the log follows none
    departures: list[Departure] | None = None
    doubts: list[str] | None = None  # why the intervals are wide, or missing
    wanted: list[str] | None = None  # the data that would help, if `learn` returns the rule

    @property
    def judged(self) -> "Judged | None":
        """This part of the result, if it holds an estimate."""
        return None if self.interval is None else self

    @property
    def is_the_rule(self) -> bool:
        """Whether `learn` fell back on the logged rule."""
        return self.wanted is not None

    @property
    def verdict_text(self) -> str:
        """The verdict as a sentence, without its full stop."""
        rival = "the logged behaviour" if self.rule == [] else "the logged rule"
        if self.verdict == BETTER:
            return f"the log shows this policy to be better than {rival}"
        if self.is_the_rule:
            return "the log shows no policy to be better than its own rule, so this is that rule"
        return f"the log does not show this policy to be better than {rival}"

    @property
    def estimate_text(self) -> str:
        assert self.interval is not None
        return f"{self.estimate:.4g}, from {self.interval[0]:.4g} to {self.interval[1]:.4g} (95%)"

    def judgement_lines(self) -> Iterator[tuple[str, str]]:
        """Yield the lines that lead a summary."""
        if self.verdict is None:
            return
        yield "verdict", f"{self.verdict}: {self.verdict_text}"
        yield "assumes", ASSUMPTION
        if self.interval and self.improvement:
            yield "estimate", self.estimate_text
            if not self.is_the_rule:
                yield "improvement", "from {:.3g} to {:.3g}".format(*self.improvement)
            yield "practice", f"{self.practice:.4g}, for the logged behaviour with its deviations"
        lists = {"doubts": self.doubts, "logged rule": self.rule, "departures": self.departures}
        for heading, lines in (lists | {"would help": self.wanted}).items():
            if lines:
                yield heading, "\n".join(map(str, lines))
