"""Reading a checkpoint."""

import pyarrow as pa

from mrgraph.ir.node import frozen, short_path
from mrgraph.ir.sources import Inspected


@frozen
class ReadCheckpoint(Inspected):
    """Its facts are a `lowering.rules.checkpoint.Contents`."""

    path: str
    # Tells the checkpoint that was opened from one that has replaced it since.
    identity: str
    names: tuple[str, ...] | None
    serialized_schema: bytes | None

    def label(self) -> str:
        return f"read_checkpoint {short_path([self.path])}"

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return self.names

    def output_schema(self, *inputs: pa.Schema | None) -> pa.Schema | None:
        return self.serialized_schema and pa.ipc.read_schema(pa.py_buffer(self.serialized_schema))
