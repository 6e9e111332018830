"""Sources in memory."""

from collections.abc import Sequence
from typing import Any

from mrgraph.ir import sources as logical
from mrgraph.ir.node import frozen
from mrgraph.lowering.cost.size import UNKNOWN_SIZE, Size
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.planner import Planner

_GUESSED_RECORD_BYTES = 64


@frozen
class FromSequence(Op):
    """This rank's stretch of a sequence."""

    records: Sequence[Any]

    def label(self) -> str:
        return "from_sequence"


@frozen
class FromLocal(Op):
    """This rank's own records."""

    local: logical.LocalRecords

    def label(self) -> str:
        return "from_local"


@frozen
class FromTable(Op):
    """All of `data` if it is local; else this rank's stretch of it."""

    data: Any
    names: tuple[str, ...]
    local: bool

    def label(self) -> str:
        return "from_local_table" if self.local else "from_table"


def lower_from_sequence(node: logical.FromSequence, planner: Planner) -> Op:
    size = Size(node.length, node.length * _GUESSED_RECORD_BYTES)
    return FromSequence(origin=node.origin, size=size, records=node.records)


def lower_from_local(node: logical.FromLocal, planner: Planner) -> Op:
    return FromLocal(origin=node.origin, local=node.local)


def lower_from_table(node: logical.FromTable, planner: Planner) -> Op:
    size = Size(*node.size, bounded=True) if node.size else UNKNOWN_SIZE
    return FromTable(
        origin=node.origin, size=size, data=node.data, names=node.names, local=node.size is None
    )
