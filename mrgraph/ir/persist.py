"""Logical nodes that store a collection in one run, and read it in later runs."""

import weakref
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from mrgraph.ir.node import Node, frozen


class PersistedHandle:
    """The stored rows of one persisted collection.

    Dropping the last reference to the handle frees the rows, without a collective call.
    """

    def __init__(self) -> None:
        # This is a `lowering.rules.persist.PersistedInfo`, which is the same on all ranks.
        self.info: Any = None
        # This holds the batches of this rank. It is None before the run and after `free`.
        self.part: Any = None
        # Whether each rank holds the rows of its own data.
        self.has_own_rows = False

    def free(self) -> None:
        self.info = self.part = None


class Side:
    """The results or the failures of one `try_map`, and those of its rows that a run has kept.

    Only the graphs that read a side refer to it, so its rows are freed along with the last of them.
    """

    def __init__(self) -> None:
        # The source that reads the kept rows, which may be in memory or in a checkpoint.
        self.stored: Node | None = None
        # This returns the other side, or None once that has been dropped.
        self.other: Callable[[], Side | None] = lambda: None

    @staticmethod
    def pair() -> tuple["Side", "Side"]:
        first, second = Side(), Side()
        first.other, second.other = weakref.ref(second), weakref.ref(first)
        return first, second

    def __reduce__(self) -> tuple[Any, ...]:
        """The kept rows belong to this process, so a copy has none."""
        return Side, ()


@frozen
class Persist(Node):
    """A sink that stores its input's rows in a persisted handle."""

    handle: PersistedHandle


@frozen
class Persisted(Node):
    """A source that reads the rows in a persisted handle.

    `name` identifies the handle, and is the same on all ranks.
    """

    handle: PersistedHandle
    name: str
    names: tuple[str, ...] | None
    schema: pa.Schema | None

    def label(self) -> str:
        return "persisted"

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return self.names

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        return self.schema
