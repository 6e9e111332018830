"""Reads what is left of a checkpoint whose part files may be damaged or missing."""

import dataclasses
import os
from typing import Any

from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, ScanRequest
from mrgraph.runtime.io import checkpoint_format
from mrgraph.runtime.io.sources.bad_files import skipping
from mrgraph.runtime.io.sources.checkpoint import CheckpointSource


@frozen
class DamagedCheckpointSource(CheckpointSource):
    """The source of `read_checkpoint` with `on_error="skip"`. The manifest must be whole."""

    # The paths of the parts that a listing is to leave out.
    left_out: frozenset[str] = frozenset()

    skips_bad_files = True

    def _read_manifest(self) -> dict[str, Any]:
        manifest = super()._read_manifest()
        parts = [part for part in manifest["parts"] if self._path_of(part) not in self.left_out]
        return manifest | {"parts": parts}

    def _path_of(self, part: dict[str, Any]) -> str:
        return os.path.join(self.folder, part["name"])

    def list_splits(self, request: ScanRequest) -> Listing:
        for part in self._read_manifest()["parts"]:
            with skipping(path := self._path_of(part), request.skipped):
                if os.path.getsize(path) != part["size"]:
                    raise checkpoint_format.damage_error(path, "has the wrong size")
        rest = dataclasses.replace(self, left_out=frozenset(request.skipped))
        listing = CheckpointSource.list_splits(rest, request)
        return listing._replace(skipped=tuple(request.skipped.items()))
