"""Choosing a transport. Nothing here imports mpi4py unless there may be other ranks."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from mrgraph.runtime.launch import launcher
from mrgraph.runtime.transport.base import Transport
from mrgraph.runtime.transport.local import LocalTransport


def connect(comm: Any = None, timeout: float | None = None) -> Transport:
    """Collective if `comm` is given. `timeout` bounds each wait for other ranks, in seconds."""
    if comm is None and not _in_world():
        return LocalTransport()
    from mrgraph.runtime.transport import links, mpi

    link = links.world() if comm is None else links.over(comm, timeout)
    return mpi.MpiTransport(link, timeout) if link.size > 1 else LocalTransport()


def world_position() -> tuple[int, int]:
    """This process's rank in the whole job, and the job's size. Not collective."""
    world = connect()
    return world.rank, world.size


@contextlib.contextmanager
def pretend_hosts(hosts: Sequence[int]) -> Iterator[None]:
    """Collective, for tests on one machine: rank `r` of the world is on host `hosts[r]`."""
    if world_position()[1] == 1:
        yield
        return
    from mrgraph.runtime.transport import links

    with links.world().regrouped(hosts):
        yield


def _in_world() -> bool:
    return bool(launcher.current_launch() or launcher.mpi_is_running()) and not launcher.is_child()
