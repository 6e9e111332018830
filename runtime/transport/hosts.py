"""Groups ranks by host, for shared memory and for two-level collectives.

A host's *leader* is its lowest rank. Hosts are numbered from 0 in the order of their leaders.
"""

from array import array
from collections.abc import Callable

from mpi4py import MPI

from mrgraph.runtime.transport.windows import Windows


class Hosts:
    """The hosts of a communicator's ranks, with their communicators and shared-memory windows."""

    def __init__(
        self,
        comm: MPI.Intracomm,
        wait: Callable[[MPI.Request], None],
        simulated_host: int | None = None,
    ) -> None:
        """Collective. Finds the real hosts, unless every rank passes a `simulated_host`."""
        if simulated_host is None:
            self.local_comm = MPI.Intracomm(comm.Split_type(MPI.COMM_TYPE_SHARED, comm.rank))
        else:
            self.local_comm = MPI.Intracomm(comm.Split(simulated_host, comm.rank))
        leader, leaders = array("q", [comm.rank]), array("q", [0]) * comm.size
        wait(self.local_comm.Ibcast(leader))
        wait(comm.Iallgather(leader, leaders))
        host_of_leader = {leader: host for host, leader in enumerate(dict.fromkeys(leaders))}
        self.host_of_rank = tuple(host_of_leader[leader] for leader in leaders)
        # The ranks of each host, in ascending order.
        self.members: list[list[int]] = [[] for _ in host_of_leader]
        for rank, host in enumerate(self.host_of_rank):
            self.members[host].append(rank)
        self.own_host = self.host_of_rank[comm.rank]
        # The communicator of the leaders. It is null on other ranks, and if there is only one host.
        self.leader_comm = MPI.Intracomm(MPI.COMM_NULL)
        if len(self.members) > 1:
            color = MPI.UNDEFINED if self.local_comm.rank else 0
            self.leader_comm = MPI.Intracomm(comm.Split(color, comm.rank))
        self.windows = Windows(self.local_comm, wait)

    def free(self) -> None:
        """Collective. Frees the communicators and unused windows. Windows in use stay forever."""
        self.windows.free_unused()
        self.local_comm.Free()
        if self.leader_comm:
            self.leader_comm.Free()
