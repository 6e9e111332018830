"""`Context`, which chooses the ranks and settings of a job, and queries on the current one."""

from __future__ import annotations

import operator
import os
from typing import Any, Literal, Self

from mrgraph.driver.current import connect_engine, current_engine, open_engines
from mrgraph.driver.engine import Engine
from mrgraph.driver.record import Run
from mrgraph.runtime.transport.connect import world_position
from mrgraph.settings import Settings, resolve_settings

_MAX_STARTED_RANKS = 512


class Context:
    """Collective. Chooses the ranks that run jobs, and their settings.

    A context is current from its creation until `close()` or the end of its `with` block.

    `ranks` starts that many ranks on this host, which run until the context is closed. `comm` is an
    mpi4py communicator, which mrgraph duplicates for its own use. With neither, mrgraph uses
    `MPI_COMM_WORLD`. A setting that is omitted comes from the environment variable
    `MRGRAPH_<NAME>`, if that is set.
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
        compile: Literal["auto", "always", "off"] | None = None,
        balance: Literal["auto", "off"] | None = None,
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
            compile=compile,
            balance=balance,
        )
        self._engine = _make_engine(ranks, comm, settings)
        open_engines.append(self._engine)

    def close(self) -> None:
        """Collective. Closes the context, and stops any ranks that it started."""
        if self._engine in open_engines:
            open_engines.remove(self._engine)
            self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _make_engine(ranks: int | None, comm: Any, settings: Settings) -> Engine:
    """Returns an engine that starts its own ranks, or one that uses the existing processes."""
    if ranks is not None:
        if comm is not None:
            raise ValueError("give a Context ranks= or comm=, not both")
        if not 1 <= (ranks := operator.index(ranks)) <= _MAX_STARTED_RANKS:
            raise ValueError(f"ranks must be from 1 to {_MAX_STARTED_RANKS}, not {ranks}")
        world_size = world_position()[1]
        if world_size == 1:
            # This import loads cloudpickle.
            from mrgraph.driver.remote import RemoteEngine

            return RemoteEngine(ranks, settings)
        if world_size != ranks:
            raise ValueError(f"this job already runs on {world_size} ranks, so drop ranks={ranks}")
    return connect_engine(comm, settings)


def rank() -> int:
    """Returns this process's rank in the current context."""
    return current_engine().rank


def size() -> int:
    """Returns the number of ranks in the current context."""
    return current_engine().size


def last_run() -> Run:
    """Returns the record of the latest successful run in the current context."""
    run = current_engine().last_run
    if run is None:
        raise RuntimeError("nothing has run in this context yet")
    return run
