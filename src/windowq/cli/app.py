"""The `windowq` program: it runs one task, prints its result, and turns errors into messages."""

import contextlib
import inspect
import json
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any

import typer

import windowq
from windowq.cli.commands import ARGUMENTS, COMMANDS, Command
from windowq.cli.rehearsal import rehearsed
from windowq.core.errors import WindowqError, printable
from windowq.tasks.keywords import OPTIONS

BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 2, 130, 141


def main() -> None:
    """The entry point."""
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # a closed standard stream's number must not go to the next file that is opened
    os.close(spare)
    sys.stderr = sys.stderr or os.fdopen(2, "w")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.basicConfig(format="windowq: %(message)s")
    logging.getLogger("windowq").setLevel(logging.INFO)
    # Only results reach standard output, even if a user's simulator prints from C.
    encoding = (sys.stdout or sys.stderr).encoding
    results = os.fdopen(os.dup(1), "w", encoding=encoding, errors="backslashreplace")
    os.dup2(2, 1)
    try:
        with results, contextlib.redirect_stdout(results):
            build_app()(prog_name="windowq")
    except BrokenPipeError:
        sys.exit(CLOSED_PIPE)
    except OSError as error:
        _say(f"error: cannot write the output: {error.strerror}")
        sys.exit(BAD_INPUT)


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Learn a small lookup-table controller, and say how far from optimal it is.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # importing Rich would double the time of --help
        pretty_exceptions_enable=False,
    )

    @app.callback()
    def _(
        version: bool = typer.Option(
            False, "--version", callback=_version, help="Print the version."
        ),
    ) -> None:
        pass

    for command in COMMANDS:
        app.command(command.name, help=command.help)(_callback(command))
    return app


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version  # slow to import

        print(f"windowq {version('windowq')}")
        raise typer.Exit


def _callback(command: Command) -> Callable[..., None]:
    def run(as_json: bool, **given: Any) -> None:
        arguments = [given.pop(name) for name in command.arguments.split()]
        if isinstance(arguments[0], list) and len(arguments[0]) == 1:
            (arguments[0],) = arguments[0]
        options = {
            name: value for name, value in given.items() if value is not None and value is not False
        }
        with rehearsed(command.name, options.get("threads")):
            raise typer.Exit(_run(getattr(windowq, command.name), arguments, options, as_json))

    run.__signature__ = inspect.Signature(list(_parameters(command)))  # type: ignore[attr-defined]
    return run


def _parameters(command: Command) -> Iterator[inspect.Parameter]:
    def parameter(name: str, kind: Any, default: Any) -> inspect.Parameter:
        return inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind
        )

    for name in command.arguments.split():
        kind = list[str] if command.arguments == "source" else str  # a log may be several files
        yield parameter(name, kind, typer.Argument(help=ARGUMENTS[name], metavar=name.upper()))
    for name in dict.fromkeys([*command.options.split(), "limit"]):
        option, flag = OPTIONS[name], f"--{name.replace('_', '-')}"
        default = (
            ... if name in command.required.split() else False if option.kind is bool else None
        )
        described = typer.Option(default, flag, metavar=option.metavar, help=option.help)
        yield parameter(name, option.kind, described)
    yield parameter("as_json", bool, typer.Option(False, "--json", help="Print one JSON object."))


def _run(
    task: Callable[..., Any], arguments: list[str], options: dict[str, Any], as_json: bool
) -> int:
    WindowqError.on_command_line = True
    if "progress" in inspect.signature(task).parameters:
        options["progress"] = sys.stderr.isatty()
    try:
        if "limit" in options:
            options["limits"] = dict(map(_limit, options.pop("limit")))
        with contextlib.redirect_stdout(sys.stderr):  # a user's simulator may print
            result = task(*arguments, **options)
    except (WindowqError, OSError, KeyboardInterrupt) as error:
        return _stopped(error, as_json)
    except MemoryError:
        return _stopped(WindowqError("out of memory; remember less, or lower --max-rows"), as_json)
    _print(result, as_json)
    return 0


def _limit(setting: str) -> tuple[str, float]:
    name, _, value = setting.partition("=")
    try:
        return name.replace("-", "_"), float(value)
    except ValueError:
        raise WindowqError(f"--limit takes NAME=NUMBER, not {setting!r}") from None


def _stopped(error: BaseException, as_json: bool) -> int:
    interrupted = isinstance(error, KeyboardInterrupt)
    message = "interrupted" if interrupted else f"error: {error}"
    result = getattr(error, "result", None)
    if result is not None:
        _print(result, as_json)
        if getattr(result, "saved", None):
            message += f"; what was learned so far is saved in {result.saved[0]}"
    _say(message)
    return INTERRUPTED if interrupted else BAD_INPUT


def _say(message: str) -> None:
    with contextlib.suppress(OSError):
        print(f"windowq: {printable(message)}", file=sys.stderr)


def _print(result: Any, as_json: bool) -> None:
    print(json.dumps(result.to_dict(), default=str) if as_json else result)
