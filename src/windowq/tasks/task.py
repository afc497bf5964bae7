"""The boundary of the Python API, where keywords are checked once for every task."""

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from difflib import get_close_matches
from functools import wraps
from typing import Any, TypeVar, cast

from windowq.core.budget import Budget
from windowq.core.errors import WindowqError, as_keywords
from windowq.sources.options import ReadingOptions
from windowq.tasks.keywords import OPTIONS

Task = TypeVar("Task", bound=Callable[..., Any])

# A task that runs others sets this, so that they stop with it. Ctrl-C reaches only the main thread.
enclosing_budget: ContextVar[Budget | None] = ContextVar("enclosing_budget", default=None)


def task(function: Task) -> Task:
    """Parse a function's keywords by the table of options, and list them in its docstring.

    A keyword that is None is left out, so that it takes its default.
    """
    names = list(inspect.signature(function).parameters)
    known = {*names, *(ReadingOptions.__annotations__ if "reading" in names else ())} - {"reading"}

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name in sorted(keywords.keys() - known):
            nearest = get_close_matches(name, known, 1)
            hint = f"; did you mean '{nearest[0]}'?" if nearest else ""
            raise WindowqError(f"{function.__name__}() has no keyword '{name}'{hint}")
        given = {name: value for name, value in keywords.items() if value is not None}
        for name in sorted(given.keys() & OPTIONS.keys()):
            given[name] = OPTIONS[name].parse(given[name], f"--{name.replace('_', '-')}")
        return function(*arguments, **given)

    listed = [f"    {name}: {as_keywords(OPTIONS[name].help)}" for name in names if name in OPTIONS]
    checked.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Args:", *listed])
    return cast(Task, checked)
