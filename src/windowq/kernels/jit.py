"""The decorators that compile hot loops, and keep them compiled between runs.

Numba's own cache goes stale when a helper in another file changes, fails on a damaged file or a
full disk, and is tied to the source's path. Ours names each compiled kernel by a hash of its
module and of every windowq module that it imports, so any copy of the same code reuses it.
"""

import hashlib
import logging
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, event, serialize

from windowq.core.clock import pauses
from windowq.kernels.interpreter import Interpreted
from windowq.kernels.pipeline import Pipeline

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_OPTIONS = {"nogil": True, "error_model": "numpy", "pipeline_class": Pipeline}
_FROM_IMPORT = re.compile(r"from (windowq\S*) import (\([^)]*\)|.*)")
_PLAIN_IMPORT = re.compile(r"import (windowq[\w.]*)")
# The text is read now, so that an upgrade during a run cannot file old code under a new hash.
_SOURCES = {
    ".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): (
        path.read_text("utf-8")
    )
    for path in _PACKAGE.rglob("*.py")
}

before_compiling: list[Callable[[], None]] = []  # called when a kernel first misses the cache


def kernel(function: Function) -> Function:
    """Compile a function on first use, release the GIL while it runs, and cache it on disk."""
    return _cached(function)


def lean_kernel(function: Function) -> Function:
    """Like `kernel`, for a loop that allocates nothing and so needs no reference counts."""
    dispatcher: Any = _cached(function, _nrt=False)
    compiled_for, interpreted = dispatcher._compile_for_args, Interpreted(function)
    cached: list[bool] = []

    def chosen_for(*arguments: Any) -> Any:
        """Numba calls this where it has no machine code, and then calls the result."""
        if not interpreted.allowed:
            return compiled_for(*arguments)
        if not cached:  # typing the arguments is slow, so the cache is asked only once
            signature = tuple(map(dispatcher.typeof_pyval, arguments))
            cached.append(dispatcher._cache.holds(signature, dispatcher.targetctx))
        return compiled_for(*arguments) if cached[0] else interpreted

    dispatcher._compile_for_args = chosen_for
    return cast(Function, dispatcher)


def fast_kernel(function: Function) -> Function:
    """Like `lean_kernel`, but sums may be taken in any order, so that they vectorise."""
    return _cached(function, _nrt=False, fastmath={"reassoc", "contract", "nsz"})


def inline(function: Function) -> Function:
    """Compile a small helper into the kernels that call it. It may not make arrays."""
    options = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(no_cfunc_wrapper=True, **options, **_OPTIONS)(function))


def _cached(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(no_cfunc_wrapper=True, **_OPTIONS, **options)(function)
    dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


class _KernelCache(caching.NullCache):  # type: ignore[misc]
    """Keeps one checksummed file for each signature, so that processes share no index."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @property
    def cache_path(self) -> str:
        return os.environ.get("WINDOWQ_CACHE") or platformdirs.user_cache_dir("windowq")

    def holds(self, signature: Any, context: Any) -> bool:
        with suppress(OSError):
            return self._file(signature, context.codegen()).exists()
        return False

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(OSError):
            content = self._file(signature, context.codegen()).read_bytes()
            checksum, payload = content[:32], content[32:]
            if hashlib.sha256(payload).digest() == checksum:
                saved_signature, parts = pickle.loads(payload)
                if saved_signature == signature:
                    return compiler.CompileResult._rebuild(context, *parts)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # it holds addresses in this process
            return
        payload = serialize.dumps((signature, compiled._reduce()))
        file = self._file(signature, compiled.codegen)
        draft = file.with_name(uuid.uuid4().hex)
        with suppress(OSError):  # with nowhere to write, every run compiles
            file.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(file)
            finally:
                draft.unlink(missing_ok=True)

    def _file(self, signature: Any, codegen: Any) -> Path:
        module, name = self._function.__module__, self._function.__name__
        tools = sys.version, numba.__version__, np.__version__, codegen.magic_tuple()
        checked = numba.config.BOUNDSCHECK
        key = repr((module, _source_digest(module), signature, tools, checked))
        return Path(self.cache_path, f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}")


@cache
def _source_digest(module: str) -> str:
    """Hash a module and all that it imports from windowq, directly or not."""
    modules = [module]
    for name in modules:
        modules += sorted(_imports(name).difference(modules))
    return hashlib.sha256("".join(_SOURCES[name] for name in modules).encode()).hexdigest()


@cache
def _imports(module: str) -> set[str]:
    """Return the windowq modules that a module imports, at its top or inside a function."""
    names = set(_PLAIN_IMPORT.findall(_SOURCES[module]))
    for package, members in _FROM_IMPORT.findall(_SOURCES[module]):
        names |= {package, *(f"{package}.{member}" for member in re.findall(r"\w+", members))}
    return names & _SOURCES.keys()


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the pause, the first time that one of our kernels misses the cache."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        dispatcher = compilation.data["dispatcher"]
        ours = (dispatcher.py_func.__module__ or "").startswith("windowq.")
        if ours and dispatcher.stats.cache_path and not self.announced:
            self.announced = True
            logging.getLogger("windowq").info("compiling kernels; later runs start faster")
            for prepare in before_compiling:
                prepare()

    def on_end(self, compilation: Any) -> None:
        pass


_LOADING = event.TimingListener()
pauses.append(lambda: _LOADING.duration if _LOADING.done else 0.0)
event.register("numba:compiler_lock", _LOADING)
event.register("numba:compile", _Announcer())
