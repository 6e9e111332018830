"""Which ranks are on which host."""

from array import array
from collections.abc import Callable

from mpi4py import MPI

from mrgraph.runtime.transport.windows import Windows


class Hosts:
    """Making one is collective. They are the real hosts, unless each rank names its own."""

    def __init__(
        self, comm: MPI.Intracomm, wait: Callable[[MPI.Request], None], pretended: int | None = None
    ) -> None:
        if pretended is None:
            self.within = MPI.Intracomm(comm.Split_type(MPI.COMM_TYPE_SHARED, comm.rank))
        else:
            self.within = MPI.Intracomm(comm.Split(pretended, comm.rank))
        leader, leaders = array("q", [comm.rank]), array("q", [0]) * comm.size
        wait(self.within.Ibcast(leader))
        wait(comm.Iallgather(leader, leaders))
        numbering = {leader: number for number, leader in enumerate(dict.fromkeys(leaders))}
        # Each rank's host, and each host's ranks.
        self.numbers = tuple(numbering[leader] for leader in leaders)
        self.members: list[list[int]] = [[] for _ in numbering]
        for rank, number in enumerate(self.numbers):
            self.members[number].append(rank)
        self.here = self.numbers[comm.rank]
        # The first rank of each host. Null on other ranks, and where there is one host.
        self.leaders = MPI.Intracomm(MPI.COMM_NULL)
        if len(self.members) > 1:
            colour = MPI.UNDEFINED if self.within.rank else 0
            self.leaders = MPI.Intracomm(comm.Split(colour, comm.rank))
        self.windows = Windows(self.within, wait)

    def free(self) -> None:
        """Collective. A window that is still viewed stays for good."""
        self.windows.free_unused()
        self.within.Free()
        if self.leaders:
            self.leaders.Free()
