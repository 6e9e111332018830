"""Lowers the nodes that read each rank's own data."""

from collections.abc import Collection
from typing import Any

from mrgraph.ir import sources as logical
from mrgraph.ir.node import frozen, function_name
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.planner import Planner


@frozen
class FromLocal(Op):
    """Yields the records that this rank passed to `from_local`."""

    local: logical.LocalRecords

    def label(self) -> str:
        return "from_local"

    def other_unknown_work(self) -> list[str]:
        """A collection has its records already, but any other iterable computes them."""
        records = self.local.records
        return [] if isinstance(records, Collection) else [function_name(records)]


@frozen
class FromLocalTable(Op):
    """Yields the rows of the NumPy and Arrow arrays that this rank passed to `from_local_table`."""

    arrays: dict[str, Any]

    @property
    def kind(self) -> str:
        return "FromTable"

    def label(self) -> str:
        return "from_local_table"


def lower_from_local(node: logical.FromLocal, planner: Planner) -> Op:
    return FromLocal(origin=node.origin, local=node.local)


def lower_from_local_table(node: logical.FromLocalTable, planner: Planner) -> Op:
    arrays = {name: node.arrays[name] for name in node.names}
    return FromLocalTable(origin=node.origin, arrays=arrays)
