"""Which ranks run a job, and with what settings."""

from __future__ import annotations

import operator
import os
from typing import Any, Literal, Self

from mrgraph.driver.current import connect_engine, current_engine, open_engines
from mrgraph.driver.engine import Engine
from mrgraph.driver.record import Run
from mrgraph.runtime.transport.connect import world_position
from mrgraph.settings import Settings, resolve_settings

_MOST_STARTED_RANKS = 512


class Context:
    """Current from its making until `close()`, or the end of its `with`. Both are collective.

    `ranks` starts that many ranks on this host, which last until the context is closed. `comm` is
    an mpi4py communicator, of which a duplicate is used. With neither, the world serves.
    A setting that is not given comes from the environment variable `MRGRAPH_<NAME>`.
    """

    def __init__(
        self,
        *,
        ranks: int | None = None,
        comm: Any = None,
        memory: int | str | None = None,
        buffer: int | str | None = None,
        block: int | str | None = None,
        combiner: Literal["pipeline", "naive", "off"] | None = None,
        garbage: int | str | None = None,
        spill_dir: str | os.PathLike[str] | None = None,
        timeout: float | None = None,
        progress: bool | None = None,
    ) -> None:
        settings = resolve_settings(
            memory=memory,
            buffer=buffer,
            block=block,
            combiner=combiner,
            garbage=garbage,
            spill_dir=spill_dir,
            timeout=timeout,
            progress=progress,
        )
        self._engine = _make_engine(ranks, comm, settings)
        open_engines.append(self._engine)

    def close(self) -> None:
        if self._engine in open_engines:
            open_engines.remove(self._engine)
            self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _make_engine(ranks: int | None, comm: Any, settings: Settings) -> Engine:
    if ranks is not None:
        if comm is not None:
            raise ValueError("give a Context ranks= or comm=, not both")
        if not 1 <= (ranks := operator.index(ranks)) <= _MOST_STARTED_RANKS:
            raise ValueError(f"ranks must be from 1 to {_MOST_STARTED_RANKS}, not {ranks}")
        launched = world_position()[1]
        if launched == 1:
            from mrgraph.driver.remote import RemoteEngine

            return RemoteEngine(ranks, settings)
        if launched != ranks:
            raise ValueError(f"this job already runs on {launched} ranks, so drop ranks={ranks}")
    return connect_engine(comm, settings)


def rank() -> int:
    """This process's rank in the current context."""
    return current_engine().rank


def size() -> int:
    """The number of ranks in the current context."""
    return current_engine().size


def last_run() -> Run:
    """The record of the current context's latest successful run."""
    run = current_engine().last_run
    if run is None:
        raise RuntimeError("nothing has run in this context yet")
    return run
