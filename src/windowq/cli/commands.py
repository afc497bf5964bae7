"""Which arguments and options each command takes. A command is the task of the same name."""

from dataclasses import dataclass

from windowq.tasks.keywords import LOGS, SYSTEMS

ARGUMENTS = {
    "source": "A model file, a log's files or folder, example:NAME, gym:ID or file.py:name.",
    "model": "A .pomdp or POMDPX file, example:NAME or file.py:name.",
    "adviser": "A policy file, or a model.",
    "histories": "A log, which needs no rewards. Each unit's last row needs no action.",
    "policy": "A policy file: X.npz or X.rules.csv.",
}

_MEMORY = "window no_actions memory max_rows"
_WORKERS = "threads processes scheduler"
_ACTED_IN = " ".join([*SYSTEMS, "encoding"])
_ANY_SOURCE = " ".join([_ACTED_IN, *LOGS])


@dataclass(frozen=True)
class Command:
    name: str
    help: str
    arguments: str
    options: str
    required: str = ""


COMMANDS = [
    Command("info", "Describe a source or a policy file.", "source", f"discount {_ANY_SOURCE}"),
    Command(
        "learn",
        "Learn a policy from samples, and give its true value.",
        "source",
        f"{_MEMORY} explore method rate restart steps seconds seed discount horizon episodes "
        f"bound_seconds checkpoints start_from baseline out report {_WORKERS} {_ANY_SOURCE}",
    ),
    Command(
        "fit",
        "Fit a hidden-state model to a log, or to random steps in any other source.",
        "source",
        f"states out explore restart steps seconds seed discount threads {_ANY_SOURCE}",
    ),
    Command(
        "solve",
        "Compute a policy from a model's matrices, and give its true value.",
        "model",
        f"{_MEMORY} explore restart prior rounds seconds seed discount bound_seconds out report "
        "horizon start allowed baseline threads env_arg encoding",
    ),
    Command(
        "evaluate",
        "Give a policy's true value, or its estimate from a log.",
        "source policy",
        f"episodes seed discount horizon start threads env_arg encoding {' '.join(LOGS)}",
    ),
    Command(
        "bounds",
        "Bound a model's optimal value, and with --window the loss of that window.",
        "model",
        "seconds precision window discount horizon start allowed threads env_arg encoding",
    ),
    Command(
        "sweep",
        "Compare windows or numbers of cells, and recommend the smallest that is enough.",
        "source",
        "windows cells seeds exact tolerance window no_actions explore method rate restart steps "
        f"seed discount episodes bound_seconds report max_rows {_WORKERS} {_ANY_SOURCE}",
    ),
    Command(
        "check",
        "Test whether a memory is enough: Markov, Q-uniform or neither.",
        "source",
        f"{_MEMORY} steps explore restart level seed discount {_ANY_SOURCE}",
    ),
    Command(
        "simulate",
        "Write a log of steps, as CSV or Parquet.",
        "source",
        f"steps out policy explore restart seed discount observation {_ACTED_IN}",
        required="steps out",
    ),
    Command(
        "act",
        "Give today's action for each unit of a log, by a policy or by planning on a model.",
        "adviser histories",
        f"out seconds discount threads env_arg encoding {' '.join(LOGS)}",
        required="out",
    ),
    Command(
        "export",
        "Write a policy as X.rules.csv, X.csv, X.json, X.c, X.dot or X.pg.",
        "policy",
        "out",
        required="out",
    ),
]
