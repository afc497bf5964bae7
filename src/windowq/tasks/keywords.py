"""Every option, once: its help on the command line and in docstrings, and its check.

The tasks hold the defaults.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from windowq.tasks import parsing
from windowq.tasks.parsing import number, whole

_from_zero = partial(whole, least=0)


@dataclass(frozen=True)
class Option:
    """`--some-name` is the task's keyword `some_name`."""

    name: str
    metavar: str
    help: str
    kind: Any = str  # as the command line passes it on
    parse: Callable[[Any, str], Any] = lambda value, option: value


def _by_name(*options: Option) -> dict[str, Option]:
    return {each.name: each for each in options}


def _flag(name: str, help: str) -> Option:
    return Option(name, "", help, bool)


GENERAL = _by_name(
    Option(
        "window",
        "N|auto",
        "Remember the last N+1 observations and the actions between.",
        parse=parsing.whole_or_auto,
    ),
    _flag("no_actions", "Remember observations only."),
    Option("memory", "FILE.py:NAME", "Your own wq.Memory, in place of a window."),
    Option(
        "explore",
        "HOW",
        "adaptive, uniform, drifting, or a probability for each action: P1,P2,..",
        parse=parsing.exploration,
    ),
    Option("method", "NAME", "counts (the default) or q-learning, under fixed exploration."),
    Option("rate", "RATE", "Q-learning's step: rescaled (the default), harmonic, or W for n^-W."),
    Option(
        "restart",
        "P",
        "Chance to restart after each step. Models default to 1 - discount.",
        parse=partial(number, most=1),
    ),
    Option(
        "prior",
        "P1,P2,..",
        "The law of the state before a window, in place of the invariant law.",
        parse=parsing.probabilities,
    ),
    Option(
        "states",
        "K|auto",
        "The number of hidden states. Default: chosen from the data.",
        parse=partial(parsing.whole_or_auto, least=1),
    ),
    Option("steps", "K", "Steps to take, such as 1e7, with any pilot run.", parse=whole),
    Option(
        "rounds",
        "K",
        "Work to do, in rounds of about 0.1 s. Unlike --seconds, it is reproducible.",
        parse=whole,
    ),
    Option("seconds", "S", "Stop after this long.", parse=number),
    Option("seed", "S", "The random seed. Default: 0.", parse=_from_zero),
    Option(
        "discount", "D", "Default: the source's own, else 0.99. 1 needs episodes that end.", float
    ),
    Option("horizon", "H", "Count only the first H steps.", parse=whole),
    Option("start", "STATE|P1,P2,..", "Begin in this state of the model, or from this belief."),
    Option(
        "episodes",
        "E",
        "Episodes for a value that must be sampled. With 0, learn takes none.",
        parse=_from_zero,
    ),
    Option(
        "bound_seconds",
        "S",
        "Time for bounding a model's optimum. Default: 1; 0 skips it.",
        parse=number,
    ),
    Option(
        "precision",
        "GAP",
        "Stop at this gap; relative for values below 1. Default: 0.001.",
        parse=number,
    ),
    Option("windows", "0..5", "The windows to compare.", parse=partial(parsing.sizes, least=0)),
    Option(
        "cells", "4,8,16", "Compare these numbers of cells in each dimension.", parse=parsing.sizes
    ),
    Option("seeds", "K", "Runs for each setting.", parse=whole),
    Option("tolerance", "T", "How far below the best a recommended setting may be.", parse=number),
    _flag("exact", "Use solve in place of learn."),
    Option(
        "level",
        "A",
        "The chance of refuting a memory that is in fact enough.",
        parse=partial(number, least=1e-12, most=0.5),
    ),
    Option("policy", "POLICY", "The policy to act by, or its file."),
    Option(
        "checkpoints",
        "1e3,1e4,..",
        "Also give the learning curve at these numbers of steps.",
        parse=parsing.sizes,
    ),
    Option("start_from", "POLICY", "Go on learning from this policy, with its memory and cells."),
    Option("baseline", "POLICY", "A policy to compare with, such as today's rule."),
    Option("encoding", "NAME", "The encoding of a text file, such as cp1252. Default: UTF-8."),
    Option("out", "FILE", "Where to save the result."),
    Option("report", "PAGE.html", "Also write a self-contained page with plots."),
)

