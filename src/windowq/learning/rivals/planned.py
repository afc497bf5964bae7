"""Policy graphs by certainty equivalence: act, fit a hidden model to the steps, plan, and repeat.

A graph goes where its model promises most, so its steps correct the model where that matters.
"""

from contextlib import suppress
from dataclasses import replace

from windowq.core.budget import Budget
from windowq.core.errors import LimitError
from windowq.learning.hidden_model.fitted import Fit
from windowq.learning.hidden_model.fitting import fit_blocks
from windowq.learning.job import Job
from windowq.learning.rivals.counted import memoryless_table
from windowq.learning.rivals.record import Record, first
from windowq.learning.rivals.shares import Shares
from windowq.learning.rivals.tuning import TUNING
from windowq.learning.tables import Table
from windowq.sources.behaviour import Behaviour

FITTED_GRAPH = "fitted graph"


def planned_graphs(job: Job, record: Record, shares: Shares, guide: Table) -> list[Table]:
    """Return each round's graph. The first acts near the `guide`, and the others near the last.

    The rounds end once a search for states has settled, and more steps then show no more states.
    """
    steps, seconds, graphs = shares.exploring, shares.fitting_seconds, list[Table]()
    blocks = first(record.blocks, shares.first_fitted - steps // 2)
    least, most = TUNING.efforts
    effort = min(max((shares.whole / TUNING.usual_steps) ** TUNING.effort_power, least), most)
    earlier, settled = None, False
    for left in range(TUNING.fits, 0, -1):
        now = steps // (min(left, 2) if settled or not graphs else left)
        blind, steps = int(TUNING.at_random * now), steps - now
        blocks += record.take(Behaviour.uniform(len(job.source.actions)), blind)
        blocks += record.take(guide.behaviour(TUNING.epsilon), now - blind)
        if job.budget.over:
            break
        budget, graph = Budget(seconds and seconds / min(left, 2), parent=job.budget), None
        with suppress(LimitError):
            fit = fit_blocks(
                blocks,
                job.source,
                budget.share(0.7),
                start_from=earlier,
                effort=effort - TUNING.confirming * settled,
                seed=job.seed,
                threads=job.threads,
            )
            graph = _graph(job, fit, budget)
        if graph is None:
            record.take((memoryless_table(job, record) or guide).behaviour(TUNING.epsilon), steps)
            break
        graphs.append(guide := record.with_starts(graph))
        no_more = earlier is not None and fit.states <= earlier.states
        if settled and no_more:
            break
        earlier, settled = fit, fit.settled or no_more
        seconds = seconds and max(seconds - budget.elapsed, 1e-3)
    return graphs


def _graph(job: Job, fit: Fit, budget: Budget) -> Table | None:
    """Return the graph for a fitted model, or None if that shows nothing to be hidden."""
    family = fit.candidate.layout.family
    if job.budget.over or (family.cloned and fit.states < len(family.classes)):
        return None

    from windowq.learning.fitted_graph import fitted_graph  # slow to import

    model = fit.model(job.discount).with_allowed(job.source.allowed)
    graph = fitted_graph(job, model, TUNING.planning_work, budget)
    # A graph's visits are long-run shares.
    table = Table.of(replace(graph, visits=fit.steps * graph.visits), job.source)
    return replace(table, memory_name=FITTED_GRAPH)
