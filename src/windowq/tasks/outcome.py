"""What `learn` and `solve` return, and the steps that end both: save, measure, bound, report."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from windowq.core.arrays import Floats
from windowq.core.errors import SourceError, import_extra
from windowq.core.files import PathLike, check_writable
from windowq.core.labels import Labels
from windowq.core.objective import sign_of
from windowq.core.policy import Policy
from windowq.core.results import figure, python_only
from windowq.core.steps import BEGIN
from windowq.exact.value import random_value
from windowq.kernels.automata import advance_each
from windowq.learning.episodes import play
from windowq.learning.exploration import steps_per_episode
from windowq.learning.job import Job
from windowq.learning.tables import Table, claim
from windowq.sources.behaviour import Behaviour
from windowq.sources.source import ENDLESS, Purpose
from windowq.tasks.evaluate import Evaluation, measure

if TYPE_CHECKING:
    from windowq.exact.optimum.search import Optimum

BOUND_SECONDS = 1.0
THIN_VISITS = 30
_QUICK_EPISODES = {True: 2_000, False: 100}  # by whether the source is compiled


@dataclass(frozen=True)
class CurvePoint:
    """The table after `effort` steps, or rounds of `solve`. A log has no `value`."""

    effort: int
    rows: int
    predicted: float
    value: float | None
    stderr: float | None


@dataclass(frozen=True, repr=False, kw_only=True)
class Solved(Evaluation):
    """A policy with its true value. `predicted` is only what its own table claims."""

    policy: Policy = python_only()
    name: str
    rows: int
    predicted: float
    random_value: float | None = None
    optimum: tuple[float, float] | None = None
    gap: float | None = None  # from the value to the far bound; certified if stderr is 0
    bound_seconds: float | None = None
    seconds: float
    settings: dict[str, Any]
    source: dict[str, Any]  # how the source was read
    left_for_good: list[Any] = field(default_factory=list)
    saved: list[str] = field(default_factory=list)
    curve: list[CurvePoint] = python_only(default_factory=list)

    def summary(self) -> Iterator[tuple[str, str]]:
        beside = ""
        if self.random_value is not None:
            about = "" if self.episodes is None else "about "
            beside = f", against {about}{figure(self.random_value)} at random"
        yield from self.value_lines(beside)
        if self.value is None:
            yield (
                "value",
                "not measured: that takes a model, a simulator or an environment to act in",
            )
        if self.optimum is not None and self.gap is not None:
            low, high = map(figure, self.optimum)
            yield (
                "optimum",
                f"from {low} to {high}, after a search of at most {self.bound_seconds:g} s",
            )
            sure = "certified" if self.episodes is None else "up to the sampling error"
            yield "gap", f"at most {self.gap:.4g} from optimal ({sure})"
        yield "predicted", f"{figure(self.predicted)} (the table's own claim, not a true value)"
        yield from self.effort_lines()
        if self.left_for_good:
            yield "left for good", f"the states {Labels(self.left_for_good).preview()}"
        yield from fact_lines(self.source)
        yield "settings", settings_text(self.settings)
        if self.saved:
            yield "saved", ", ".join(self.saved)

    def effort_lines(self) -> Iterator[tuple[str, str]]:
        yield "table", f"{self.rows:,} rows"
        yield "time", f"{self.seconds:.3g} s"


@dataclass(frozen=True, repr=False, kw_only=True)
class Learned(Solved):
    """A policy from samples."""

    steps: int
    steps_per_second: float  # all of learning, without start-up and evaluation
    thin: float  # the share of rows with fewer than THIN_VISITS visits

    def effort_lines(self) -> Iterator[tuple[str, str]]:
        yield (
            "table",
            f"{self.rows:,} rows, {self.thin:.0%} thinly visited (under {THIN_VISITS} times)",
        )
        yield (
            "time",
            f"{self.seconds:.3g} s; {self.steps:,} steps at {self.steps_per_second:,.0f} a second",
        )


def fact_lines(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Lay out what a source says of itself."""
    for name, fact in facts.items():
        text = settings_text(fact) if isinstance(fact, dict) else str(fact)
        yield name.replace("_", " "), f"{fact:,}" if type(fact) is int else text


def settings_text(settings: dict[str, Any]) -> str:
    words = (
        name.replace("_", "-") + ("" if value is True else f" {value}")
        for name, value in settings.items()
    )
    return ", ".join(words)


