"""What `learn` and `solve` return."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from windowq.core.labels import Labels
from windowq.core.objective import sign_of
from windowq.core.results import fact_lines, figure, python_only, rounded_up, settings_text
from windowq.evaluation.comparison import Improvement
from windowq.evaluation.value import Evaluation
from windowq.policies.policy import Policy

THIN_VISITS = 30
_ROUNDING = 1e-6  # by which two exact values of equal policies may differ


@dataclass(frozen=True)
class CurvePoint:
    """The table after `effort` steps, or graphs that `solve` tried. A log has no `value`."""

    effort: int
    rows: int
    predicted: float
    value: float | None
    stderr: float | None
    q_error: float | None = None  # the largest distance of a Q-value from its limit (14)
    mean_q_error: float | None = None  # weighted by the long-run visits


@dataclass(frozen=True, repr=False, kw_only=True)
class Solved(Evaluation):
    """A policy with its true value. `predicted` is only what its own table claims."""

    policy: Policy = python_only()
    name: str
    rows: int
    predicted: float | None
    random_value: float | None = None
    random_stderr: float = python_only(default=0.0)
    baseline_value: float | None = None
    baseline: Evaluation | None = python_only(default=None)
    optimum: tuple[float, float] | None = None
    gap: float | None = None  # from the value to the far bound; certified if stderr is 0
    bound_seconds: float | None = None
    frontier: list[tuple[int, float]] | None = None  # the exact value of the best graph, by rows
    seconds: float
    settings: dict[str, Any]
    source: dict[str, Any]  # how the source was read
    left_for_good: list[Any] = field(default_factory=list)
    saved: list[str] = field(default_factory=list)
    curve: list[CurvePoint] = field(default_factory=list)

    def summary(self) -> Iterator[tuple[str, str]]:
        yield from self.judgement_lines()
        yield from self._warning()
        beside = ""
        if self.random_value is not None:
            about = "" if self.episodes is None else "about "
            beside = f", against {about}{figure(self.random_value)} at random"
        yield from self.value_lines(beside)
        if self.value is None and self.verdict is None:
            yield "value", f"not measured: {self._why_not_measured}"
        if self.baseline and self.baseline.interval:
            yield "baseline", self.baseline.estimate_text
        if self.baseline and self.baseline.value is not None:
            yield "baseline", figure(self.baseline.value, self.baseline.stderr or 0)
            if change := Improvement.of(self, self.baseline):
                yield (
                    change.name.lower(),
                    f"{change.amount}{change.percent and f' ({change.percent})'}{change.caveat}",
                )
        if self.optimum is not None:
            yield "optimum", "from {} to {}".format(*map(figure, self.optimum))
        if self.gap is not None:
            sure = "certified" if self.episodes is None else "up to the sampling error"
            sure = "on the fitted model only" if self.fitted else sure
            yield "gap", f"at most {rounded_up(self.gap)} from optimal ({sure})"
        if self.predicted is not None and self.predicted != self.value:
            yield "predicted", f"{figure(self.predicted)} (the table's own claim, not a true value)"
        yield from self.effort_lines()
        if self.left_for_good:
            yield "left for good", f"the states {Labels(self.left_for_good).preview()}"
        yield from fact_lines(self.source)
        yield "settings", settings_text(self.settings)
        if self.saved:
            yield "saved", ", ".join(self.saved)

    def _warning(self) -> Iterator[tuple[str, str]]:
        if self.value is None or self.random_value is None:
            return
        behind = sign_of(self.sense) * (self.random_value - self.value)
        if behind > _ROUNDING * abs(self.random_value):
            clear = behind > 2 * math.hypot(self.stderr or 0, self.random_stderr)
            verdict = "is worse" if clear else "seems no better"
            yield "warning", f"this policy {verdict} than acting at random"

    @property
    def _why_not_measured(self) -> str:
        return "no evaluation fitted into the time; give more --seconds, or use `evaluate`"

    def effort_lines(self) -> Iterator[tuple[str, str]]:
        yield "table", f"{self.rows:,} rows"
        yield "time", f"{self.seconds:.3g} s"


@dataclass(frozen=True, repr=False, kw_only=True)
class Learned(Solved):
    """A policy from samples."""

    steps: int  # of the pilot run and of learning
    total_steps: int | None = None  # with those of evaluation; None for a log
    steps_per_second: float  # all of learning, without start-up and evaluation
    thin: float  # the share of rows with fewer than THIN_VISITS visits

    @property
    def _why_not_measured(self) -> str:
        if self.total_steps is None:
            return "the source is a log, and its estimate was skipped or stopped"
        return "evaluation was skipped or stopped, or too few episodes fitted; use `evaluate`"

    def effort_lines(self) -> Iterator[tuple[str, str]]:
        thin = f"{self.thin:.0%} thinly visited (under {THIN_VISITS} times)"
        yield "table", f"{self.rows:,} rows, {thin}"
        if self.total_steps is None:
            yield "no advice", "after an observation that the log never shows"
        pace = f"{self.steps:,} steps at {self.steps_per_second:,.0f} a second"
        if (self.total_steps or 0) > self.steps:
            pace += f"; {self.total_steps:,} with evaluation"
        yield "time", f"{self.seconds:.3g} s; {pace}"
