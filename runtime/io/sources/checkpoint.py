"""Reads a checkpoint. Each part file is a split that can be cut at any row."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from mrgraph.data.batch import Batch
from mrgraph.errors import InputError
from mrgraph.ir.node import frozen, short_path
from mrgraph.ir.scan import Listing, ScanRequest, Source, Split, SplitRange
from mrgraph.runtime.io import checkpoint_format


@frozen
class CheckpointSource(Source):
    """The rows of one checkpoint. A Table's schema is None if the writing job never learned it."""

    folder: str
    # The id of the run that wrote the checkpoint. It reveals whether the checkpoint was replaced.
    run_id: str
    is_table: bool

    kind = "ReadCheckpoint"
    prunes_columns = False
    sizes_own_batches = True

    @staticmethod
    def open(folder: str) -> CheckpointSource:
        """Returns the source for the checkpoint that is in the folder at this moment."""
        manifest = checkpoint_format.read_manifest(folder)
        schema = manifest["schema"] and checkpoint_format.decode_schema(manifest["schema"])
        return CheckpointSource(
            schema=schema or None,
            folder=folder,
            run_id=manifest["identity"],
            is_table=manifest["kind"] == "table",
        )

    def _read_manifest(self) -> dict[str, Any]:
        """Returns the manifest, or raises if it is that of another checkpoint."""
        manifest = checkpoint_format.read_manifest(self.folder)
        if manifest["identity"] != self.run_id:
            message = f"the checkpoint {self.folder} has been replaced since it was opened"
            raise InputError(message) from None
        return manifest

    def list_splits(self, request: ScanRequest) -> Listing:
        manifest = self._read_manifest()
        parts, ranks, partitioning = manifest["parts"], manifest["ranks"], manifest["partitioning"]
        splits = []
        for part in parts:
            path, rows = os.path.join(self.folder, part["name"]), part["rows"]
            if not os.path.isfile(path):
                raise checkpoint_format.damage_error(path, "is missing")
            if (size := os.path.getsize(path)) != part["size"]:
                raise checkpoint_format.damage_error(
                    path, f"has {size:,} bytes, not {part['size']:,}"
                )
            if rows:
                splits.append(Split(path, 0, rows, weight=rows, details=part, rank=part["rank"]))
        is_partitioned = partitioning and (
            partitioning["fingerprint"] == checkpoint_format.placement_fingerprint(ranks)
        )
        return Listing(
            tuple(splits),
            rows=sum(part["rows"] for part in parts),
            bytes=sum(part["memory"] for part in parts),
            partition_keys=tuple(partitioning["keys"]) if is_partitioned else (),
            partition_ranks=ranks,
        )

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        rows = range(part.start, part.stop)
        try:
            for batch in checkpoint_format.read_rows(self.folder, part.split.details, rows):
                yield from batch.pieces(2 * request.batch_bytes)
        except (InputError, FileNotFoundError) as error:
            # The listed checksums reject the parts of any other checkpoint, which are not damaged.
            if os.path.isdir(self.folder):
                self._read_manifest()
            if isinstance(error, InputError):
                raise
            raise InputError(f"{part.path} was removed while the job was reading it") from None

    @property
    def name(self) -> str:
        return short_path([self.folder])
