"""The main loop of a rank that `Context(ranks=)` started, and the functions that it serves.

The *client* is the process that started the ranks (see `remote.py`). Its request is a function of
this module with its arguments, which every rank calls. A rank exits when its connection closes.
"""

import contextlib
import importlib
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mrgraph.data import wire
from mrgraph.driver import shipping
from mrgraph.driver.cell_sources import adopt_command_line
from mrgraph.driver.current import connect_engine, current_engine, open_engines
from mrgraph.driver.handle import Broadcast
from mrgraph.driver.warn import MrgraphWarning
from mrgraph.errors import CollectiveError
from mrgraph.ir.node import Node
from mrgraph.ir.persist import Persist, PersistedHandle
from mrgraph.lowering.rules.persist import PersistedInfo
from mrgraph.runtime.execution.failure import pickle_error
from mrgraph.runtime.execution.history import Entry
from mrgraph.runtime.launch import allocator, messages, started
from mrgraph.runtime.launch.signals import Terminated, deferred_signals, interrupt
from mrgraph.settings import Settings

# The persisted handles and broadcast values on this rank, by the ids that the client gave them.
_objects_by_id: dict[int, Any] = {}


class Reply(NamedTuple):
    """The return value of a request, or the error that it raised."""

    value: Any
    pickled_error: bytes | None = None


class RunResult(NamedTuple):
    """The results of a run, and its entry for the client's run history."""

    results: list[Any]
    entry: Entry
    # One item per `Persist` sink. Each partitioner is replaced by its index in the request's list.
    persisted: list[PersistedInfo]


class Cancelled(KeyboardInterrupt):
    """The cancel signal came, from a client that was interrupted or from another process."""


class _Server:
    """Receives the client's messages on one rank, and replies to them."""

    def __init__(self, address: str) -> None:
        self._engine = current_engine()
        self._engine.transport.open("Context", 0)
        self._busy = False
        self._connection = started.join(address, self._engine.rank, self._cancel)

    def serve(self) -> None:
        while self._handle_message():
            pass

    def _handle_message(self) -> bool:
        """Handles the next message. Returns False if the client has closed the connection."""
        if (message := messages.receive(self._connection)) is None:
            return False
        if message.body is None:  # The client no longer needs the object with this id.
            _objects_by_id.pop(message.number, None)
            return True
        # The engine and the executor stop deferring signals where a rank can safely be cancelled.
        with contextlib.suppress(Cancelled), deferred_signals:
            self._busy = True
            status, pieces = self._execute(message.body)
            self._busy = False
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
            with messages.body_file(pieces) if pieces else contextlib.nullcontext() as body:
                messages.send(self._connection, status, body)
        return True

    def _execute(self, body: memoryview) -> tuple[int, Sequence[bytes | memoryview]]:
        """Collective. Executes a request, and returns the reply's status and body.

        Only rank 0 replies with the return value, but any rank may reply with an error.
        """
        try:
            importlib.invalidate_caches()
            function, *arguments = self._engine.collectively(lambda: shipping.unpack(body))
            value = function(*arguments)
            return started.COMPLETED, [] if self._engine.rank else wire.encode_value(Reply(value))
        except Terminated:
            raise
        except CollectiveError as error:
            return started.COLLECTIVE_ERROR, [str(error).encode()]
        except BaseException as error:
            return started.COMPLETED, wire.encode_value(Reply(None, pickle_error(error)))

    def _cancel(self) -> None:
        if self._busy and deferred_signals.pending is None:
            # The client ignores the replies to a request that it has cancelled itself.
            name = started.CANCEL_SIGNAL.name
            interrupt(
                Cancelled(f"the run was cancelled, because rank {self._engine.rank} got {name}")
            )


def main() -> None:
    """Serves requests on this rank. `sys.argv[1]` is the address of the client's socket."""
    allocator.tune_malloc_if_owned(entry_point=True)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    # The client issues each run's warnings, under its own filters.
    warnings.simplefilter("ignore", MrgraphWarning)
    _Server(sys.argv[1]).serve()


def configure(settings: Settings, command_line: list[str]) -> None:
    """Opens a context with the client's settings, for all later requests."""
    adopt_command_line(command_line)
    engine = connect_engine(None, settings)
    engine.compares_graphs = False
    open_engines.append(engine)


def run(sinks: Sequence[Node], operation: str, partitioners: list[Callable[..., int]]) -> RunResult:
    """Collective. Runs a graph. `partitioners` lists the graph's partitioner functions."""
    engine = current_engine()
    results = engine.run(sinks, operation)
    persisted = [sink.handle.info for sink in sinks if isinstance(sink, Persist)]
    index_of = {id(partitioner): index for index, partitioner in enumerate(partitioners)}
    return RunResult(
        results,
        engine.last_entry,
        [swap_partitioner(info, lambda p: index_of.get(id(p))) for info in persisted],
    )


def swap_partitioner(info: PersistedInfo, swap: Callable[[Any], Any]) -> PersistedInfo:
    """Returns `info` with its partitioner replaced by `swap(partitioner)`.

    Partitioners compare by identity, which pickling loses, so they return to the client as indexes.
    If `swap` returns None, the partitioning is dropped.
    """
    partitioning = info.layout.partitioning
    if partitioning is None or partitioning.partitioner is None:
        return info
    replacement = swap(partitioning.partitioner)
    partitioning = None if replacement is None else partitioning._replace(partitioner=replacement)
    return info._replace(layout=info.layout._replace(partitioning=partitioning))


def store_broadcast(number: int, value: Any) -> None:
    """Collective. Broadcasts rank 0's value, and stores the handle under the id `number`."""
    _objects_by_id[number] = current_engine().broadcast(value, 0)


def read_broadcast(handle: Broadcast[Any]) -> Any:
    return handle.value


def stored_object(number: int) -> Any:
    """Returns the object with this id. Unpickling a request calls it for each broadcast value."""
    return _objects_by_id[number]


def stored_handle(number: int, info: PersistedInfo | None) -> PersistedHandle:
    """Returns the persisted handle with this id, creating it on first use.

    The client sends `info` again with each graph, so that a partitioner that appears in both is
    unpickled as one object.
    """
    handle: PersistedHandle = _objects_by_id.setdefault(number, PersistedHandle())
    handle.info = info
    return handle
