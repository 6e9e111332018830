"""This process's links: one for each set of ranks, whatever the number of contexts.

Contexts over the same ranks share a link, so calls that differ in their context still meet.
"""

import os
import time
from typing import Any, NamedTuple

from mpi4py import MPI

from mrgraph.errors import MrgraphError
from mrgraph.runtime.launch import ending, launcher
from mrgraph.runtime.transport.link import Link, pause

# By the world ranks of their members, in order. The world's own is under None.
_links: dict[tuple[int, ...] | None, Link] = {}


class Parting(NamedTuple):
    in_step: bool
    # Whether it falls to this rank to report the crash, or else the trouble.
    speaks: bool
    trouble: str = ""


def world() -> Link:
    """Not collective: the link duplicates the communicator in its first step."""
    if None not in _links:
        if not MPI.Is_initialized():
            MPI.Init_thread()
        _check_launch()
        _links[None] = Link(MPI.COMM_WORLD)
        if MPI.COMM_WORLD.size > 1:
            ending.install_hooks(MPI.COMM_WORLD.rank)
            # MPI_Finalize begins by deleting these attributes, should the program call it.
            key = MPI.Comm.Create_keyval(delete_fn=lambda *_: ending.leave(finalizing=True))
            MPI.COMM_SELF.Set_attr(key, True)
    return _links[None]


def over(comm: Any, timeout: float | None) -> Link:
    """Collective. The caller may free `comm` afterwards."""
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise TypeError(f"comm must be an mpi4py intracommunicator with this rank in it: {comm!r}")
    whole = world()
    if comm.Compare(MPI.COMM_WORLD) in (MPI.IDENT, MPI.CONGRUENT):
        return whole
    group, everyone = comm.Get_group(), MPI.COMM_WORLD.Get_group()
    members = tuple(group.Translate_ranks(None, everyone))
    group.Free()
    everyone.Free()
    if members not in _links:
        _links[members] = Link(comm)
        _links[members].meet("Context", 0, timeout)
    return _links[members]


def library() -> str:
    return " ".join(MPI.Get_library_version().splitlines()[0].split(",")[0].strip("\0").split())


def say_bye(*, crashed: bool, patience: float, finalizing: bool = False) -> Parting:
    """Takes a last step on all links at once, as others may be waiting on any of them.

    A program that finalizes MPI itself may share the world with ranks that do not run mrgraph.
    """
    whole = world()
    for link in _links.values():
        if link.broken:
            return Parting(False, not link.deserted, link.broken)
    steps = {link: link.bye(crashed) for link in _links.values() if link.started or not finalizing}
    requests = dict.fromkeys(steps, MPI.REQUEST_NULL)
    start = time.monotonic()
    while requests:
        for link in [link for link in requests if requests[link].Test()]:
            if (request := next(steps[link], None)) is not None:
                requests[link] = request
                continue
            del requests[link]
            if link.has_stayers:
                trouble = (
                    f"rank {MPI.COMM_WORLD.rank} exited while other ranks were in a collective call"
                )
                return Parting(False, link.leaver() == link.rank, trouble)
        if (waited := time.monotonic() - start) > patience:
            return Parting(False, True)
        pause(waited)
    return Parting(True, whole.leaver() == whole.rank)


def _check_launch() -> None:
    launch, comm = launcher.current_launch(), MPI.COMM_WORLD
    if launch and (launch.rank >= comm.size or launch.size not in (None, comm.size)):
        raise MrgraphError(
            f"{launch.launcher} started {launch.size or 'several'} processes, but the MPI library "
            f"loaded, {library()}, counts {comm.size}. Use the launcher that belongs to this "
            "library, or choose the library with MPI4PY_LIBMPI; under srun, see its --mpi option"
        )


def _disown() -> None:
    for link in _links.values():
        link.broken = "a forked process cannot use its parent's context"


os.register_at_fork(after_in_child=_disown)
