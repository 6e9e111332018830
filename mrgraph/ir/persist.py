"""Logical nodes that store a collection in one run, and read it in later runs."""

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
