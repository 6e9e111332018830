"""Writes checkpoints, and builds the node that reads one."""

import pyarrow as pa

from mrgraph.api.lazy import File
from mrgraph.api.writers import checked_folder, write_node
from mrgraph.driver.current import current_engine
from mrgraph.errors import InputError
from mrgraph.ir.node import Node, caller_origin
from mrgraph.ir.scan import Scan
from mrgraph.runtime.io import sinks, sources


def write_checkpoint(source: Node, schema: pa.Schema | None, path: File, overwrite: bool) -> Node:
    """Collective. Stores a node's rows, and returns the node that reads them back.

    `schema` is None for a Bag.
    """
    sink = sinks.checkpoint.CheckpointSink(is_table=schema is not None)
    write = write_node("checkpoint", source, sink, path, overwrite, schema)
    (run_id,) = current_engine().run([write], "checkpoint")
    stored = sources.checkpoint.CheckpointSource.open(write.path)
    if stored.run_id != run_id:
        raise InputError(f"another job replaced the checkpoint {write.path} just after this one")
    return Scan(origin=caller_origin("read_checkpoint"), source=stored)


def open_checkpoint(path: File) -> tuple[Node, bool]:
    """Returns the node that reads a checkpoint, and whether the checkpoint is a Table's."""
    source = sources.checkpoint.CheckpointSource.open(checked_folder(path))
    return Scan(origin=caller_origin("read_checkpoint"), source=source), source.is_table
