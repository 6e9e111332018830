"""Lowers a write to two operators, with a gather between them.

Each rank writes its part file to a hidden staging folder. Rank 0 gathers the descriptions of all
the parts, and then publishes the folder by renaming it. For a single file, it joins the parts.

A partitioned write has more steps. Each rank writes the few partitions that are large in its own
rows as those rows arrive. All other rows are sorted by partition across the ranks, and are then
written with one file open at a time. The sort is stable, and gives the ranks equal shares however
large a partition is.
"""

import os

from mrgraph.ir import sort, write as logical
from mrgraph.ir.node import frozen, short_path
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, gather_to_root
from mrgraph.lowering.physical.op import Op, StreamingOp
from mrgraph.lowering.planner import Planner
from mrgraph.lowering.rules.results import gather_result
from mrgraph.lowering.rules.sort import lower_sort

# The column that the rows of a partitioned write are sorted by.
PARTITION = "partition"


@frozen
class WritePart(Op):
    """Writes this rank's rows, and yields a description of the file."""

    write: logical.Write

    def label(self) -> str:
        return self.write.label()

    def seconds(self, machine: Machine) -> float:
        return self.input_size.bytes * self.write.sink.seconds_per_byte(machine)


@frozen
class WriteLargePartitions(WritePart, StreamingOp):
    """Writes this rank's rows of a few large partitions, and yields the other rows."""

    def label(self) -> str:
        return f"{self.write.label()}\nlarge partitions by {', '.join(self.write.partition_by)}"

    def seconds(self, machine: Machine) -> float:
        """The estimates assume that every row goes on to the sort."""
        return self.size.rows * machine.route + self.size.bytes * machine.copy


@frozen
class WriteSortedPartitions(WritePart):
    """Writes the rows that `first` left, once they are sorted, and yields a file's description."""

    first: WriteLargePartitions

    def label(self) -> str:
        return f"{self.write.label()}\nother partitions"


@frozen
class WriteFiles(Op):
    """Writes a file for each of this rank's records, and yields a description of their names."""

    write: logical.WriteFiles

    def label(self) -> str:
        return self.write.label()

    def seconds(self, machine: Machine) -> float:
        return self.input_size.bytes * machine.write_text

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False


@frozen
class Publishing(Op):
    """The base class of operators that give an output its name, once the run has succeeded."""

    write: logical.Output

    def label(self) -> str:
        return f"publish {short_path([self.write.path])}"


@frozen
class Publish(Publishing):
    """Publishes a folder of parts."""

    write: logical.Write
    # The operator whose rows were written.
    source: Op


@frozen
class PublishJoined(Publish):
    """Joins the parts into a single file, and publishes that."""

    def label(self) -> str:
        return f"join parts\n{super().label()}"

    def seconds(self, machine: Machine) -> float:
        return self.source.size.bytes * machine.copy

    def parallelism(self, ranks: int) -> int:
        return 1


@frozen
class PublishFiles(Publishing):
    """Publishes the folder that `WriteFiles` filled, with a list of its files."""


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


def _claim_path(node: logical.Output, planner: Planner) -> None:
    """Raises if an output's path equals, contains or lies in that of another output."""
    path, origin = node.metadata or node.path, node.origin
    for other_path, other_origin in planner.outputs.items():
        if os.path.commonpath([path, other_path]) in (path, other_path):
            raise ValueError(
                f"{other_origin.verb} at {other_origin.place} writes {other_path},"
                f" and {origin.verb} at {origin.place} writes {path}:"
                " each output needs a folder of its own"
            )
    planner.outputs[path] = origin


def lower_write(node: logical.Write, planner: Planner, source: Op) -> Op:
    _claim_path(node, planner)
    origin, size = node.origin, STATISTICS_SIZE
    if node.partition_by:
        part = _write_partitions(node, planner, source)
    else:
        part = WritePart(inputs=(source,), origin=origin, size=size, write=node)
    parts = gather_to_root(part, origin, "statistics")
    publish = PublishJoined if node.single_file else Publish
    return publish(inputs=(parts,), origin=origin, size=size, write=node, source=source)


def _write_partitions(node: logical.Write, planner: Planner, source: Op) -> Op:
    origin = node.origin
    first = WriteLargePartitions(inputs=(source,), origin=origin, size=source.size, write=node)
    by_partition = sort.Sort(origin=origin, by=(PARTITION,), descending=(False,))
    rows = lower_sort(by_partition, planner, first)
    return WriteSortedPartitions(
        inputs=(rows,), origin=origin, size=STATISTICS_SIZE, write=node, first=first
    )


def lower_write_files(node: logical.WriteFiles, planner: Planner, source: Op) -> Op:
    _claim_path(node, planner)
    origin, size = node.origin, STATISTICS_SIZE
    files = WriteFiles(inputs=(source,), origin=origin, size=size, write=node)
    names = gather_to_root(files, origin, "statistics")
    return PublishFiles(inputs=(names,), origin=origin, size=size, write=node)
