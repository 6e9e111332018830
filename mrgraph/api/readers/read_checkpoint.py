"""Builds the collection that `mr.read_checkpoint` returns."""

from __future__ import annotations

from typing import Any

from mrgraph.api.bag_and_table import Bag, Table
from mrgraph.api.checkpoints import open_checkpoint
from mrgraph.api.lazy import File


def read_checkpoint(path: File) -> Any:
    """Returns the Bag or Table that `checkpoint` stored, with its rows in the stored order.

    A checkpoint can be read on any number of ranks. The Python objects in a Bag are unpickled,
    which can run arbitrary code, so read only checkpoints that you trust.
    """
    node, is_table = open_checkpoint(path)
    return Table(node) if is_table else Bag(node)
