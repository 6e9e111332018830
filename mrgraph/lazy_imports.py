"""Helpers that defer imports until they are needed, because every rank pays for every import."""

import contextlib
import gc
import importlib
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any


@contextlib.contextmanager
def gc_paused() -> Iterator[None]:
    """Pauses the garbage collector during work that makes many objects but no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def submodule_loader(package: str) -> Callable[[str], ModuleType]:
    """Returns a package's `__getattr__`, which imports each submodule on first use (PEP 562)."""

    def load(name: str) -> ModuleType:
        try:
            with gc_paused():
                return importlib.import_module(f"{package}.{name}")
        except ModuleNotFoundError as error:
            if error.name != f"{package}.{name}":
                raise
            raise AttributeError(f"module {package!r} has no attribute {name!r}") from None

    return load


def imported_names(module: str) -> dict[str, str]:
    """Maps each name that a module imports to the module it comes from, without importing either.

    The module may contain only `from x import y` statements. Its cached bytecode runs with an
    `__import__` that records them, which is much faster than parsing its source.
    """
    module_of: dict[str, str] = {}

    def record(name: str, globals: Any, locals: Any, fromlist: Sequence[str], level: int) -> Any:
        module_of.update(dict.fromkeys(fromlist, name))
        return SimpleNamespace(**dict.fromkeys(fromlist))

    spec: Any = importlib.util.find_spec(module)
    exec(spec.loader.get_code(module), {"__builtins__": {"__import__": record}})
    return module_of
