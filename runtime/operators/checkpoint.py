"""Reading a checkpoint."""

import os
from collections.abc import Iterator

from mrgraph.data.batch import Batch
from mrgraph.errors import InputError
from mrgraph.ir import checkpoint as logical
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.rules import checkpoint as physical
from mrgraph.runtime.io import checkpoint_format as stored
from mrgraph.runtime.operators.base import Operator
from mrgraph.settings import Settings


def inspect(node: logical.ReadCheckpoint, settings: Settings) -> physical.Contents:
    manifest = stored.read_manifest(node.path)
    if manifest["identity"] != node.identity:
        raise InputError(f"the checkpoint {node.path} has been replaced since it was opened")
    parts, ranks, placed = manifest["parts"], manifest["ranks"], manifest["partitioning"]
    for part in parts:
        path = os.path.join(node.path, part["name"])
        if not os.path.isfile(path):
            raise stored.damaged(path, "is missing")
        if (size := os.path.getsize(path)) != part["size"]:
            raise stored.damaged(path, f"has {size:,} bytes, not {part['size']:,}")
    still_placed = placed and placed["fingerprint"] == stored.placement_fingerprint(ranks)
    return physical.Contents(
        parts,
        Size(sum(p["rows"] for p in parts), sum(p["memory"] for p in parts), bounded=True),
        manifest["schema"] and stored.parse_schema(manifest["schema"]),
        ranks,
        tuple(placed["keys"]) if still_placed else (),
    )


class ReadCheckpoint(Operator[physical.ReadCheckpoint]):
    def finish(self) -> Iterator[Batch]:
        contents: physical.Contents = self.op.node.metadata
        share, first = self.env.share(int(contents.size.rows)), 0
        for part in contents.parts:
            if self.op.layout.partitioning:
                rows = range(part["rows"] if part["rank"] == self.env.rank else 0)
            else:
                rows = range(max(share.start - first, 0), min(share.stop - first, part["rows"]))
            first += part["rows"]
            for batch in stored.read_rows(self.op.node.path, part, rows) if rows else ():
                yield from batch.pieces(2 * self.env.batch_bytes)
        if contents.schema:
            yield Batch.empty(contents.schema)
