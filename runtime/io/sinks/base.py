"""What the write operators ask of a format."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import IO, Any, ClassVar, Generic, NamedTuple, TypeVar

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.ir.write import Format
from mrgraph.runtime.environment import Environment

FormatT = TypeVar("FormatT", bound=Format)


class Part(NamedTuple):
    """One rank's file."""

    rank: int
    name: str
    rows: int
    size: int
    # What its writer's `finish` returned.
    details: Any


class Summary(NamedTuple):
    """An output, once all its parts are staged."""

    parts: Sequence[Part]
    schema: pa.Schema | None
    # The columns whose hash placed the rows, if any did.
    keys: tuple[str, ...]


class Writer(Generic[FormatT]):
    """Writes batches to an open file. A Table with no rows gets one empty batch."""

    suffix: ClassVar[str]

    def __init__(self, format: FormatT, file: IO[bytes], env: Environment) -> None:
        self.format = format
        self.file = file
        self.env = env

    def write(self, batch: Batch) -> None:
        raise NotImplementedError

    def finish(self) -> Any:
        """Completes the file."""

    def abandon(self) -> None:
        """The file is about to be closed, and will not be kept."""

    @staticmethod
    def describe(format: FormatT, summary: Summary, env: Environment) -> dict[str, bytes]:
        """Files that go beside the parts, by name."""
        return {}


def writer_for(format: Format) -> type[Writer[Any]]:
    name = type(format).__name__
    module = importlib.import_module(
        f"mrgraph.runtime.io.sinks.{name.lower()}"
        + ("_sink" if name in ("Csv", "Json", "Numbers") else "")
    )
    writer: type[Writer[Any]] = getattr(module, f"{name}Writer")
    return writer
