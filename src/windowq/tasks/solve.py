"""`solve`: a policy from a model's matrices, with no sampling."""

from collections.abc import Sequence
from typing import Any

from windowq.core.errors import WindowqError
from windowq.core.files import PathLike
from windowq.core.limits import DEFAULT_MAX_ROWS, Limits
from windowq.core.memories import Window
from windowq.core.model import distribution
from windowq.core.objective import choose_discount
from windowq.exact.limit import limit_tally
from windowq.learning.curve import Curve
from windowq.learning.job import Job
from windowq.learning.tables import Table
from windowq.learning.watch import Watch
from windowq.sources.model_source import ModelSource
from windowq.tasks import options
from windowq.tasks.load import load_model
from windowq.tasks.outcome import BOUND_SECONDS, Ending, Solved


def solve(
    source: Any,
    *,
    window: int | str | None = None,
    no_actions: bool = False,
    memory: Any = None,
    explore: str | Sequence[float] | None = None,
    restart: float | None = None,
    prior: str | Sequence[float] | None = None,
    rounds: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    discount: float | None = None,
    max_rows: float = DEFAULT_MAX_ROWS,
    bound_seconds: float = BOUND_SECONDS,
    threads: int | None = None,
    limits: dict[str, float] | None = None,
    out: PathLike | None = None,
    report: PathLike | None = None,
    progress: bool = False,
    **reading: Any,
) -> Solved:
    """Compute a lookup-table policy from a model.

    By default the memory is grown and the policy improved. With `window=N` and a fixed
    `explore`, the result is the limit (14) of Q-learning, from π* or from a given `prior`.

    >>> round(solve("example:tiger", window=3, explore="uniform", bound_seconds=0).value, 2)
    18.59
    """
    ending = Ending(out, report, None, options.number(bound_seconds, "--bound-seconds"))
    allowed, max_rows = Limits.of(limits), options.whole(max_rows, "--max-rows")
    model = load_model(source, limits=allowed, **reading)
    opened = ModelSource(model)
    discount = choose_discount(discount, model.discount)
    fixed = prior is not None or restart is not None
    actions = options.choose_explore(
        explore, opened, options.UNIFORM if fixed else options.ADAPTIVE
    )
    remembered = options.choose_memory(window, memory, no_actions, opened, max_rows, allowed)
    job = Job(
        source=opened,
        discount=discount,
        restart=options.choose_restart(restart, opened, discount),
        seed=options.whole(seed, "--seed", 0),
        max_rows=max_rows,
        keeps_actions=not no_actions,
        threads=options.choose_threads(threads),
        limits=allowed,
        watch=Watch(None if seconds is None else options.number(seconds, "--seconds")),
        curve=Curve(wanted=report is not None),
    )
    settings = options.memory_settings(remembered, no_actions)
    settings |= {"explore": options.explore_text(actions), "discount": discount}
    if isinstance(actions, str) or remembered is None:
        raise WindowqError("solve takes --window N with --explore uniform or P1,P2,..")

    law, transient = None, []
    settings["restart"] = job.restart
    if prior is None:
        transient = options.states_left_for_good(opened, actions, job.restart)
    elif isinstance(remembered, Window):
        weights = prior.split(",") if isinstance(prior, str) else prior
        law = distribution(weights, len(model.states), "--prior")
        settings["prior"] = "given"
    else:
        raise WindowqError("--prior starts the filter of a window: give --window N")
    tally = limit_tally(model, remembered, actions, job.restart, law, max_rows, allowed)
    table = Table.optimal(*tally, len(model.actions), discount, job.threads)
    return ending.finish(job, table, settings, Solved, left_for_good=transient)
