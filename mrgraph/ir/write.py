"""Writing a folder of part files: the formats, and the sink."""

from typing import Any

from mrgraph.ir.node import frozen, short_path
from mrgraph.ir.sources import Inspected


@frozen
class Format:
    """How to write a part. Format `X` is written by `XWriter` in `runtime.writers.x`."""


@frozen
class Text(Format):
    pass


@frozen
class Json(Format):
    pass


@frozen
class Parquet(Format):
    pass


@frozen
class Csv(Format):
    delimiter: str
    header: bool
    quote: bool


@frozen
class Checkpoint(Format):
    tabular: bool


@frozen
class Write(Inspected):
    """A sink. Its facts are the folder's real path, once rank 0 has found it fit to write."""

    format: Format
    path: str
    overwrite: bool
    # A Table's columns, for an output in which no rank sees a batch.
    schema: Any = None
    # Two calls are two writes, however alike.
    call: object

    def label(self) -> str:
        return f"{self.origin.verb} {short_path([self.path])}"

    @property
    def affects_plan(self) -> bool:
        return False
