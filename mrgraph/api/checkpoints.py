"""Writes checkpoints, and builds the node that reads one."""

import pyarrow as pa

from mrgraph.api.lazy import File
from mrgraph.api.writers import checked_folder, write_folder
from mrgraph.ir.node import Node, caller_origin
from mrgraph.ir.scan import Scan
from mrgraph.runtime.io import sinks, sources


def write_checkpoint(source: Node, schema: pa.Schema | None, path: File, overwrite: bool) -> None:
    """Collective. Writes a node's rows to a checkpoint folder. `schema` is None for a Bag."""
    sink = sinks.checkpoint.CheckpointSink(is_table=schema is not None)
    write_folder("checkpoint", source, sink, path, overwrite, True, schema)


def open_checkpoint(path: File) -> tuple[Node, bool]:
    """Returns the node that reads a checkpoint, and whether the checkpoint is a Table's."""
    source = sources.checkpoint.CheckpointSource.open(checked_folder(path))
    return Scan(origin=caller_origin("read_checkpoint"), source=source), source.is_table