@dataclass(frozen=True)
class Ending:
    """What to do with a run's table. Make it first: it refuses paths that cannot be written."""

    source: Any  # as the user named it
    out: PathLike | None
    report: PathLike | None
    episodes: int | None
    bound_seconds: float
    began: float = field(default_factory=time.perf_counter)

    def __post_init__(self) -> None:
        if self.out:
            check_writable(self.out, self.source)
        if self.report:
            check_writable(self.report, self.source, self.out)
            import_extra("windowq.report.page", "plot")

    def finish(
        self,
        job: Job,
        table: Table,
        settings: dict[str, Any],
        kind: type[Any],
        *,
        exact: float | None = None,
        optimum: "Optimum | None" = None,
        **known: Any,
    ) -> Any:
        """Return a result of this `kind`. If the run failed, raise that, with the result on it.

        A run that knows its table's `exact` value, or bounds on the `optimum`, passes them on.
        """
        watch, policy = job.watch, table.policy(job.source, job.discount, settings)
        if watch.failure is not None and policy.rows == 0:
            raise watch.failure
        if kind is Learned:
            visits = policy.visits.sum(axis=1)[policy.learned]
            known |= {"steps": watch.steps, "steps_per_second": watch.steps / watch.elapsed}
            known["thin"] = float((visits < THIN_VISITS).mean())
        if self.out:
            policy.save(self.out)
        result = kind(
            policy=policy,
            name=job.source.name,
            rows=policy.rows,
            predicted=claim(policy, table.start),
            discount=job.discount,
            sense=policy.sense,
            seconds=0.0,
            settings=settings,
            source=job.source.facts(),
            saved=[str(self.out)] if self.out else [],
            **known,
        )
        try:
            for found in self._assess(job, policy, exact, optimum):
                result = replace(result, **found)
        except (SourceError, KeyboardInterrupt) as error:
            watch.failure = watch.failure or (error if isinstance(error, SourceError) else None)
            watch.fail(error)
        result = replace(result, seconds=time.perf_counter() - self.began)
        if watch.failure is not None:
            watch.failure.result = result
            raise watch.failure
        if self.report:
            import_extra("windowq.report.page", "plot").write_page(result, self.report)
            result.saved.append(str(self.report))
        return result

    def _assess(
        self, job: Job, policy: Policy, exact: float | None, known: "Optimum | None"
    ) -> Iterator[dict[str, Any]]:
        """Yield fields of the result, the most important first, since Ctrl-C may come."""
        source, failed = job.source, job.watch.failure is not None
        if failed and source.model is None:
            return
        sign = sign_of(source.sense)
        if exact is not None:
            yield {"value": sign * exact + 0.0, "stderr": 0.0, "unseen": 0.0}
        elif not source.recorded:
            measured = measure(
                source, policy, job.discount, job.seed, self.episodes, job.threads, job.limits
            )
            yield vars(measured) | {"source": source.facts()}
            earned = sign * (measured.value or 0.0)
            exact = None if measured.episodes else earned
        if not source.recorded:
            yield {"random_value": sign * _random_value(job) + 0.0}
        if failed:
            return
        if (
            not (source.model or source.recorded)
            and steps_per_episode(source, job.restart) >= ENDLESS
        ):
            yield {"predicted": claim(policy, _first_rows(job, policy))}
        if source.recorded:
            from windowq.learning.logger import logger_facts  # slow to import

            yield {"source": source.facts() | logger_facts(job, policy)}
        if source.model is not None and self.bound_seconds > 0:
            from windowq.exact.optimum.search import bound_optimum  # slow to import

            found = bound_optimum(
                source.model, job.discount, seconds=self.bound_seconds, threads=job.threads
            )
            high = min(found.high, (known or found).high)
            # An exact value is itself a bound on the optimum.
            low = min(
                max(found.low, (known or found).low, found.low if exact is None else exact), high
            )
            yield {
                "optimum": tuple(sorted((sign * low + 0.0, sign * high + 0.0))),
                "gap": max(high - (earned if exact is None else exact), 0.0),
                "bound_seconds": self.bound_seconds,
            }
        yield {"curve": [_curve_point(job, *snapshot) for snapshot in job.curve.snapshots]}


def _random_value(job: Job) -> float:
    source = job.source
    if source.model is not None:
        return random_value(source.model, job.discount)
    uniform, seed = Behaviour.uniform(len(source.actions)), Purpose.EVALUATION.seed(job.seed)
    episodes = _QUICK_EPISODES[source.compiled]
    return float(play(source, uniform, job.discount, seed, episodes).values.mean())


def _first_rows(job: Job, policy: Policy) -> Floats:
    """Count the rows after fresh resets. One long run may have seen a single start."""
    source, steps = job.source, _QUICK_EPISODES[job.source.compiled]
    stream = source.open(Purpose.EVALUATION.seed(job.seed), steps, horizon=1)
    blocks = stream.blocks(Behaviour.uniform(len(source.actions)), steps)
    symbol = np.concatenate([block.symbol[block.action == BEGIN] for block in blocks])
    automaton = policy.memory.automaton
    nodes = advance_each(automaton, 0 * symbol, np.full_like(symbol, BEGIN), symbol)
    return np.bincount(automaton.row[nodes], minlength=policy.memory.rows).astype(float)


def _curve_point(job: Job, effort: int, table: Table) -> CurvePoint:
    policy = table.policy(job.source, job.discount, {})
    measured = Evaluation(discount=job.discount, sense=policy.sense)
    if not job.source.recorded:
        measured = measure(
            job.source,
            policy,
            job.discount,
            job.seed,
            _QUICK_EPISODES[job.source.compiled],
            job.threads,
            job.limits,
        )
    return CurvePoint(
        effort, policy.rows, claim(policy, table.start), measured.value, measured.stderr
    )
