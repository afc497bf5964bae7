"""Built-in problems. `example:some-name` is `make()` in the module `some_name` here."""

import pkgutil
from collections.abc import Callable
from importlib import import_module
from typing import Any

from windowq.core.errors import WindowqError


def example_names() -> list[str]:
    """Return the names that may follow `example:`."""
    modules = (module.name for module in pkgutil.iter_modules(__path__))
    return sorted(name.replace("_", "-") for name in modules if not name.startswith("_"))


def example_maker(name: str) -> Callable[..., Any]:
    """Return the function that builds an example from its parameters."""
    if name.lower() not in example_names():
        raise WindowqError(f"there is no example '{name}'; try {', '.join(example_names())}")
    return import_module(f"{__name__}.{name.lower().replace('-', '_')}").make
