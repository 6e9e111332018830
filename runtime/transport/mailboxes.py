"""Sends messages between two ranks over MPI, outside the rounds."""

from collections.abc import Sequence

from mpi4py import MPI

from mrgraph.runtime.transport.network import allocate

# MPI guarantees tags up to this number.
_MAX_TAG = 32767


class MpiMailbox:
    """The `Mailbox` of a group of ranks.

    A synchronous send completes only once it has been matched. When no rank has a request left,
    no message can therefore reach a later run, or be pending when MPI ends.
    """

    def __init__(self, comm: MPI.Intracomm) -> None:
        self.allows_threads = MPI.Query_thread() == MPI.THREAD_MULTIPLE
        self._comm = comm
        self._sends: list[MPI.Request] = []
        self._receives: list[tuple[MPI.Request, int, int, memoryview]] = []

    def send(self, rank: int, tag: int, pieces: Sequence[memoryview]) -> None:
        self._sends.append(self._comm.Issend([b"".join(pieces), MPI.BYTE], rank, tag % _MAX_TAG))

    def receive(self, tag: int | None) -> list[tuple[int, memoryview]]:
        """A tag of None matches all messages."""
        status, wanted = MPI.Status(), MPI.ANY_TAG if tag is None else tag % _MAX_TAG
        while message := self._comm.Improbe(MPI.ANY_SOURCE, wanted, status):
            payload = allocate(status.Get_count(MPI.BYTE))
            request = message.Irecv([payload, MPI.BYTE])
            self._receives.append((request, status.source, status.tag, payload))
        self._sends = [request for request in self._sends if not request.Test()]
        arrived, receives, self._receives = [], self._receives, []
        for request, source, found, payload in receives:
            if not request.Test():
                self._receives.append((request, source, found, payload))
            elif wanted in (found, MPI.ANY_TAG):  # Any other is left over from an earlier scan.
                arrived.append((source, payload))
        return arrived

    def has_messages_in_flight(self) -> bool:
        self._sends = [request for request in self._sends if not request.Test()]
        return bool(self._sends or self._receives)
