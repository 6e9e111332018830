"""A rank that `Context(ranks=)` started. It answers requests until its line closes."""

import contextlib
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mrgraph.data import wire
from mrgraph.driver import shipping
from mrgraph.driver.current import connect_engine, current_engine, open_engines
from mrgraph.driver.handle import Broadcast
from mrgraph.errors import CollectiveError
from mrgraph.ir.node import Node
from mrgraph.ir.persist import Persist, PersistedHandle
from mrgraph.lowering.rules.persist import PersistedInfo
from mrgraph.runtime.execution.failure import pickle_error
from mrgraph.runtime.execution.history import Entry
from mrgraph.runtime.launch import messages, started
from mrgraph.runtime.launch.signals import Terminated, deferred_signals, interrupt
from mrgraph.settings import Settings

# Holdings and broadcast values, by the numbers that the starting process gave them.
_kept: dict[int, Any] = {}


class Reply(NamedTuple):
    value: Any
    pickled_error: bytes | None = None


class Ran(NamedTuple):
    results: list[Any]
    entry: Entry
    # For each sink that persists. A partitioner is given by its place in the request's list.
    held: list[PersistedInfo]


class Cancelled(KeyboardInterrupt):
    """The starting process was interrupted."""


class _Server:
    def __init__(self, address: str) -> None:
        self._engine = current_engine()
        self._engine.transport.open("Context", 0)
        self._busy = False
        self._line = started.join(address, self._engine.rank, self._cancel)

    def serve(self) -> None:
        while self._answer_one():
            pass

    def _answer_one(self) -> bool:
        if (letter := messages.receive(self._line)) is None:
            return False
        if letter.body is None:
            _kept.pop(letter.number, None)
            return True
        # The executor lifts the shield, for just as long as a rank may safely drop out.
        with contextlib.suppress(Cancelled), deferred_signals:
            self._busy = True
            number, pieces = self._reply(letter.body)
            self._busy = False
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
            with messages.written(pieces) if pieces else contextlib.nullcontext() as body:
                messages.send(self._line, number, body)
        return True

    def _reply(self, body: memoryview) -> tuple[int, Sequence[bytes | memoryview]]:
        """Rank 0 gives the value. Any rank may give an error."""
        try:
            importlib.invalidate_caches()
            function, *arguments = self._engine.collectively(lambda: shipping.unpack(body))
            value = function(*arguments)
            return started.ANSWERED, [] if self._engine.rank else wire.encode_value(Reply(value))
        except Terminated:
            raise
        except CollectiveError as error:
            return started.OUT_OF_STEP, [str(error).encode()]
        except BaseException as error:
            return started.ANSWERED, wire.encode_value(Reply(None, pickle_error(error)))

    def _cancel(self) -> None:
        if self._busy and deferred_signals.held is None:
            interrupt(Cancelled())


def main() -> None:
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    _Server(sys.argv[1]).serve()


def configure(settings: Settings) -> None:
    open_engines.append(connect_engine(None, settings))


def run(sinks: Sequence[Node], operation: str, partitioners: list[Callable[..., int]]) -> Ran:
    engine = current_engine()
    results = engine.run(sinks, operation)
    held = [sink.handle.info for sink in sinks if isinstance(sink, Persist)]
    place_of = {id(partitioner): place for place, partitioner in enumerate(partitioners)}
    return Ran(
        results,
        engine.last_entry,
        [swap_partitioner(h, lambda p: place_of.get(id(p))) for h in held],
    )


def swap_partitioner(held: PersistedInfo, swap: Callable[[Any], Any]) -> PersistedInfo:
    """Partitioners are the same only by identity. One that swaps to None is forgotten."""
    partitioning = held.layout.partitioning
    if partitioning is None or partitioning.partitioner is None:
        return held
    other = swap(partitioning.partitioner)
    partitioning = None if other is None else partitioning._replace(partitioner=other)
    return held._replace(layout=held.layout._replace(partitioning=partitioning))


def keep_broadcast(number: int, value: Any) -> None:
    _kept[number] = current_engine().broadcast(value, 0)


def read_broadcast(handle: Broadcast[Any]) -> Any:
    return handle.value


def kept(number: int) -> Any:
    return _kept[number]


def kept_handle(number: int, context: PersistedInfo | None) -> PersistedHandle:
    """The facts come anew with each graph, so that a partitioner in both is one function."""
    handle: PersistedHandle = _kept.setdefault(number, PersistedHandle())
    handle.info = context
    return handle
