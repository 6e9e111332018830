"""Lowers a write to two operators, with a gather between them.

Each rank writes its part file to a hidden staging folder. Rank 0 gathers the descriptions of all
the parts, and then publishes the folder by renaming it.
"""

import os

from mrgraph.ir import write as logical
from mrgraph.ir.node import frozen, short_path
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, gather_to_root
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.planner import Planner
from mrgraph.lowering.rules.results import gather_result


@frozen
class WritePart(Op):
    """Writes this rank's rows, and yields a description of the file."""

    write: logical.Write

    def label(self) -> str:
        return self.write.label()

    def seconds(self, machine: Machine) -> float:
        return self.input_size.bytes * self.write.sink.seconds_per_byte(machine)


@frozen
class Publish(Op):
    """Renames the staging folder to the output's path, after the whole run has succeeded."""

    write: logical.Write
    # The operator whose rows were written.
    source: Op

    def label(self) -> str:
        return f"publish {short_path([self.write.path])}"


@frozen
class WriteJournal(Op):
    """Appends to this rank's journal, and yields the extents that it has written."""

    journal: logical.WriteJournal

    def label(self) -> str:
        return self.journal.label()

    def seconds(self, machine: Machine) -> float:
        return self.input_size.bytes * machine.copy

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False


def lower_write_journal(node: logical.WriteJournal, planner: Planner, source: Op) -> Op:
    journal = node.replace(inputs=())
    op = WriteJournal(inputs=(source,), origin=node.origin, size=STATISTICS_SIZE, journal=journal)
    return gather_result(op, node.origin, root=0)


def lower_write(node: logical.Write, planner: Planner, source: Op) -> Op:
    """Lowers a write. Raises if its folder equals, contains or lies in that of another output."""
    path, origin = node.metadata or node.path, node.origin
    for other_path, other_origin in planner.outputs.items():
        if os.path.commonpath([path, other_path]) in (path, other_path):
            raise ValueError(
                f"{other_origin.verb} at {other_origin.place} writes {other_path},"
                f" and {origin.verb} at {origin.place} writes {path}:"
                " each output needs a folder of its own"
            )
    planner.outputs[path] = origin
    part = WritePart(inputs=(source,), origin=origin, size=STATISTICS_SIZE, write=node)
    parts = gather_to_root(part, origin, "statistics")
    return Publish(inputs=(parts,), origin=origin, size=STATISTICS_SIZE, write=node, source=source)
