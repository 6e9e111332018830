"""Puts off imports until they are needed, because every rank pays for every import."""

import contextlib
import gc
import importlib
from collections.abc import Callable, Iterator
from types import ModuleType


@contextlib.contextmanager
def gc_paused() -> Iterator[None]:
    """Pauses the cycle collector during an import, which makes many objects but no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def submodule_loader(package: str) -> Callable[[str], ModuleType]:
    """A `__getattr__` for a package, which imports each of its modules on first use (PEP 562)."""

    def load(name: str) -> ModuleType:
        try:
            with gc_paused():
                return importlib.import_module(f"{package}.{name}")
        except ModuleNotFoundError as error:
            if error.name != f"{package}.{name}":
                raise
            raise AttributeError(f"module {package!r} has no attribute {name!r}") from None

    return load
