"""`evaluate`: what a policy really earns."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack, cast

from windowq.core.budget import Budget
from windowq.core.errors import WindowqError, located
from windowq.core.files import PathLike
from windowq.core.limits import Limits
from windowq.core.model import Model
from windowq.core.objective import Objective
from windowq.evaluation.value import Evaluation, measure, same_cells
from windowq.learning.job import Job
from windowq.policies.policy import Policy, as_policy
from windowq.sources.options import QuantiserOptions, ReadingOptions
from windowq.tasks.load import SourceLike, Start, kind_of, open_source, resolve
from windowq.tasks.objectives import choose_objective
from windowq.tasks.options import choose_threads
from windowq.tasks.parsing import whole
from windowq.tasks.task import task

if TYPE_CHECKING:
    from windowq.sources.logs import Log


@task
def evaluate(
    source: SourceLike,
    policy: Policy | PathLike,
    *,
    episodes: int | None = None,
    seed: int = 0,
    discount: float | None = None,
    horizon: int | None = None,
    start: Start | None = None,
    threads: int | None = None,
    limits: dict[str, float] | None = None,
    **reading: Unpack[ReadingOptions],
) -> Evaluation:
    """Return a policy's true value: exact on a model, and otherwise from fresh episodes.

    A log cannot try a policy. It gives an `estimate` with an `interval`, and a `verdict` on
    whether the policy is better than the rule that made the log.

    On a model, `episodes` is only used where the exact chain is too large. The discount and the
    horizon are those that the policy was made for, unless others are given.
    """
    policy = as_policy(policy, limits)
    discount = policy.discount if discount is None else discount
    found, options = resolve(
        source, {**reading, "codec": policy.codec, "seed": seed, "limits": limits}
    )
    if start is not None:
        if not isinstance(found, Model):
            raise WindowqError(f"--start needs a model, not a {kind_of(found)}")
        found = found.with_start(start)
    with open_source(found, **options) as opened:
        objective = choose_objective(opened, discount, horizon or policy.horizon)
        if opened.recorded:
            if reading.get("allowed") is not None:
                raise WindowqError("a log judges a policy as it is: drop --allowed")
            job = Job(opened, objective.discount, seed=seed, threads=choose_threads(threads))
            job = replace(job, limits=Limits.of(limits))
            return _estimated(job, policy, objective)
        return measure(
            opened,
            policy,
            objective,
            seed=seed,
            episodes=choose_episodes(episodes),
            threads=choose_threads(threads),
            limits=Limits.of(limits),
            operating=True,
        )


def evaluate_baseline(
    baseline: Policy | PathLike,
    job: Job,
    objective: Objective,
    source: SourceLike,
    episodes: int | None,
    reading: ReadingOptions,
    budget: Budget | None = None,
) -> Evaluation:
    """Evaluate `--baseline` before a run, so that a fault in it costs no time."""
    with located("the baseline"):
        policy = as_policy(baseline, job.limits)
        policy = replace(policy, discount=objective.discount, horizon=objective.horizon)
        # A baseline with cells of its own needs the source to be opened with them.
        ours, theirs = (each.codec.keys if each.codec else () for each in (policy, job.source))
        alike = same_cells(policy, job.source) and ours == theirs
        options: dict[str, Any] = {} if alike else {"env_arg": reading.get("env_arg")}
        if job.source.recorded and not alike:
            own = QuantiserOptions.__annotations__
            options = {name: value for name, value in reading.items() if name not in own}
        options |= {"codec": policy.codec, "seed": job.seed, "limits": job.limits}
        with open_source(job.source if alike else source, **options) as opened:
            if opened.recorded:
                own_job = replace(job, source=opened, budget=budget or Budget())
                found = _estimated(own_job, policy, objective)
            else:
                found = measure(
                    opened,
                    policy,
                    objective,
                    seed=job.seed,
                    episodes=episodes,
                    threads=job.threads,
                    limits=job.limits,
                    budget=budget,
                    operating=True,
                )
    job.budget.begin()
    return found


def _estimated(job: Job, policy: Policy, objective: Objective) -> Evaluation:
    """Judge a policy by a log, which need not show all of its labels."""
    from windowq.learning.offline.study import Study  # slow to import

    log = cast("Log", job.source)
    if objective.horizon is not None:
        raise WindowqError("a log judges only discounted totals, and no policy with a horizon")
    if not same_cells(policy, log):
        raise WindowqError("the policy and the log cut their readings into different cells")
    for kind, own, logged in (
        ("actions", policy.actions, log.actions),
        ("observations", policy.observations, log.observations),
    ):
        if all(logged.find(label) is None for label in own):
            raise WindowqError(
                f"the policy has the {kind} {own.preview()}, but the log has {logged.preview()}"
            )
    wider = log.with_labels(policy.actions, policy.observations)
    judged = Study(replace(job, source=wider)).judged(policy)
    return Evaluation(discount=objective.discount, sense=log.sense, **judged)


def choose_episodes(episodes: Any) -> int | None:
    """A standard error needs two."""
    return None if episodes is None else whole(episodes, "--episodes", 2)
