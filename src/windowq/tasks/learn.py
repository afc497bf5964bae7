"""`learn`: a policy from samples of any source."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, Unpack

from windowq.core.arrays import Floats
from windowq.core.budget import Budget
from windowq.core.errors import WindowqError
from windowq.core.files import PathLike
from windowq.core.limits import DEFAULT_MAX_ROWS, Limits, check_rows
from windowq.core.memories import Tabulated, Window
from windowq.evaluation.sampled import ROUGHLY, discount_horizon
from windowq.evaluation.value import same_cells
from windowq.learning.counts import count
from windowq.learning.curve import Curve
from windowq.learning.exploration import Schedule
from windowq.learning.job import Job
from windowq.learning.logged_actions import within_logged_actions
from windowq.learning.q_learning import Rate, q_learn
from windowq.learning.tables import Table, claim
from windowq.memory.custom import Memory
from windowq.policies.policy import Policy, as_policy
from windowq.sources.options import QuantiserOptions, ReadingOptions
from windowq.sources.source import ENDLESS
from windowq.tasks import options
from windowq.tasks.allowance import Allowance
from windowq.tasks.assessment import Proposal
from windowq.tasks.evaluate import choose_episodes, evaluate_baseline
from windowq.tasks.limit_error import limit_table
from windowq.tasks.load import SourceLike, open_source
from windowq.tasks.objectives import Training, choose_objective
from windowq.tasks.outcome import Ending
from windowq.tasks.progress import showing_progress
from windowq.tasks.solved import Learned
from windowq.tasks.task import enclosing_budget, task
from windowq.tasks.workers import choose_executor

COUNTS, Q_LEARNING = "counts", "q-learning"

_SHORTEST_HORIZON = 100


@task
def learn(
    source: SourceLike,
    *,
    window: int | str | None = None,
    no_actions: bool = False,
    memory: Memory | str | None = None,
    explore: str | Sequence[float] | None = None,
    method: str | None = None,
    rate: str | float | None = None,
    restart: float | None = None,
    steps: float | None = None,
    seconds: float | None = None,
    seed: int = 0,
    discount: float | None = None,
    horizon: int | None = None,
    max_rows: float = DEFAULT_MAX_ROWS,
    episodes: int | None = None,
    bound_seconds: float | None = None,
    threads: int | None = None,
    processes: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    limits: dict[str, float] | None = None,
    start_from: Policy | PathLike | None = None,
    baseline: Policy | PathLike | None = None,
    out: PathLike | None = None,
    report: PathLike | None = None,
    curve: bool = False,
    checkpoints: Sequence[int] = (),
    progress: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Learned:
    """Learn a lookup-table policy from a model, a simulator, an environment or a log.

    By default the memory is learned and exploration adapts. `window=N, explore="uniform"` is the
    papers' method. From a log, the default is a policy that the log shows to be better than the
    rule that made it, or else that rule. The `verdict` says which.

    After Ctrl-C, or a failure of the source, the policy so far is saved to `out`, and the
    exception carries it as `.result`.

    >>> result = learn("example:tiger", window=3, explore="uniform", bound_seconds=0)
    >>> result.policy.action(["tiger-left"] * 3, ["listen"] * 3)
    'open-right'
    """
    episodes = 0 if episodes == 0 else choose_episodes(episodes)
    allowance = Allowance(steps, seconds, episodes)
    bound_seconds = allowance.bound_seconds() if bound_seconds is None else bound_seconds
    ending = Ending(source, out, report, episodes, bound_seconds)
    allowed, max_rows, method = Limits.of(limits), int(max_rows), choose_method(method, rate)
    earlier = None if start_from is None else as_policy(start_from, allowed)
    opening = {"seed": seed, "limits": allowed, "pilot": allowance.pilot, **reading}
    if earlier is not None:
        own_way = {"window": window, "memory": memory, "no_actions": no_actions or None}
        _check_continues(earlier, max_rows, own_way | dict(reading))
        opening["codec"], no_actions = earlier.codec, not earlier.memory.automaton.keeps_actions
        discount = earlier.discount if discount is None else discount
    with (
        open_source(source, **opening) as opened,
        choose_executor(executor, scheduler, processes) as workers,
    ):
        allowance.opened(opened)
        objective = choose_objective(opened, discount, horizon, allowance.pilot)
        training = Training.of(opened, objective, allowed)
        discount, episodic = training.discount, training.source is not opened
        if objective.horizon is not None and memory is not None:
            raise WindowqError("--horizon takes a --window, or a learned memory, but no --memory")
        default = options.UNIFORM if method else options.ADAPTIVE
        actions = options.choose_explore(explore, opened, default)
        endless = restart is None and opened.model is None and opened.horizon is None
        restart = (
            (restart or 0.0) if episodic else options.choose_restart(restart, opened, discount)
        )
        transient = [] if episodic else options.states_left_for_good(opened, actions, restart)
        remembered = options.choose_memory(window, memory, no_actions, opened, max_rows, allowed)
        steps = options.choose_steps(steps, opened, seconds)
        if checkpoints and checkpoints[-1] > steps:
            raise WindowqError(
                f"the checkpoint {checkpoints[-1]:,} is past the run's {steps:,} steps"
            )
        most_steps, left = None if steps == ENDLESS else steps, allowance.steps_to_learn(steps)
        checkpoints = sorted({min(each, left) for each in checkpoints})

        settings = options.memory_settings(remembered, no_actions)
        adaptive = options.explore_text(actions) == options.ADAPTIVE
        if adaptive and method:
            raise WindowqError("--method and --rate belong to a fixed --explore, not to adaptive")
        if earlier is not None:
            if not adaptive or objective.horizon or earlier.horizon:
                raise WindowqError(
                    "--start-from continues adaptive learning, which a log, a fixed --explore and "
                    "a --horizon rule out"
                )
            if not same_cells(earlier, opened) or earlier.observed_start != opened.observed_start:
                raise WindowqError(f"the policy of --start-from sees {opened.name} in another way")
            settings = {"memory": "continued"}
        # The value counts from a reset, so one endless episode would teach the wrong thing.
        cut = max(discount_horizon(discount, ROUGHLY), _SHORTEST_HORIZON)
        cut_at = cut if adaptive and endless else None
        rate = "rescaled" if method == Q_LEARNING and rate is None else rate
        chosen: dict[str, Any] = {"explore": options.explore_text(actions)}
        chosen |= {"method": None if adaptive else method or COUNTS, "rate": rate}
        chosen |= {"discount": objective.discount, "restart": restart, "seed": seed}
        chosen |= {"horizon": cut_at if objective.discounted else objective.horizon}
        chosen |= {"steps": most_steps, "seconds": seconds}
        if opened.recorded:
            chosen |= dict.fromkeys(("explore", "restart", "seed"))
        settings |= {name: value for name, value in chosen.items() if value is not None}

        improving = opened.recorded and remembered is None and rate is None
        job = Job(
            source=training.source,
            discount=discount,
            restart=restart,
            horizon=cut_at or ENDLESS,
            steps=left,
            seed=seed,
            max_rows=max_rows,
            keeps_actions=not no_actions,
            start_from=earlier,
            plans=objective.discounted,
            clocked=objective.horizon is not None,
            threads=options.choose_threads(threads),
            executor=workers,
            limits=allowed,
            budget=Budget(None, most_steps and left, parent=enclosing_budget.get()),
            curve=Curve(bool(curve or checkpoints or (report and not improving)), checkpoints),
        )
        assessed = replace(job, source=opened)
        if baseline is not None:
            own = allowance.baseline(steps)
            usual = evaluate_baseline(baseline, assessed, objective, source, episodes, reading, own)
            ending = replace(ending, baseline=usual)
        job.budget.seconds = allowance.seconds_to_learn(opened)
        step_size = None if rate is None else Rate.named(rate, training.like_discount)
        with job.budget.deferring_ctrl_c(), showing_progress(job.budget, "learning", progress):
            if improving:
                found = _improved(job, settings)
            else:
                table = learn_table(job, remembered, actions, step_size)
                settings |= {"memory": table.memory_name} if table.memory_name else {}
                policy = table.policy(training.source, discount, settings)
                found = Proposal(policy, claim(policy, table.start), transient)
                found = found.adopted(training.adopt)
        if checkpoints and objective.discounted and job.budget.failure is None:
            found = replace(found, limit=limit_table(job, remembered, actions))
        found = replace(found, deadline=allowance.evaluation(job.budget.steps, opened))
        ending = replace(ending, pilot_steps=allowance.pilot.steps)
        return ending.finish(assessed, found, Learned)


def _improved(job: Job, settings: dict[str, Any]) -> Proposal:
    """Return a policy that a log shows to be better than its rule, or else that rule."""
    from windowq.learning.offline.improvement import improve  # slow to import
    from windowq.learning.offline.study import Study

    study = Study(job)
    found = improve(study)
    policy = replace(found.policy, settings=settings | {"memory": found.kind})
    return Proposal(policy, found.predicted, judged=found.judged, rule=study.clone.policy)


def _check_continues(earlier: Policy, max_rows: int, given: dict[str, Any]) -> None:
    """Refuse the options that a policy to start from has settled already."""
    settled = "window", "memory", "no_actions", "action_bins", "observation"
    for name in (*settled, *QuantiserOptions.__annotations__):
        if given.get(name) is not None and given[name] is not False:
            raise WindowqError(
                f"--start-from keeps the policy's memory and cells: drop --{name.replace('_', '-')}"
            )
    check_rows(earlier.rows, max_rows, "the policy of --start-from")


def choose_method(method: str | None, rate: Any) -> str | None:
    """A rate implies Q-learning."""
    if method is None:
        return None if rate is None else Q_LEARNING
    if method not in (COUNTS, Q_LEARNING):
        raise WindowqError(f"--method must be {COUNTS} or {Q_LEARNING}, not {method!r}")
    if method == COUNTS and rate is not None:
        raise WindowqError("--rate is the step size of q-learning; counts has none")
    return method


def learn_table(
    job: Job, memory: Window | Tabulated | None, explore: str | Floats, rate: Rate | None
) -> Table:
    """Each learner is imported only when it is used, to keep start-up short."""
    if options.explore_text(explore) == options.ADAPTIVE:
        from windowq.learning.adaptive import adapt

        return adapt(job, memory)
    schedule = Schedule(
        job.source, options.fixed_behaviour(explore), job.steps, job.restart, job.seed
    )

    def learn_on(memory: Window | Tabulated | None) -> Table:
        if memory is None:
            from windowq.learning.u_tree.learner import learn_supported

            return learn_supported(job, schedule, rate)
        return (
            count(job, schedule, memory) if rate is None else q_learn(job, schedule, memory, rate)
        )

    if job.source.recorded and job.source.allowed and rate is not None:
        raise WindowqError("a log with --allowed is learned by counts: drop --method and --rate")
    if job.source.recorded:
        return within_logged_actions(job, schedule, memory, learn_on)
    return learn_on(memory)
