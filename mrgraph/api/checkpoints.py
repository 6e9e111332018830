"""Collections kept on disk, for a later job on any number of ranks."""

from typing import Any

import pyarrow as pa

from mrgraph.api.bag import Bag
from mrgraph.api.collection import Collection
from mrgraph.api.lazy import File
from mrgraph.api.table import Table
from mrgraph.api.writers import folder_argument, presumed_schema, write_folder
from mrgraph.ir.checkpoint import ReadCheckpoint
from mrgraph.ir.node import caller_origin
from mrgraph.ir.write import Checkpoint
from mrgraph.runtime.io.checkpoint_format import parse_schema, read_manifest


def write_checkpoint(collection: Collection[Any], path: File, overwrite: bool) -> Any:
    """Collective. The collection as read from the new checkpoint."""
    schema = presumed_schema(collection) if isinstance(collection, Table) else None
    format = Checkpoint(tabular=schema is not None)
    write_folder("checkpoint", collection._node, format, path, overwrite, True, schema)
    return read_checkpoint(path)


def read_checkpoint(path: File) -> Any:
    """The Bag or Table that `checkpoint` stored, in its order, on any number of ranks.

    Python objects in a Bag are unpickled, so trust a checkpoint as you would a script.
    """
    folder = folder_argument(path)
    manifest = read_manifest(folder)
    schema: pa.Schema | None = manifest["schema"] and parse_schema(manifest["schema"])
    node = ReadCheckpoint(
        origin=caller_origin("read_checkpoint"),
        path=folder,
        identity=manifest["identity"],
        names=tuple(schema.names) if schema else None,
    )
    return Table(node, schema) if manifest["kind"] == "table" else Bag(node)
