"""Chooses the transport for a context.

The MPI modules are imported inside the functions, so that a process that cannot have other ranks
never loads mpi4py.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from mrgraph.runtime.launch import allocator, launcher, mpi_start
from mrgraph.runtime.transport.base import Transport
from mrgraph.runtime.transport.local import LocalTransport

# Starting MPI can take far longer than any later wait for other ranks.
_MIN_START_TIMEOUT_SECONDS = 60.0


def connect(comm: Any = None, timeout: float | None = None) -> Transport:
    """Collective if `comm` is given. Returns a transport on `comm`, or else on `MPI_COMM_WORLD`.

    `timeout` limits each wait for other ranks, in seconds.
    """
    # This must precede the import of mpi4py, which would look like the program's own.
    allocator.tune_malloc_if_owned()
    if comm is None and not _may_have_peers():
        return LocalTransport()
    with mpi_start.watched(timeout and max(timeout, _MIN_START_TIMEOUT_SECONDS)):
        from mrgraph.runtime.transport import groups, mpi

        group = groups.world_group() if comm is None else groups.group_for(comm, timeout)
    return mpi.MpiTransport(group, timeout) if group.size > 1 else LocalTransport()


def world_position() -> tuple[int, int]:
    """Returns this process's rank in the whole job, and the job's size. It is not collective."""
    world = connect()
    return world.rank, world.size


@contextlib.contextmanager
def simulate_hosts(hosts: Sequence[int]) -> Iterator[None]:
    """Collective. Simulates several hosts for tests: rank `r` of the job is on host `hosts[r]`."""
    if world_position()[1] == 1:
        yield
        return
    from mrgraph.runtime.transport import groups

    with groups.world_group().simulated_hosts(hosts):
        yield


def _may_have_peers() -> bool:
    return bool(launcher.current_launch() or launcher.mpi_is_running()) and not launcher.is_child()
