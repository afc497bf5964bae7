"""From whatever a user names as SOURCE to something that gives steps."""

import inspect
import os
import runpy
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeAlias, Unpack, runtime_checkable

from windowq.core.allowed import Allowed
from windowq.core.arrays import Floats
from windowq.core.budget import Budget
from windowq.core.errors import WindowqError
from windowq.core.files import PathLike, is_file
from windowq.core.limits import Limits
from windowq.core.model import Model
from windowq.core.simulator import Simulator
from windowq.encoding.binning import Binning
from windowq.encoding.codec import Codec
from windowq.examples import example_maker
from windowq.formats.logs.files import LogFiles, find_log
from windowq.formats.logs.options import LogOptions
from windowq.sources.model_source import ModelSource
from windowq.sources.options import QuantiserOptions, ReadingOptions
from windowq.sources.source import Source
from windowq.tasks.task import task

_MODEL_SUFFIXES = {".pomdp", ".mdp", ".pomdpx", ".xml"}
_QUANTISING = QuantiserOptions.__annotations__.keys()
_KEYWORDS = {  # that each kind of source takes, besides those that made it from its name
    "model": {"allowed"},
    "source that is already open": set(),
    "simulator": {*_QUANTISING, "allowed"},
    "Gymnasium environment": {*_QUANTISING, "env_arg", "action_bins", "observation"},
    "log": {*_QUANTISING, *LogOptions.__annotations__, "allowed"},
}


@runtime_checkable
class Environment(Protocol):
    """A Gymnasium `Env` or `VectorEnv`, told without the slow import of Gymnasium."""

    def step(self, action: Any, /) -> Any: ...
    def render(self) -> Any: ...


class Frame(Protocol):
    """A pandas, Polars or Arrow table."""

    @property
    def columns(self) -> Any: ...


SourceLike: TypeAlias = (
    PathLike | Sequence[PathLike] | Model | Simulator | Environment | Frame | Source
)


Start: TypeAlias = str | int | Sequence[Any] | Floats  # a state's label, or a belief


@task
def load(
    source: SourceLike,
    *,
    seed: int | None = None,
    limits: dict[str, float] | None = None,
    **reading: Unpack[ReadingOptions],
) -> Any:
    """Return the `Model` or `Simulator` that a source names, or an opened environment or log.

    With a `seed` or a keyword that says how to read it, a model or a simulator is opened too.
    """
    found, options = resolve(source, {**reading, "seed": seed, "limits": limits})
    if isinstance(found, Model | Simulator) and options.keys() == {"limits"}:
        return found
    return _open(found, **options)


def load_model(source: SourceLike, start: Start | None = None, **options: Any) -> Model:
    """Like `load`, for the tasks that need a model. A `start` replaces its own."""
    found, options = resolve(source, options)
    if not isinstance(found, Model | ModelSource):
        raise WindowqError(f"this needs a model, not a {kind_of(found)}; try `learn`")
    model: Any = _open(found, **options).model
    return model if start is None else model.with_start(start)


@contextmanager
def open_source(source: SourceLike, **options: Any) -> Iterator[Source]:
    """Open a source for a task.

    The options are `ReadingOptions`, `seed`, `limits`, `codec` and the `pilot` run's budget.
    """
    found, options = resolve(source, options)
    opened = _open(found, **options)
    try:
        yield opened
    finally:
        if opened is not source:
            opened.close()


def users_object(reference: str) -> Any:
    """Return `name` from `file.py:name`. This runs the file, as `python file.py` would."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not is_file(file):
        raise WindowqError(f"{reference} is not file.py:name with a file that exists")
    folder = str(Path(file).resolve().parent)
    if folder not in sys.path:
        sys.path.append(folder)  # for the file's own imports
    try:
        names = runpy.run_path(file)
    except Exception as error:
        raise WindowqError(f"{file} raised {type(error).__name__}: {error}") from error
    if name not in names:
        raise WindowqError(f"{file} does not define '{name}'")
    return names[name]


def resolve(source: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Build what a name stands for, and return the options that are left."""
    options = {name: value for name, value in options.items() if value is not None}
    options["limits"] = Limits.of(options.get("limits"))
    if log := find_log(source):
        return log, options
    if isinstance(source, list | tuple):
        for other in (each for each in source if not find_log(each)):
            raise WindowqError(f"only a log can be several files, and {other} is not a log's file")
    if not isinstance(source, str | os.PathLike):
        return source, options
    name = os.fspath(source)
    if name.startswith("gym:"):
        return name, options
    if name.startswith("example:") or name.rpartition(":")[0].endswith(".py"):
        example = name.removeprefix("example:")
        found = users_object(name) if example == name else example_maker(example)
        if inspect.isfunction(found) or inspect.isclass(found):
            found = _call(found, options.pop("env_arg", {}), name)
        return found, options
    path = Path(name)
    if not is_file(path):
        raise WindowqError(
            f"{name}: no such file. SOURCE is a model file, a log file, example:NAME, gym:ID or "
            "file.py:name"
        )
    from windowq.formats.model_files import read_model  # examples need no reader

    try:
        return read_model(path, options["limits"], options.pop("encoding", None)), options
    except WindowqError as error:
        if path.suffix.lower() in _MODEL_SUFFIXES:
            raise
        hint = "It was read as a model: a log has a suffix such as .csv, .xlsx or .parquet"
        raise type(error)(f"{error}. {hint}") from error


def _call(maker: Callable[..., Any], arguments: dict[str, Any], name: str) -> Any:
    try:
        return maker(**arguments)
    except WindowqError:
        raise
    except Exception as error:
        takes = ", ".join(inspect.signature(maker).parameters) or "no arguments"
        raise WindowqError(f"{name}, which takes {takes}, raised {error!r}") from error


def kind_of(found: Any) -> str:
    """Name the kind of what `resolve` returned."""
    if isinstance(found, Model):
        return "model"
    if isinstance(found, Source):
        return "log" if found.recorded else "source that is already open"
    if isinstance(found, Simulator):
        return "simulator"
    if isinstance(found, LogFiles) or {"columns", "schema"} & set(dir(type(found))):
        return "log"
    if isinstance(found, str | Environment):
        return "Gymnasium environment"
    raise WindowqError(
        f"a {type(found).__name__} is not a source: give a Model, a Simulator, a Gymnasium "
        "environment, a data frame, or the name of one"
    )


def _open(
    found: Any,
    seed: int = 0,
    codec: Codec | None = None,
    limits: Any = None,
    pilot: Budget | None = None,
    **reading: Any,
) -> Source:
    """Each kind's module is imported only when it is used, to keep start-up short."""
    kind = "source that is already open" if isinstance(found, Source) else kind_of(found)
    for name in sorted(reading.keys() - _KEYWORDS[kind]):
        raise WindowqError(f"--{name.replace('_', '-')} is not an option for a {kind}")
    if isinstance(found, Source):
        return found
    allowed = reading.pop("allowed", None)
    if isinstance(found, Model):
        return ModelSource(found if allowed is None else found.with_allowed(allowed))
    if kind == "log":
        from windowq.sources.logs import open_log

        log = open_log(found, codec=codec, **reading)
        log.allowed = Allowed.of(allowed, log.observations, log.actions)
        return log
    cells = {name: reading.pop(name) for name in _QUANTISING & reading.keys()}
    binning = Binning(**cells, pilot=pilot or Budget())
    if isinstance(found, Simulator):
        from windowq.sources.simulators import open_simulator

        return open_simulator(found, binning, seed, codec, allowed)
    from windowq.sources.environments import open_environment

    return open_environment(found, binning, seed, codec, **reading)
