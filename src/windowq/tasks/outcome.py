"""The steps that end `learn` and `solve`: save the policy, assess it, and write the report."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from windowq.core.errors import SourceError, WindowqError, import_extra
from windowq.core.files import PathLike, check_writable
from windowq.evaluation.value import Evaluation
from windowq.learning.job import Job
from windowq.policies.file import POLICY_FILE
from windowq.tasks.assessment import Assessment, Proposal
from windowq.tasks.solved import THIN_VISITS, Learned

BOUND_SECONDS = 1.0


@dataclass(frozen=True)
class Ending:
    """What to do with a run's table. Make it first: it refuses paths that cannot be written."""

    source: Any  # as the user named it
    out: PathLike | None
    report: PathLike | None
    episodes: int | None
    bound_seconds: float | None
    baseline: Evaluation | None = None
    pilot_steps: int = 0
    began: float = field(default_factory=time.perf_counter)

    def __post_init__(self) -> None:
        if self.out:
            check_writable(self.out, self.source, kind=POLICY_FILE)
            _check_suffix(self.out, "--out", ".npz")
        if self.report:
            page = import_extra("windowq.report.page", "plot")
            check_writable(self.report, self.source, self.out, kind=page.PAGE_FILE)
            _check_suffix(self.report, "--report", ".html", ".htm")

    def finish(self, job: Job, proposal: Proposal, kind: type[Any]) -> Any:
        """Return a result of this `kind`. If the run failed, raise that, with the result on it."""
        budget, policy, known = job.budget, proposal.policy, dict[str, Any]()
        if budget.failure is not None and policy.rows == 0:
            raise budget.failure
        if kind is Learned:
            visits = policy.visits.sum(axis=1)[policy.learned]
            known |= {"steps": self.pilot_steps + budget.steps}
            known["steps_per_second"] = budget.steps / budget.elapsed
            known["thin"] = float((visits < THIN_VISITS).mean())
        if self.out:
            policy.save(self.out)
        result = kind(
            policy=policy,
            name=job.source.name,
            rows=policy.rows,
            predicted=proposal.predicted,
            discount=policy.discount,
            horizon=policy.horizon,
            sense=policy.sense,
            seconds=0.0,
            settings=policy.settings,
            left_for_good=proposal.left_for_good,
            source=job.source.facts_after(budget.steps),
            saved=[str(self.out)] if self.out else [],
            baseline=self.baseline,
            baseline_value=self.baseline and self.baseline.best_guess,
            **known,
        )
        compared = self.baseline is not None
        assessment = Assessment(job, proposal, self.episodes, self.bound_seconds, compared)
        try:
            for found in assessment.findings():
                result = replace(result, **found)
        except (SourceError, KeyboardInterrupt) as error:
            budget.fail(error)
        if proposal.predicted is None:
            result = replace(result, predicted=result.value)
        if kind is Learned and not job.source.recorded:
            result = replace(result, total_steps=result.steps + proposal.deadline.steps)
        result = replace(result, seconds=time.perf_counter() - self.began)
        if budget.failure is not None:
            budget.failure.result = result
            raise budget.failure
        if self.report:
            import_extra("windowq.report.page", "plot").write_page(result, self.report)
            result.saved.append(str(self.report))
        return result


def _check_suffix(path: PathLike, option: str, *suffixes: str) -> None:
    """A slip such as `--out run.csv` would replace a log with a policy."""
    if Path(path).suffix.lower() not in ("", *suffixes):
        raise WindowqError(f"{option} must end in {suffixes[0]}, not {path}")
