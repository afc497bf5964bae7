"""Running lean kernels as plain Python, where a tiny problem would not repay their compilation.

The planner has thirty kernels, and on a model such as Tiger most of them finish sooner in Python
than they would compile. So a kernel that is not in the cache is compiled only once it has proved
hot. Both ways give the same bits, since a lean kernel may not reorder its arithmetic.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from windowq.core.clock import clock

HOT_SECONDS = 0.25  # in Python, after which a kernel is compiled

_until: ContextVar[float] = ContextVar("until", default=-np.inf)


@contextmanager
def interpreting(until: float) -> Iterator[None]:
    """Let this thread interpret kernels in a block, `until` the clock shows that time."""
    token = _until.set(until)
    try:
        yield
    finally:
        _until.reset(token)


class Interpreted:
    """Stands in for a kernel until it is hot."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._seconds = function, 0.0

    @property
    def allowed(self) -> bool:
        return self._seconds < HOT_SECONDS and clock() < _until.get()

    def __call__(self, *arguments: Any) -> Any:
        # The lock stops the clock, so that a deadline allows as much work as in a later run.
        with global_compiler_lock, np.errstate(all="ignore"):
            began = time.perf_counter()
            result = _in_python(self._function)(*arguments)
            self._seconds += time.perf_counter() - began
        return result.item() if isinstance(result, np.generic) else result


@cache
def _in_python(function: Any) -> Callable[..., Any]:
    """Return a copy of a function that calls the Python of its helpers."""
    names = dict(function.__globals__)
    for name in function.__code__.co_names:
        if helper := getattr(names.get(name), "py_func", None):
            names[name] = _in_python(helper)
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
