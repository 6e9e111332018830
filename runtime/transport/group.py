"""A group of ranks, and the sync points that keep them from hanging.

A *sync point* is a small all-reduce of a fixed layout. Every collective operation begins with one,
be it a round, a broadcast or the exit of a process. Ranks that make different calls therefore still
match each other, and all detect the mismatch at once. After a successful sync point, all ranks
agree on which MPI calls come next. A round may stay in flight while its rank computes, but it is
completed before the next sync point, so all ranks make their collective MPI calls in one order.
"""

import contextlib
import os
import time
import zlib
from array import array
from collections.abc import Callable, Iterator, Sequence

from mpi4py import MPI

from mrgraph.errors import CollectiveError
from mrgraph.lowering.physical.relays import has_two_levels
from mrgraph.runtime.launch.signals import deferred_signals
from mrgraph.runtime.transport.hosts import Hosts
from mrgraph.runtime.transport.mailboxes import MpiMailbox
from mrgraph.runtime.transport.network import Network, Steps
from mrgraph.runtime.transport.two_level import TwoLevelNetwork

# The indexes of a sync point's 64-bit fields, each of which is reduced to its maximum:
#   _CALL_ID          a hash of the operation and its digest
#   _NEGATED_CALL_ID  its negation, which yields the minimum, and so shows whether all ids are equal
#   _FAILED           1 from a rank that announces a failed run
#   _ANY_RUNNING      1 from every rank that is not exiting
#   _EXIT_PRIORITY    positive from an exiting rank, and largest from the one that should report
#   _FIRST_VALUE      the first of the caller's own values
_CALL_ID, _NEGATED_CALL_ID, _FAILED, _ANY_RUNNING, _EXIT_PRIORITY, _FIRST_VALUE = range(6)
_MAX_VALUES = 6
_ZEROS = (0,) * _MAX_VALUES
# MPI moves data only while both ends poll, and over TCP only a few kilobytes with each poll. So a
# wait for data goes on for longer before it sleeps, and then polls many times between two sleeps.
_SPIN_SECONDS, _SPIN_SECONDS_FOR_DATA = 5e-4, 5e-3
_POLLS_FOR_DATA = 64


def back_off(waited: float, spin_seconds: float = _SPIN_SECONDS) -> None:
    """Pauses between polls of a request, depending on the seconds `waited` so far.

    It spins, then yields the core, and sleeps after `spin_seconds`, because there may be more ranks
    than cores.
    """
    if waited > spin_seconds:
        time.sleep(min(waited / 16, 1e-3))
    elif waited > 2e-5:
        os.sched_yield()


