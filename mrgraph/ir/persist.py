"""Keeping a collection between runs."""

from typing import Any

import pyarrow as pa

from mrgraph.ir.node import Node, frozen


class PersistedHandle:
    """One persisted collection. Dropping the last reference frees it, with no collective call."""

    def __init__(self) -> None:
        # The same on all ranks: a `lowering.rules.persist.Held`.
        self.info: Any = None
        # This rank's batches; None before the run and once unpersisted.
        self.part: Any = None

    def free(self) -> None:
        self.info = self.part = None


@frozen
class Persist(Node):
    """A sink that fills a holding."""

    handle: PersistedHandle


@frozen
class Persisted(Node):
    """A source that reads a holding. `name` tells holdings apart, alike on all ranks."""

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
