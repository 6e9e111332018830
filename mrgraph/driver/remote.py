"""An engine whose ranks are other processes, which it has started."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from mrgraph.data import wire
from mrgraph.driver import serve, shipping
from mrgraph.driver.engine import Engine
from mrgraph.driver.handle import Broadcast
from mrgraph.ir.combine import CombineAll
from mrgraph.ir.node import Node, post_order, transform
from mrgraph.ir.persist import Persist, Persisted, PersistedHandle
from mrgraph.ir.results import Collect, CollectLocal
from mrgraph.ir.scan import Scan
from mrgraph.ir.sources import FromLocal, FromLocalTable, LocalRecords
from mrgraph.runtime.execution.failure import unpickle_error
from mrgraph.runtime.io.sources.memory import SequenceSource, TableSource
from mrgraph.runtime.launch.started import StartedRanks
from mrgraph.runtime.transport.local import LocalTransport
from mrgraph.settings import Settings

T = TypeVar("T")

_numbers = itertools.count(1)


class _Ticket:
    """Stands for something that the ranks keep. They drop it when this is dropped."""

    def __init__(self, ranks: StartedRanks) -> None:
        self.ranks, self.number = ranks, next(_numbers)
        weakref.finalize(self, ranks.notify, self.number).atexit = False


class _RemoteBroadcast(Broadcast[T]):
    """This process gets a copy only if it reads the value."""

    def __init__(self, ticket: _Ticket) -> None:
        self.ticket = ticket

    @functools.cached_property
    def _value(self) -> T:  # type: ignore[override]
        value: T = _call(self.ticket.ranks, serve.read_broadcast, self, read_only=True)
        return value

    def __reduce__(self) -> Any:
        return Broadcast, (self.value,)


class RemoteEngine(Engine):
    """It plans and decides here, as rank 0, and runs there."""

    def __init__(self, ranks: int, settings: Settings) -> None:
        # Planning needs only to know that the ranks share a host.
        planning = LocalTransport()
        planning.size, planning.hosts = ranks, (0,) * ranks
        super().__init__(planning, settings)
        self._ranks = StartedRanks(ranks, f"import {serve.__name__} as rank; rank.main()")
        self._close = weakref.finalize(self, self._ranks.close, "it was closed")
        _call(self._ranks, serve.configure, settings)

    def run(self, sinks: Sequence[Node], operation: str) -> list[Any]:
        listed = functools.cache(_listed)
        sinks = transform(sinks, lambda node, _: _for_one_script(node, listed))
        handles = [sink.handle for sink in sinks if isinstance(sink, Persist)]
        partitioners = _partitioners(sinks)
        try:
            for handle in handles:
                handle.part = _Ticket(self._ranks)
            ran: serve.RunResult = _call(self._ranks, serve.run, sinks, operation, partitioners)
        except BaseException:
            for handle in handles:
                handle.free()
            raise
        for handle, held in zip(handles, ran.persisted, strict=True):
            handle.info = serve.swap_partitioner(held, partitioners.__getitem__)
        self._history = self._history.with_entry(ran.entry)
        return ran.results

    def broadcast(self, value: T, root: int) -> Broadcast[T]:
        ticket = _Ticket(self._ranks)
        _call(self._ranks, serve.store_broadcast, ticket.number, value)
        return _RemoteBroadcast(ticket)

    def receives(self, root: int) -> bool:
        return True

    def close(self) -> None:
        self._close()


def _call(ranks: StartedRanks, *request: Any, read_only: bool = False) -> Any:
    """What a function returns on rank 0, or the first error that it raises on any."""
    bodies = ranks.call(shipping.pack(request, functools.partial(_stand_in, ranks)))
    replies = [wire.decode_value(body.toreadonly() if read_only else body) for body in bodies]
    for reply in replies:
        if reply.pickled_error:
            raise unpickle_error(reply.pickled_error)
    return replies[0].value


def _stand_in(ranks: StartedRanks, value: Any) -> Any:
    if isinstance(value, _RemoteBroadcast) and value.ticket.ranks is ranks:
        return serve.stored_object, (value.ticket.number,)
    if isinstance(value, PersistedHandle) and value.part is not None:
        if not isinstance(value.part, _Ticket) or value.part.ranks is not ranks:
            raise ValueError("this collection was persisted in a context with other ranks")
        return serve.stored_handle, (value.part.number, value.info)
    return None


def _for_one_script(node: Node, listed: Callable[[LocalRecords], list[Any]]) -> Node:
    """Only this process runs the script: its own data is all there is, and it gets all results."""
    if isinstance(node, FromLocal):
        return Scan(origin=node.origin, source=SequenceSource(records=listed(node.local)))
    if isinstance(node, FromLocalTable):
        return Scan(origin=node.origin, source=TableSource(arrays=node.arrays, schema=node.schema))
    # Every rank has the whole of an aggregate, and rank 0 answers.
    if isinstance(node, CollectLocal) and not isinstance(node.inputs[0], CombineAll):
        return Collect(inputs=node.inputs, origin=node.origin, root=0)
    return node.replace(root=0) if isinstance(node, Collect) else node


def _listed(local: LocalRecords) -> list[Any]:
    return list(local.take())


def _partitioners(sinks: Sequence[Node]) -> list[Any]:
    def of(node: Node) -> Iterator[Any]:
        yield getattr(node, "partitioner", None)
        if isinstance(node, Persisted) and (held := node.handle.info):
            yield getattr(held.layout.partitioning, "partitioner", None)

    return [found for node in post_order(sinks) for found in of(node) if found]
