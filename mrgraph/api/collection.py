"""The base class of Bag and Table, with the methods that both have, and `persist`."""

from __future__ import annotations

import functools
import operator
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn, Self

import pyarrow as pa

from mrgraph import api
from mrgraph.api.arguments import count_argument
from mrgraph.api.checkpoints import write_checkpoint
from mrgraph.api.lazy import Lazy, R
from mrgraph.api.own_frames import hides_own_frames
from mrgraph.api.writers import check_flags
from mrgraph.driver.current import current_engine, engine_for_display
from mrgraph.errors import Message, PythonOnly, message_of
from mrgraph.ir.arrange import Sample
from mrgraph.ir.node import Node, Origin, caller_origin
from mrgraph.ir.persist import Persist, Persisted, PersistedHandle
from mrgraph.ir.results import Collect, CollectLocal
from mrgraph.lowering.physical.outline import outline_graph

if TYPE_CHECKING:
    from mrgraph.api.formatted_columns import Formatted


class Collection(Lazy[R]):
    """A lazy collection of rows that is partitioned over the ranks."""

    # A Table's columns of text that stands for numbers or dates.
    _formatted: Formatted = MappingProxyType({})

    def __init__(self, node: Node, *inputs: Collection[Any]) -> None:
        """Wraps `node`, and raises TypeError if it does not support its inputs' column types.

        `inputs` are the collections that wrap the node's inputs.
        """
        self._node = node
        # The schema is None for a Bag, and for a Table whose types are known only at run time. The
        # same holds for the column names.
        self._schema: pa.Schema | None
        self._schema, self._formatted = check_step(node, *inputs)
        self._names: tuple[str, ...] | None = node.columns(*(c._names for c in inputs))

    def _like(self, node: Node) -> Self:
        """Returns a collection of this class, for a node whose only input is this collection."""
        return type(self)(node, self)

    def _persisted(self, handle: PersistedHandle, origin: Origin) -> Self:
        """Returns a collection of this class that reads the rows in a persisted handle."""
        node = Persisted(
            origin=origin, handle=handle, name=handle.info.name, names=None, schema=None
        )
        return type(self)(node)

    def _schema_to_write(self) -> pa.Schema | None:
        """Returns the schema for an output in which no rank has a batch, or None for a Bag."""
        return None

    def _sink(self, origin: Origin, root: int | None) -> Node:
        return Collect(inputs=(self._node,), origin=origin, root=root)

    def _run(self, sink: Node) -> R:
        return self._value(current_engine().run([sink], sink.origin.verb)[0])

    @hides_own_frames
    def take(self, n: int) -> R:
        """Collective. Returns the first `n` rows. Each rank stops reading once it has that many."""
        sink = Collect(
            inputs=(self._node,), origin=caller_origin("take"), limit=count_argument("n", n)
        )
        rows: Any = self._run(sink)
        first: R = rows[:n]
        return first

    @hides_own_frames
    def local(self) -> R:
        """Collective. Runs the graph, and returns only the rows that are on this rank."""
        return self._run(CollectLocal(inputs=(self._node,), origin=caller_origin("local")))

    @hides_own_frames
    def persist(self) -> Self:
        """Collective. Runs the graph, and returns a collection that keeps the result for reuse.

        The rows keep their partitioning.
        """
        persisted: Self = persist(self)[0]
        return persisted

    def unpersist(self) -> None:
        """Frees the rows of a persisted collection, as dropping it would. It is not collective."""
        if isinstance(self._node, Persisted):
            self._node.handle.free()

    @hides_own_frames
    def checkpoint(self, path: Any, *, overwrite: bool = False, resume: bool = False) -> Self:
        """Collective. Writes the rows to a folder, and returns a collection that reads them back.

        `read_checkpoint` can open the folder later, on any number of ranks.

        With `resume`, which is for maps over a source, work is kept as it is finished, and the same
        call in a later job does only the rest. If the input or the functions have changed since, it
        raises InputError, or with `overwrite` starts again.
        """
        check_flags(resume=resume, overwrite=overwrite)
        write = api.resuming.resume_checkpoint if resume else write_checkpoint
        return type(self)(write(self._node, self._schema_to_write(), path, overwrite))

    def sample(self, fraction: float, *, seed: int | None = None) -> Self:
        """Returns a random sample that includes each row with the probability `fraction`.

        With a `seed`, whether a row is included depends only on its position in the collection.
        """
        if not 0 <= fraction <= 1:
            raise ValueError(f"fraction must be from 0 to 1, not {fraction!r}")
        seed = None if seed is None else operator.index(seed)
        origin = caller_origin("sample")
        node = Sample(inputs=(self._node,), origin=origin, fraction=float(fraction), seed=seed)
        return self._like(node.replace(identity=object()) if seed is None else node)

    def _repr_html_(self) -> str:
        # This import loads graphviz.
        from mrgraph.report.notebook import collection_html
        from mrgraph.report.picture import before_run, of_operators

        logical, sinks = outline_graph([self._node]), [self._sink(caller_origin("compute"), None)]
        try:
            engine, ranks = engine_for_display()
            plan = functools.partial(engine.outline, sinks, "physical", ranks)
            picture = before_run(sinks, engine.settings.compile, plan)
        except Exception:
            # A collection can be shown even if it cannot be planned, as when its files are missing.
            picture = of_operators(logical)
        return collection_html(type(self).__name__, self._column_types(), picture, logical)

    def _column_types(self) -> dict[str, str]:
        """Returns each column's type as text, for display in a notebook."""
        return {}

    def __iter__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} is lazy: iterate over its compute() or local()")


def check_step(node: Node, *inputs: Collection[Any]) -> tuple[pa.Schema | None, Formatted]:
    """Returns a node's schema, and its columns of text that stands for numbers or dates.

    If the node does not support its inputs' column types, it raises a TypeError that gives the
    user's line.
    """
    schemas, formatted = [c._schema for c in inputs], [c._formatted for c in inputs]
    try:
        if not any(formatted):
            return node.output_schema(*schemas), {}
        return api.formatted_columns.check_step(node, schemas, formatted)
    except TypeError as error:
        place = PythonOnly(f" ({node.origin.verb} at {node.origin.place})")
        raise TypeError(Message(message_of(error), place)) from None


@hides_own_frames
def persist(*collections: Collection[Any]) -> tuple[Any, ...]:
    """Collective. Persists several collections in one run, and returns them as a tuple."""
    origin = caller_origin("persist")
    for collection in collections:
        if not isinstance(collection, Collection):
            raise TypeError(f"persist takes Bags and Tables, not {type(collection).__name__}")
    sinks = [
        Persist(inputs=(c._node,), origin=origin, handle=PersistedHandle()) for c in collections
    ]
    if sinks:
        current_engine().run(sinks, "persist")
    results = []
    for collection, sink in zip(collections, sinks, strict=True):
        results.append(collection._persisted(sink.handle, origin))
        results[-1]._formatted = collection._formatted
    return tuple(results)
