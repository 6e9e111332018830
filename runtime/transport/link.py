"""A set of ranks that move in steps.

Every step opens with the same all-reduce, whatever it is for. So ranks that have gone different
ways still meet, and all learn it at once. What follows the all-reduce is never in doubt.
"""

import contextlib
import os
import time
import zlib
from array import array
from collections.abc import Iterator, Sequence

from mpi4py import MPI

from mrgraph.errors import CollectiveError
from mrgraph.lowering.physical.relays import has_two_levels
from mrgraph.runtime.launch.signals import deferred_signals
from mrgraph.runtime.transport.hosts import Hosts
from mrgraph.runtime.transport.network import Network
from mrgraph.runtime.transport.two_level import TwoLevelNetwork

# The words of a step, each reduced to its maximum. Those of the step's own follow.
_MARK, _MINUS_MARK, _FAILED, _STAYER, _LEAVER, _OWN = range(6)
_OWN_WORDS = 5
_ZEROS = (0,) * _OWN_WORDS


def pause(waited: float, eager: float = 5e-4) -> None:
    """Spins, then yields, then sleeps: there may be more ranks than cores."""
    if waited > eager:
        time.sleep(min(waited / 16, 1e-3))
    elif waited > 2e-5:
        os.sched_yield()


class Link:
    def __init__(self, comm: MPI.Intracomm) -> None:
        self.rank, self.size = comm.rank, comm.size
        self.network = Network(comm, self.wait)
        self.started = False
        # Why no further step is possible, and whether another rank is reporting that.
        self.broken = ""
        self.deserted = False
        self.contexts = 0
        self._words = array("q", [0] * (_OWN + _OWN_WORDS))
        self._doing = ""
        self._timeout: float | None = None
        self._unfinished: MPI.Request | None = None

    @property
    def hosts(self) -> Hosts:
        """Known after the first step."""
        assert self.network.hosts
        return self.network.hosts

    def step(
        self, doing: str, digest: int, timeout: float | None, *own: int, failed: bool = False
    ) -> Sequence[int] | None:
        """Collective. The maxima of `own` over all ranks, or None if a rank has failed.

        Call it, and whatever it announces, under the signal shield.
        """
        if self.broken:
            raise CollectiveError(self.broken)
        self._doing, self._timeout = doing, timeout
        mark = digest ^ zlib.crc32(doing.encode())
        self._words = words = array("q", (mark, -mark, failed, 1, 0, *own, *_ZEROS[len(own) :]))
        for request in self._reduce():
            self.wait(request, eager=5e-4)
        if words[_LEAVER]:
            self.deserted = True
            self.broken = f"rank {self.leaver()} exited while rank {self.rank} was in {doing}"
            raise CollectiveError(self.broken)
        if self.network.hosts is None:
            self.network = self._grouped(None)
        if words[_FAILED]:
            return None
        if words[_MARK] != -words[_MINUS_MARK]:
            raise CollectiveError(self._describe_mismatch(doing, digest))
        return words[_OWN : _OWN + len(own)]

    def meet(self, doing: str, digest: int, timeout: float | None, *own: int) -> Sequence[int]:
        """Collective. A step that is taken again if it meets a rank announcing its failure."""
        with deferred_signals:
            while (maxima := self.step(doing, digest, timeout, *own)) is None:
                pass
        return maxima

    def announce_failure(self, timeout: float | None) -> None:
        """Joins whatever step the others take next. On a broken link there is nobody to tell."""
        if not self.broken:
            with deferred_signals:
                self.step("a failed run", 0, timeout, failed=True)

    def bye(self, crashed: bool) -> Iterator[MPI.Request]:
        """The last step, as requests to complete in turn."""
        precedence = (1 + crashed) * self.size - self.rank
        self._words = array("q", (0, 0, 0, 0, precedence, *_ZEROS))
        return self._reduce()

    def leaver(self) -> int:
        """Of the ranks that said bye in the last step, the first that crashed, else the first."""
        return -self._words[_LEAVER] % self.size

    @property
    def has_stayers(self) -> bool:
        return bool(self._words[_STAYER])

    def wait(self, request: MPI.Request, eager: float = 0.05) -> None:
        """Data moves only while both ends test, so by default this is slow to start sleeping."""
        if request.Test():
            return
        start = time.monotonic()
        try:
            while not request.Test():
                now = time.monotonic()
                if now > deferred_signals.deadline:
                    raise CollectiveError(f"rank {self.rank} was stopped in {self._doing}")
                if self._timeout is not None and now - start > self._timeout:
                    raise CollectiveError(
                        f"rank {self.rank} waited over {self._timeout:g} s (the timeout setting) "
                        f"for other ranks in {self._doing}"
                    )
                pause(now - start, eager)
        except BaseException as error:
            self._unfinished = request  # MPI may still write to its buffers.
            self.broken = str(error) or f"rank {self.rank} was interrupted in {self._doing}"
            raise

    @contextlib.contextmanager
    def regrouped(self, hosts: Sequence[int]) -> Iterator[None]:
        """Collective. Runs as if the ranks were on these hosts."""
        self.meet("pretend_hosts", hash(tuple(hosts)) >> 1, None)
        real, self.network = self.network, self._grouped(hosts[self.rank])
        try:
            yield
        finally:
            self.hosts.free()
            self.network = real

    def _grouped(self, pretended: int | None) -> Network:
        """Collective. The network that suits the hosts."""
        hosts = Hosts(self.network.comm, self.wait, pretended)
        kind = TwoLevelNetwork if has_two_levels(hosts.numbers) else Network
        return kind(self.network.comm, self.wait, hosts)

    def _reduce(self) -> Iterator[MPI.Request]:
        if not self.started:
            self.started = True
            duplicate, request = self.network.comm.Idup()
            yield request
            self.network = Network(duplicate, self.wait)
        yield from self.network.maximum(self._words)

    def _describe_mismatch(self, doing: str, digest: int) -> str:
        calls = [
            call.decode().partition(" ")[::2]
            for call in self.network.allgather(f"{digest} {doing}".encode())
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
