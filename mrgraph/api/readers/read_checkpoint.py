"""Builds the collection that `mr.read_checkpoint` returns."""

from __future__ import annotations

from typing import Any

from mrgraph.api.bag_and_table import Bag, Table
from mrgraph.api.checkpoints import open_checkpoint
from mrgraph.api.lazy import File


def read_checkpoint(path: File) -> Any:
    """The Bag or Table that `checkpoint` stored, in its order, on any number of ranks.

    Python objects in a Bag are unpickled, so trust a checkpoint as you would a script.
    """
    node, is_table = open_checkpoint(path)
    return Table(node) if is_table else Bag(node)
