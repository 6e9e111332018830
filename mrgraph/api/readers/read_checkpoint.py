"""Builds the collection that `mr.read_checkpoint` returns."""

from __future__ import annotations

import dataclasses
from typing import Any

from mrgraph.api.bag_and_table import Bag, Table
from mrgraph.api.checkpoints import open_checkpoint
from mrgraph.api.lazy import File
from mrgraph.api.readers.common import OnError, checked_on_error
from mrgraph.ir.scan import Scan
from mrgraph.runtime.io.sources.damaged_checkpoint import DamagedCheckpointSource


def read_checkpoint(path: File, *, on_error: OnError = "raise") -> Any:
    """Returns the Bag or Table that `checkpoint` stored, with its rows in the stored order.

    A checkpoint can be read on any number of ranks. The Python objects in a Bag are unpickled,
    which can run arbitrary code, so read only checkpoints that you trust.

    With `on_error="skip"`, a damaged or missing part file is left out whole, and listed in
    `mr.last_run().skipped`.
    """
    skips_bad_files = checked_on_error(on_error)
    node, is_table = open_checkpoint(path)
    if skips_bad_files:
        assert isinstance(node, Scan)
        fields = {f.name: getattr(node.source, f.name) for f in dataclasses.fields(node.source)}
        node = node.replace(source=DamagedCheckpointSource(**fields))
    return Table(node) if is_table else Bag(node)