RESOURCES = _by_name(
    Option(
        "max_rows",
        "K",
        "The largest table. Default: 1e7, or for solve the smallest that is good.",
        parse=whole,
    ),
    Option("threads", "T", "Default: all cores. The policy does not depend on it.", parse=whole),
    Option(
        "processes",
        "P",
        "Step a Python simulator or environment in this many processes.",
        parse=whole,
    ),
    Option("scheduler", "ADDRESS", "Run on this Dask cluster."),
    Option(
        "limit", "NAME=VALUE", "Raise states, entries, window, file_bytes or xml_depth.", list[str]
    ),
)

SYSTEMS = _by_name(
    Option(
        "env_arg",
        "NAME=VALUE",
        "An argument for the environment or example.",
        list[str],
        parse=parsing.arguments,
    ),
    Option(
        "allowed",
        "SEEN=ACTION,..",
        "The only actions that may follow an observation. Repeat it for others.",
        list[str],
        parse=parsing.allowed,
    ),
    Option("bins", "8|3,3,8,8", "Cells in each continuous dimension. 1 drops a dimension."),
    Option("range", "LOW:HIGH,..", "The span of each continuous dimension."),
    Option("quantiser", "KIND", "grid (the default), quantiles or nearest."),
    _flag("differences", "Add each continuous dimension's change since the last step."),
    Option("action_bins", "K", "Values for each continuous action dimension."),
)

LOGS = _by_name(
    Option(
        "observation",
        "COLUMN,..",
        "The columns of the observation, or none. Or keys of a Gymnasium Dict.",
    ),
    Option("action", "COLUMN,..", "The columns of the action."),
    Option("reward", "COLUMN", "The column of the reward."),
    Option("cost", "COLUMN", "The column of a cost, in place of a reward."),
    Option("next_observation", "COLUMN,..", "The columns of what was seen after the action."),
    Option("episode", "COLUMN,..", "The columns that name the episode, or the unit."),
    Option("step", "COLUMN", "A counter that starts again with each episode."),
    Option("terminated", "COLUMN[=VALUE]", "The flag that says an episode ended for good."),
    Option("truncated", "COLUMN[=VALUE]", "The flag that says an episode was cut off."),
    Option("episode_end", "HOW", "terminated or truncated: how episodes end if no flag says."),
    Option("order_by", "COLUMN,..", "The columns that put an episode's rows in order, or none."),
    _flag("newest_first", "The rows are in reverse order."),
    Option("ignore", "COLUMN,..", "Columns that play no role, whatever they look like."),
    _flag("late_rewards", "Each reward is logged one row after the action that earned it."),
    _flag("match_case", "Labels that differ in letter case are different labels."),
    Option("dates", "ORDER", "day-first, month-first or year-first."),
    _flag("decimal_comma", "Numbers are written like 0,5."),
    Option("thousands", "MARK", "comma, point or none: what groups thousands."),
    Option("skip_rows", "K", "Lines above the header.", int),
    _flag("no_header", "There is no header, and the columns are called 1, 2, 3 and so on."),
    Option("sheet", "NAME", "The sheet of a workbook."),
)

PYTHON_ONLY = _by_name(
    Option("source", "", "A file's name, example:NAME, gym:ID, file.py:name, or such an object."),
    Option("adviser", "", "A policy, a model, or the name of one."),
    Option("histories", "", "A log's files, or a data frame."),
    Option("executor", "", "Run on this `concurrent.futures` executor."),
    Option("limits", "", 'Limits to raise, such as {"states": 1e7}.'),
    Option("curve", "", "Keep the learning curve in the result."),
    Option("progress", "", "Show a progress bar."),
    Option("reading", "", "How to read the source. `ReadingOptions` lists these keywords."),
)

OPTIONS = GENERAL | RESOURCES | SYSTEMS | LOGS | PYTHON_ONLY
