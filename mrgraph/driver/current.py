"""Tracks the current engine, which runs the next collective call.

Importing this module does not load the engine, so building a graph never loads the planner or the
executor.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mrgraph.lazy_imports import gc_paused
from mrgraph.runtime.launch import launcher
from mrgraph.settings import Settings, resolve_settings

if TYPE_CHECKING:
    from mrgraph.driver.engine import Engine

# The engines of the open contexts, with the innermost last.
open_engines: list[Engine] = []
# The default engine, once it has been created.
_default: list[Engine] = []


def connect_engine(comm: Any, settings: Settings) -> Engine:
    """Collective if `comm` is given. Returns a new engine on `comm`, or on `MPI_COMM_WORLD`."""
    with gc_paused():
        from mrgraph.driver.engine import Engine
    return Engine.connect(comm, settings)


def engine_for_display() -> tuple[Engine, int | None]:
    """Returns an engine to plan with, and the number of ranks to plan for if it is not its own.

    This never creates the default engine, which would start MPI and fix the settings of later runs.
    """
    if open_engines or _default:
        return current_engine(), None
    from mrgraph.driver.engine import Engine

    launch = launcher.current_launch()
    return Engine.local(resolve_settings()), launch.size if launch else None


def current_engine() -> Engine:
    """Returns the innermost open context's engine, or else a default one on `MPI_COMM_WORLD`."""
    if open_engines:
        return open_engines[-1]
    if not _default:
        _default.append(connect_engine(None, resolve_settings()))
    return _default[0]
