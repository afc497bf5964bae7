"""One self-contained HTML page for the result of `learn`, `solve` or `sweep`."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from windowq.core.errors import import_extra
from windowq.core.files import FileKind, PathLike, is_file, replacing
from windowq.core.labels import short
from windowq.core.results import figure, rounded_up
from windowq.evaluation.comparison import Improvement
from windowq.evaluation.judgement import ASSUMPTION, BETTER, Judged
from windowq.policies.policy import Policy
from windowq.report.coverage import are_counts, plot_coverage, row_visits
from windowq.report.findings import Run, Sweep, claim_of
from windowq.report.graph_plot import is_dense, plot_graph, readable_diagram
from windowq.report.policy_map import mappable, plot_policy
from windowq.report.values import plot_curve, plot_frontier, plot_loss, plot_sweep, plot_value

# At import, so that a task which is to write a page fails before its work and not after.
_JINJA, _STYLES = import_extra("jinja2", "plot"), import_extra("matplotlib.style", "plot")

PAGE_FILE = FileKind.marked("a report page", rb"windowq</title>")

_MOST_ROWS, _MOST_Q_COLUMNS, _LONGEST_MEMORY = 100, 8, 240
_FULL_WIDTH, _HALF_SIZE = 10.0, (5.4, 3.4)  # in inches
_PAIRED = {"curve", "coverage"}  # side by side
# Text stays text, so the browser's fonts draw labels in any script.
_DRAWING = {"svg.fonttype": "none", "svg.hashsalt": "windowq", "font.size": 10.5}


def write_page(result: Run | Sweep, path: PathLike, title: str | None = None) -> None:
    """Write a result's plots and tables as one file, which needs no network and runs no script."""
    if isinstance(result, Sweep):
        sweep, run, cards = result, result.chosen, _sweep_cards(result)
    else:
        sweep, run, cards = None, result, _run_cards(result)
    template = _JINJA.Template(
        files("windowq.report").joinpath("page.html.jinja").read_text("utf-8"),
        autoescape=True,
        undefined=_JINJA.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = template.render(
        result=result,
        title=title or _title(result.name),
        verdict="" if sweep or run is None else " ".join(_verdict(run)),
        operation=run and _operation(run),
        sweep=sweep,
        run=run,
        cards=cards,
        plots=_pictures(sweep, run),
        table=run and _table(run.policy),
        details=[line for line in result.summary() if line[0] != "saved"],
    )
    with replacing(path, PAGE_FILE) as draft:
        draft.write_text(page, "utf-8", errors="replace")


def _plots(sweep: Sweep | None, run: Run | None) -> Iterator[tuple[str, Callable[..., Any], Any]]:
    if sweep is not None:
        yield "sweep", plot_sweep, sweep
        if sweep.axis == "cells" and sweep.optimum is not None:
            yield "loss", plot_loss, sweep
    elif run is not None and run.value is not None:
        yield "value", plot_value, run
    if run is None:
        return
    if len(run.frontier or ()) > 1:
        yield "frontier", plot_frontier, run
    if len(run.curve) > 1:
        yield "curve", plot_curve, run
    if run.frontier is None and run.policy.visits.any():
        yield "coverage", plot_coverage, run.policy
    if mappable(run.policy):
        yield "map", plot_policy, run.policy
    elif diagram := readable_diagram(run.policy):
        yield "grid" if is_dense(diagram) else "graph", plot_graph, run.policy


def _pictures(sweep: Sweep | None, run: Run | None) -> dict[str, str]:
    plots = {name: (plot, subject) for name, plot, subject in _plots(sweep, run)}
    paired = _PAIRED if plots.keys() >= _PAIRED else ()
    return {name: _picture(*each, name in paired) for name, each in plots.items()}


def _picture(plot: Callable[..., Any], subject: Any, half: bool) -> str:
    """Return a plot as a data URL. As an image, an SVG can neither run nor clash with another."""
    drawing = io.BytesIO()
    with _STYLES.context(["default", _DRAWING]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas = plot(subject).figure
        if plot is not plot_graph:  # whose size follows from its layout
            canvas.set_size_inches(_HALF_SIZE if half else (_FULL_WIDTH, canvas.get_figheight()))
        canvas.savefig(drawing, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}"


def _title(name: str) -> str:
    """Name the page after its source, without a file's folder and suffix."""
    name = Path(name).name if is_file(name) else name
    name = re.sub(r"(?i)^(example|gym):|\.(pomdpx?|mdp|csv|parquet|xlsx)$", "", name)
    return (
        "A policy for this system"
        if name in ("model", "the data frame")
        else f"A policy for {name}"
    )


def _verdict(run: Run) -> Iterator[str]:
    """Yield the sentences that a reader who goes no further should have."""
    if judged := run.judged:
        yield f"{judged.verdict_text.capitalize()}."
        yield f"Its expected total {run.sense} is estimated at {judged.estimate_text}."
        yield f"This assumes that {ASSUMPTION}."
    if run.baseline and (change := Improvement.of(run, run.baseline)):
        size = f"{change.percent or change.amount}{change.caveat}"
        its = "its predicted" if run.fitted else "its"
        yield f"Against the baseline, {its} {change.name.lower()} is {size}."
    if run.value is not None:
        found, baseline = figure(run.value, run.stderr or 0), run.baseline
        if baseline and baseline.value is not None:
            found += f", in place of {figure(baseline.value, baseline.stderr or 0)}"
        whose = "On the fitted model, its" if run.fitted else "Its"
        yield f"{whose} expected total {run.sense} is {found}."
    if run.gap is not None and run.episodes is None:
        yield f"If the model is right, no policy can do better by more than {rounded_up(run.gap)}."
    steps = f"{run.horizon:,} steps" if run.horizon else "all future steps"
    discounted = f", discounted by {run.discount:g} a step" * (run.discount < 1)
    yield f"Totals are over {steps}{discounted}."


def _run_cards(run: Run) -> Iterator[tuple[str, str, str]]:
    """Yield the headline figures, each with a heading and a note."""
    if run.baseline and (change := Improvement.of(run, run.baseline)):
        note = f"{change.amount} " * bool(change.percent) + f"against the baseline{change.caveat}"
        note += ", on the fitted model" * run.fitted
        yield change.name, change.percent or change.amount, note
    heading = "True value" if run.sense == "reward" else "True cost"
    if judged := run.judged:
        yield from _log_cards(judged, run.sense)
    elif run.value is None:
        is_log = "rows_used" in run.source
        yield heading, "unknown", "a log cannot try a policy" if is_log else "it was not measured"
    elif run.fitted:
        yield "On the fitted model", figure(run.value), "a prediction, not the true value"
    elif run.episodes is None:
        yield heading, figure(run.value), "exact"
    else:
        yield heading, figure(run.value), f"± {run.stderr:.2g}, from {run.episodes:,} episodes"
    if run.gap is not None and not run.fitted:
        sure = "certified" if run.episodes is None else "up to the sampling error"
        yield "Distance from optimal", f"≤ {rounded_up(run.gap)}", sure
    if (claim := claim_of(run)) is not None and not (run.baseline or run.judged):
        yield "Predicted", figure(claim), "only the table's own claim"
    yield "Table", f"{run.rows:,}", "rows"


def _log_cards(judged: Judged, sense: str) -> Iterator[tuple[str, str, str]]:
    rival = "the logged rule" if judged.rule else "the logged behaviour"
    if judged.is_the_rule:
        yield "Verdict", "Not shown", "so this is the logged rule itself"
    else:
        yield "Verdict", "Better" if judged.verdict == BETTER else "Not shown", f"against {rival}"
        name = "Gain" if sense == "reward" else "Saving"
        yield name, "{:.3g} to {:.3g}".format(*judged.improvement or ()), "each end holds with 90%"
    estimate, _, interval = judged.estimate_text.partition(", ")
    yield f"Estimated {'value' if sense == 'reward' else sense}", estimate, interval
    yield "Practice", f"{judged.practice:.4g}", "the logged behaviour, with its deviations"


def _operation(run: Run) -> list[tuple[str, ...]]:
    """Lay out how often each action is taken and how much the total varies, beside the baseline."""
    ours, theirs = run.action_shares, run.baseline and run.baseline.action_shares
    if not (ours and theirs and run.baseline):
        return []
    lines = [
        (short(action, 40), *(f"{100 * each.get(action, 0):.1f}%" for each in (ours, theirs)))
        for action in [*ours | theirs][:_MOST_ROWS]
    ]
    spreads = ("–" if each is None else f"{each:.4g}" for each in (run.spread, run.baseline.spread))
    return [*lines, ("standard deviation of the total", *spreads)]


def _sweep_cards(sweep: Sweep) -> Iterator[tuple[str, str, str]]:
    chosen = next((each for each in sweep.results if each.size == sweep.recommended), None)
    if chosen is None or chosen.value is None:
        if chosen is None:
            yield "Recommended", "none", "no setting passes the check"
        else:
            yield "Recommended", chosen.title, "the smallest that passes the check"
        yield "True value", "unknown", "a log cannot try a policy"
        return
    within = f"smallest within {sweep.tolerance:.3g} of the best"
    yield "Recommended", chosen.title, within
    if sweep.fitted and sweep.chosen:
        yield from _run_cards(sweep.chosen)
        return
    seeds = f"± {chosen.stderr:.2g}, over {len(chosen.values)} seeds"
    single = f"± {chosen.stderr:.2g}" if sweep.chosen and sweep.chosen.episodes else "exact"
    heading = "Its true value" if sweep.sense == "reward" else "Its true cost"
    yield heading, figure(chosen.value), seeds if len(chosen.values) > 1 else single
    if sweep.optimum is not None:
        gap = max(abs(end - chosen.value) for end in sweep.optimum)
        sure = "up to the sampling error" if chosen.stderr else "certified"
        yield "Distance from optimal", f"≤ {rounded_up(gap)}", sure
    yield "Table", f"{chosen.rows:,}", "rows"


def _table(policy: Policy) -> dict[str, Any]:
    """Lay out the most visited rows. With many actions, only the chosen one's Q is shown."""
    visits = row_visits(policy)
    rows = np.lexsort((-visits, ~policy.learned))[: min(_MOST_ROWS, policy.rows)].tolist()
    counted, total = are_counts(visits), visits.sum() or 1
    every_q = len(policy.actions) <= _MOST_Q_COLUMNS
    lines = []
    for row in rows:
        choice = int(policy.choice[row])
        columns = range(len(policy.actions)) if every_q else [choice]
        q = [(policy.q_values[row, action], action == choice) for action in columns]
        lines.append(
            {
                "node": row,
                # The latest steps matter most, so a long memory loses its beginning.
                "memory": short(policy.row_text(row)[::-1], _LONGEST_MEMORY)[::-1],
                "action": short(policy.actions[choice], 40),
                "visits": f"{visits[row]:,.0f}" if counted else f"{100 * visits[row] / total:.3g}%",
                "bar": round(100 * visits[row] / (visits[rows[0]] or 1)),
                "q": [("–" if np.isnan(value) else f"{value:#.5g}", taken) for value, taken in q],
            }
        )
    return {
        "lines": lines,
        "q_headings": [short(action) for action in policy.actions] if every_q else ["chosen"],
        "rows": policy.rows,
        "share": visits[rows].sum() / total,
        "rows_are_nodes": policy.memory.rows == policy.memory.automaton.nodes,
        "is_trie": policy.memory.row_labels is None,
    }
