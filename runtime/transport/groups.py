"""This process's rank groups, and the exit barrier that it runs on all of them when it ends.

There is one `RankGroup` per set of ranks, however many contexts use it. Ranks that make a call in
different contexts therefore still reach the same sync point, and detect the mismatch.
"""

import os
import time
from typing import Any

from mpi4py import MPI

from mrgraph.errors import MrgraphError
from mrgraph.runtime.launch import death_watchdog, ending, launcher
from mrgraph.runtime.launch.ending import ExitOutcome
from mrgraph.runtime.transport.group import RankGroup, back_off

# A group's key lists its members' ranks in `MPI_COMM_WORLD`, in order. The key of the group of
# `MPI_COMM_WORLD` itself is None.
_groups: dict[tuple[int, ...] | None, RankGroup] = {}


def world_group() -> RankGroup:
    """Returns the group of `MPI_COMM_WORLD`, and starts MPI if necessary.

    Apart from starting MPI it is not collective, because the group duplicates the communicator only
    at its first sync point.
    """
    if None not in _groups:
        if not MPI.Is_initialized():
            MPI.Init_thread()
        _check_launch()
        _groups[None] = RankGroup(MPI.COMM_WORLD)
        if MPI.COMM_WORLD.size > 1:
            ending.install_hooks(MPI.COMM_WORLD.rank, world_group, exit_barrier)
            death_watchdog.start(MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size)
            # MPI_Finalize first deletes the attributes of `MPI_COMM_SELF`. This callback therefore
            # runs the exit barrier if the program finalizes MPI itself.
            key = MPI.Comm.Create_keyval(delete_fn=lambda *_: ending.leave_job(finalizing=True))
            MPI.COMM_SELF.Set_attr(key, True)
    return _groups[None]


def group_for(comm: Any, timeout: float | None) -> RankGroup:
    """Collective. Returns the group of `comm`'s ranks. The caller may free `comm` afterwards."""
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise TypeError(f"comm must be an mpi4py intracommunicator with this rank in it: {comm!r}")
    world = world_group()
    if comm.Compare(MPI.COMM_WORLD) in (MPI.IDENT, MPI.CONGRUENT):
        return world
    mpi_group, mpi_world_group = comm.Get_group(), MPI.COMM_WORLD.Get_group()
    members = tuple(mpi_group.Translate_ranks(None, mpi_world_group))
    mpi_group.Free()
    mpi_world_group.Free()
    if members not in _groups:
        _groups[members] = RankGroup(comm)
        _groups[members].sync("Context", 0, timeout)
    return _groups[members]


def library() -> str:
    """Returns the name and version of the loaded MPI library."""
    return " ".join(MPI.Get_library_version().splitlines()[0].split(",")[0].strip("\0").split())


def exit_barrier(*, crashed: bool, timeout: float, finalizing: bool = False) -> ExitOutcome:
    """Collective. Runs the last sync point of every group, for at most `timeout` seconds.

    The groups are polled together, because other ranks may be waiting in any of them. If the
    program is `finalizing` MPI itself, groups that never synchronized are skipped, because
    `MPI_COMM_WORLD` may include ranks that do not run mrgraph.
    """
    world = world_group()
    for group in _groups.values():
        if group.broken_reason:
            return ExitOutcome(False, not group.peer_exited, group.broken_reason)
    barriers = {
        group: group.start_exit_barrier(crashed)
        for group in _groups.values()
        if group.has_synced or not finalizing
    }
    requests = dict.fromkeys(barriers, MPI.REQUEST_NULL)
    start = time.monotonic()
    while requests:
        for group in [group for group in requests if requests[group].Test()]:
            if (request := next(barriers[group], None)) is not None:
                requests[group] = request
                continue
            del requests[group]
            if group.any_rank_running:
                error = (
                    f"rank {MPI.COMM_WORLD.rank} exited while other ranks were in a collective call"
                )
                return ExitOutcome(False, group.exited_rank() == group.rank, error)
        if (waited := time.monotonic() - start) > timeout:
            return ExitOutcome(False, True)
        back_off(waited)
    return ExitOutcome(True, world.exited_rank() == world.rank)


def _check_launch() -> None:
    """Raises if MPI and the launcher disagree on the job's size, as mismatched ones do."""
    launch, comm = launcher.current_launch(), MPI.COMM_WORLD
    if launch and (
        launch.rank >= comm.size
        or launch.size not in (None, comm.size)
        or (comm.size == 1 and launcher.has_other_tasks(launch))
    ):
        raise MrgraphError(
            f"{launch.launcher} started {launch.size or 'several'} processes, but the MPI library "
            f"loaded, {library()}, counts {comm.size}. Use the launcher that belongs to this "
            "library, or choose the library with MPI4PY_LIBMPI; under srun, see its --mpi option"
        )


def _invalidate_after_fork() -> None:
    for group in _groups.values():
        group.broken_reason = "a forked process cannot use its parent's context"


os.register_at_fork(after_in_child=_invalidate_after_fork)
