"""Writes checkpoints, and builds the node that reads one."""

import pyarrow as pa

from mrgraph.api.lazy import File
from mrgraph.api.writers import folder_argument, write_folder
from mrgraph.ir.checkpoint import ReadCheckpoint
from mrgraph.ir.node import Node, caller_origin
from mrgraph.ir.write import Checkpoint
from mrgraph.runtime.io.checkpoint_format import parse_schema, read_manifest


def write_checkpoint(source: Node, schema: pa.Schema | None, path: File, overwrite: bool) -> None:
    """Collective. `schema` is None for a Bag."""
    format = Checkpoint(tabular=schema is not None)
    write_folder("checkpoint", source, format, path, overwrite, True, schema)


def open_checkpoint(path: File) -> tuple[Node, bool]:
    """Returns the node that reads a checkpoint, and whether the checkpoint is a Table's."""
    folder = folder_argument(path)
    manifest = read_manifest(folder)
    schema: pa.Schema | None = manifest["schema"] and parse_schema(manifest["schema"])
    node = ReadCheckpoint(
        origin=caller_origin("read_checkpoint"),
        path=folder,
        identity=manifest["identity"],
        names=tuple(schema.names) if schema else None,
        serialized_schema=schema.serialize().to_pybytes() if schema else None,
    )
    return node, manifest["kind"] == "table"
