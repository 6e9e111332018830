"""The engine of `Context(ranks=)`, which starts ranks as other processes and sends them graphs.

The process that runs the user's script is the *client*, and is not one of the ranks. The ranks run
the loop in `serve.py`.
"""

from __future__ import annotations

import functools
import itertools
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from mrgraph.data import wire
from mrgraph.driver import serve, shipping
from mrgraph.driver.cell_sources import Sources
from mrgraph.driver.engine import Engine
from mrgraph.driver.handle import Broadcast
from mrgraph.driver.warn import warn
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

_object_ids = itertools.count(1)
# The sources of notebook cells that each group of ranks already has.
_sent_sources: weakref.WeakKeyDictionary[StartedRanks, Sources] = weakref.WeakKeyDictionary()


class _RemoteRef:
    """A reference to an object that the ranks store. They drop it when the reference is freed."""

    def __init__(self, ranks: StartedRanks) -> None:
        self.ranks, self.number = ranks, next(_object_ids)
        weakref.finalize(self, ranks.notify, self.number).atexit = False


class _RemoteBroadcast(Broadcast[T]):
    """A broadcast value that the ranks store. The client fetches a copy only if it reads it."""

    def __init__(self, ref: _RemoteRef) -> None:
        self.ref = ref

    @functools.cached_property
    def _value(self) -> T:  # type: ignore[override]
        value: T = _call(self.ref.ranks, serve.read_broadcast, self, read_only=True)
        return value

    def __reduce__(self) -> Any:
        return Broadcast, (self.value,)


class RemoteEngine(Engine):
    """The client's engine, which sends each run to the ranks.

    Outlines, estimates and `decide` are computed in the client, which acts as rank 0.
    """

    def __init__(self, ranks: int, settings: Settings) -> None:
        # Planning needs only the number of ranks, and to know that they share one host.
        planning_transport = LocalTransport()
        planning_transport.size, planning_transport.hosts = ranks, (0,) * ranks
        super().__init__(planning_transport, settings)
        self._ranks = StartedRanks(ranks, f"import {serve.__name__} as rank; rank.main()")
        self._close = weakref.finalize(self, self._ranks.close, "it was closed")
        _call(self._ranks, serve.configure, settings, sys.orig_argv)

    def _run(self, sinks: Sequence[Node], operation: str) -> list[Any]:
        list_records = functools.cache(_list_records)
        sinks = transform(sinks, lambda node, _: _rewrite_for_client(node, list_records))
        handles = [sink.handle for sink in sinks if isinstance(sink, Persist)]
        partitioners = _partitioners(sinks)
        try:
            for handle in handles:
                handle.part = _RemoteRef(self._ranks)
            run_result: serve.RunResult = _call(
                self._ranks, serve.run, sinks, operation, partitioners
            )
        except BaseException:
            for handle in handles:
                handle.free()
            raise
        for handle, info in zip(handles, run_result.persisted, strict=True):
            handle.info = serve.swap_partitioner(info, partitioners.__getitem__)
        self._history = self._history.with_entry(run_result.entry)
        warn(run_result.entry.measures.warnings, self.rank)
        return run_result.results

    def _can_read(self, handle: PersistedHandle) -> bool:
        return isinstance(handle.part, _RemoteRef) and handle.part.ranks is self._ranks

    def broadcast(self, value: T, root: int) -> Broadcast[T]:
        ref = _RemoteRef(self._ranks)
        _call(self._ranks, serve.store_broadcast, ref.number, value)
        return _RemoteBroadcast(ref)

    def receives(self, root: int) -> bool:
        return True

    def close(self) -> None:
        self._close()


def _call(ranks: StartedRanks, *request: Any, read_only: bool = False) -> Any:
    """Calls a function on every rank. `request` is the function followed by its arguments.

    Returns rank 0's result, or raises the error of the lowest rank that failed.
    """
    sent_sources = _sent_sources.setdefault(ranks, {})
    pieces, sources = shipping.pack(request, functools.partial(_reduce_remote, ranks), sent_sources)
    bodies = ranks.call(pieces)
    replies = [wire.decode_value(body.toreadonly() if read_only else body) for body in bodies]
    for reply in replies:
        if reply.pickled_error:
            raise unpickle_error(reply.pickled_error)
    # A request that failed or was cancelled may not have been unpacked on every rank.
    sent_sources.update(sources)
    return replies[0].value


def _reduce_remote(ranks: StartedRanks, value: Any) -> Any:
    """Returns a `__reduce__` value for an object that the ranks store, and None for any other."""
    if isinstance(value, _RemoteBroadcast) and value.ref.ranks is ranks:
        return serve.stored_object, (value.ref.number,)
    if isinstance(value, PersistedHandle) and value.part is not None:
        if not isinstance(value.part, _RemoteRef) or value.part.ranks is not ranks:
            raise ValueError("this collection was persisted in a context with other ranks")
        return serve.stored_handle, (value.part.number, value.info)
    return None


def _rewrite_for_client(node: Node, list_records: Callable[[LocalRecords], list[Any]]) -> Node:
    """Adapts a node to a script that runs only in the client.

    The client's local data is the whole input, and the client receives every result through rank 0.
    """
    if isinstance(node, FromLocal):
        return Scan(origin=node.origin, source=SequenceSource(records=list_records(node.local)))
    if isinstance(node, FromLocalTable):
        return Scan(origin=node.origin, source=TableSource(arrays=node.arrays, schema=node.schema))
    # Every rank has the whole result of an aggregate, so rank 0's reply needs no gather.
    if isinstance(node, CollectLocal) and not isinstance(node.inputs[0], CombineAll):
        return Collect(inputs=node.inputs, origin=node.origin, root=0)
    return node.replace(root=0) if isinstance(node, Collect) else node


def _list_records(local: LocalRecords) -> list[Any]:
    return list(local.take())


def _partitioners(sinks: Sequence[Node]) -> list[Any]:
    """Returns the partitioner functions of the graph's nodes and of its persisted inputs."""

    def candidates(node: Node) -> Iterator[Any]:
        yield getattr(node, "partitioner", None)
        if isinstance(node, Persisted) and (info := node.handle.info):
            yield getattr(info.layout.partitioning, "partitioner", None)

    return [
        partitioner for node in post_order(sinks) for partitioner in candidates(node) if partitioner
    ]