class RankGroup:
    """The ranks of one communicator, and the state of their sync points."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self.rank, self.size = comm.rank, comm.size
        self.network = Network(comm, self.wait)
        self.has_synced = False
        # Once this is set, no further sync point is possible.
        self.broken_reason = ""
        # Whether the group broke because another rank exited. That rank reports the error.
        self.peer_exited = False
        self.context_count = 0
        self._fields = array("q", [0] * (_FIRST_VALUE + _MAX_VALUES))
        self._operation = ""
        self._timeout: float | None = None
        self.mailbox = MpiMailbox(comm)
        # The remaining steps of the operation in flight, and its latest request.
        self._in_flight: Steps[object] | None = None
        self._request = MPI.REQUEST_NULL
        self._abandoned: MPI.Request | None = None
        # Whether all ranks have joined the round in flight, and its data is on its way.
        self.moves_data = False

    @property
    def hosts(self) -> Hosts:
        """The ranks' hosts, which are known after the first sync point."""
        assert self.network.hosts
        return self.network.hosts

    def try_sync(
        self, operation: str, digest: int, timeout: float | None, *values: int, failed: bool = False
    ) -> Sequence[int] | None:
        """Collective. Runs a sync point, and returns the maximum of each value over all ranks.

        Returns None if a rank has announced a failure. Raises CollectiveError if the ranks differ
        in `operation` or `digest`, or if one has exited. The caller must defer signals during this
        call and during the communication that follows from it.
        """
        maxima: list[Sequence[int] | None] = []

        def steps() -> Steps[None]:
            maxima.append((yield from self.sync_steps(operation, digest, timeout, values, failed)))

        self.start(steps())
        self.wait_until(self.advance)
        return maxima[0]

    def start(self, steps: Steps[object]) -> None:
        """Collective. Puts an operation in flight, after completing any earlier one.

        Its first step is a sync point. The caller must defer signals, as also for `advance`.
        """
        if self.broken_reason:
            raise CollectiveError(self.broken_reason)
        if self._in_flight:
            self.wait_until(self.advance)
        self._in_flight = steps

    def advance(self) -> bool:
        """Takes the steps that need no waiting. Returns whether no operation is left in flight."""
        if self.broken_reason:
            raise CollectiveError(self.broken_reason)
        try:
            while (steps := self._in_flight) and self._request.Test():
                self._in_flight = None  # It stays so if the step raises.
                if (request := next(steps, None)) is not None:
                    self._in_flight, self._request = steps, request
        except CollectiveError:
            raise
        except BaseException as error:
            self._break(error)  # The other ranks expect the remaining steps.
            raise
        return not self._in_flight

    def sync_steps(
        self,
        operation: str,
        digest: int,
        timeout: float | None,
        values: Sequence[int],
        failed: bool = False,
    ) -> Steps[Sequence[int] | None]:
        """The steps of `try_sync`."""
        self._operation, self._timeout, self.moves_data = operation, timeout, False
        call_id = digest ^ zlib.crc32(operation.encode())
        self._fields = fields = array(
            "q", (call_id, -call_id, failed, 1, 0, *values, *_ZEROS[len(values) :])
        )
        yield from self._allreduce_fields()
        if fields[_EXIT_PRIORITY]:
            self.peer_exited = True
            self.broken_reason = (
                f"rank {self.exited_rank()} exited while rank {self.rank} was in {operation}"
            )
            raise CollectiveError(self.broken_reason)
        if self.network.hosts is None:
            self.network = self._make_network(None)
        if fields[_FAILED]:
            return None
        if fields[_CALL_ID] != -fields[_NEGATED_CALL_ID]:
            raise CollectiveError(self._describe_mismatch(operation, digest))
        return fields[_FIRST_VALUE : _FIRST_VALUE + len(values)]

    def sync(
        self, operation: str, digest: int, timeout: float | None, *values: int
    ) -> Sequence[int]:
        """Collective. Repeats `try_sync` until no rank announces a failure."""
        with deferred_signals:
            while (maxima := self.try_sync(operation, digest, timeout, *values)) is None:
                pass
        return maxima

    def announce_failure(self, timeout: float | None) -> None:
        """Reports a failure at the other ranks' next sync point, unless the group is broken."""
        if not self.broken_reason:
            with deferred_signals:
                self.try_sync("a failed run", 0, timeout, failed=True)

    def start_exit_barrier(self, crashed: bool) -> Iterator[MPI.Request]:
        """Collective. Starts the last sync point. The caller must complete each request in turn."""
        if steps := self._in_flight:
            self._in_flight = None
            yield self._request
            with contextlib.suppress(CollectiveError):
                yield from steps
        priority = (1 + crashed) * self.size - self.rank
        self._fields = array("q", (0, 0, 0, 0, priority, *_ZEROS))
        yield from self._allreduce_fields()

    def exited_rank(self) -> int:
        """Returns the lowest rank that crashed at the last sync point, else the lowest to exit."""
        return -self._fields[_EXIT_PRIORITY] % self.size

    @property
    def any_rank_running(self) -> bool:
        """Whether some rank was not exiting at the last sync point."""
        return bool(self._fields[_ANY_RUNNING])

    def wait(self, request: MPI.Request) -> None:
        """Polls a request until it completes. A timeout or an interrupt breaks the group."""
        self._abandoned = request  # If the wait fails, MPI may still write to its buffers.
        self.wait_until(request.Test, request)
        self._abandoned = None

    def wait_until(self, is_done: Callable[[], bool], transfer: MPI.Request | None = None) -> None:
        """Polls a condition until it holds. A timeout or an interrupt breaks the group.

        `transfer` is a request that may move much data, if it is not one of the round in flight.
        """
        if is_done():
            return
        start = time.monotonic()
        try:
            while not is_done():
                now = time.monotonic()
                if now > deferred_signals.deadline:
                    self.broken_reason = f"rank {self.rank} was stopped in {self._operation}"
                elif self._timeout is not None and now - start > self._timeout:
                    self.broken_reason = (
                        f"rank {self.rank} waited over {self._timeout:g} s (the timeout setting) "
                        f"for other ranks in {self._operation}"
                    )
                if self.broken_reason:
                    raise CollectiveError(self.broken_reason)
                request = self._request if transfer is None and self.moves_data else transfer
                if request is None:
                    back_off(now - start)
                elif not any(request.Test() for _ in range(_POLLS_FOR_DATA)):
                    back_off(now - start, _SPIN_SECONDS_FOR_DATA)
        except CollectiveError:
            raise
        except BaseException as error:
            self._break(error)
            raise

    def _break(self, error: BaseException) -> None:
        interrupted = f"rank {self.rank} was interrupted in {self._operation}"
        self.broken_reason = str(error) or interrupted

    @contextlib.contextmanager
    def simulated_hosts(self, hosts: Sequence[int]) -> Iterator[None]:
        """Collective. Runs the block as if rank `r` were on host `hosts[r]`."""
        self.sync("simulate_hosts", hash(tuple(hosts)) >> 1, None)
        real_network, self.network = self.network, self._make_network(hosts[self.rank])
        try:
            yield
        finally:
            self.hosts.free()
            self.network = real_network

    def _make_network(self, simulated_host: int | None) -> Network:
        """Collective. Groups the ranks by host, and returns the network that suits that layout."""
        hosts = Hosts(self.network.comm, self.wait, simulated_host)
        network_class = TwoLevelNetwork if has_two_levels(hosts.host_of_rank) else Network
        return network_class(self.network.comm, self.wait, hosts)

    def _allreduce_fields(self) -> Iterator[MPI.Request]:
        """Yields the requests of the all-reduce. The first call duplicates the communicator."""
        if not self.has_synced:
            self.has_synced = True
            duplicate, request = self.network.comm.Idup()
            yield request
            self.network, self.mailbox = Network(duplicate, self.wait), MpiMailbox(duplicate)
        yield from self.network.allreduce_max(self._fields)

    def _describe_mismatch(self, operation: str, digest: int) -> str:
        """Collective. Returns an error message that names two ranks whose calls differ."""
        calls = [
            call.decode().partition(" ")[::2]
            for call in self.network.allgather(f"{digest} {operation}".encode())
        ]
        other = next(rank for rank, call in enumerate(calls) if call != calls[0])
        first, second = calls[0][1], calls[other][1]
        if first == second:
            return (
                f"ranks 0 and {other} both reached {first}, but with different graphs, arguments "
                "or contexts: every rank must build the same graph"
            )
        return (
            f"rank 0 reached {first} while rank {other} reached {second}: "
            "every rank must make the same collective calls, in the same order"
        )
