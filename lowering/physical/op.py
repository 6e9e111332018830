"""The base classes of physical operators, and the properties of an operator's output."""

from __future__ import annotations

from typing import NamedTuple

from mrgraph.ir.map import Step
from mrgraph.ir.node import Origin, Partitioner, frozen
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import UNKNOWN_SIZE, Size


class Partitioning(NamedTuple):
    """A guarantee that rows with equal keys are on the same rank.

    The partitioner chooses that rank. Without a partitioner, the hash of the key's canonical
    encoding does.

    The operators in `unless_broken_by` decide at run time whether they keep the guarantee. One that
    does not keep it is added to `Environment.broke_partitioning` on every rank.
    """

    keys: tuple[str, ...]
    partitioner: Partitioner | None = None
    unless_broken_by: frozenset[Op] = frozenset()


class Layout(NamedTuple):
    """How an operator's output is partitioned over the ranks, and sorted within each rank."""

    partitioning: Partitioning | None = None
    # The sort columns, as (column, descending) pairs. Values compare by the canonical key encoding.
    order: tuple[tuple[str, bool], ...] = ()
    # If true, the order also holds across ranks, starting from rank 0.
    ordered_globally: bool = False

    def renamed(self, names: dict[str, str]) -> Layout:
        """Returns the layout after a projection that keeps only the columns in `names`.

        `names` maps each old column name to its new name.
        """
        partitioning = self.partitioning
        if partitioning and all(key in names for key in partitioning.keys):
            partitioning = partitioning._replace(keys=tuple(names[k] for k in partitioning.keys))
        else:
            partitioning = None
        order = []
        for name, descending in self.order:
            if name not in names:
                break
            order.append((names[name], descending))
        return Layout(partitioning, tuple(order), self.ordered_globally and bool(order))

    def without(self, names: tuple[str, ...]) -> Layout:
        """Returns the part of the layout that holds after these columns are replaced or dropped."""
        used = [name for name, _ in self.order]
        used += self.partitioning.keys if self.partitioning else ()
        return self.renamed({name: name for name in used if name not in names})


class GridLink(NamedTuple):
    """Describes, for pictures, a consumer of some of an operator's inputs and its grid of ranks.

    The field names are keys in stored run records.
    """

    name: str
    # The names and port numbers of the inputs that the consumer reads.
    maps: tuple[str, ...]
    ports: tuple[int, ...]
    # The name and the length of each axis of the grid.
    axes: tuple[str, ...]
    shape: tuple[int, ...]


@frozen
class Op:
    """A physical operator: an immutable description of one part of a plan.

    `runtime/execution/registry.py` maps each subclass to the class that runs it.

    Input `i` arrives at port `i`. A batch at a *streaming* port may produce output at once. A
    non-streaming port only consumes batches, and it receives all of them before the first batch
    arrives at a streaming port and before `finish` is called. The scheduler guarantees this order,
    and inserts a buffer where necessary.
    """

    inputs: tuple[Op, ...] = ()
    origin: Origin
    layout: Layout = Layout()
    size: Size = UNKNOWN_SIZE

    @property
    def kind(self) -> str:
        """The operator's name in run records and in `Run.rows_by_rank`."""
        return type(self).__name__

    def label(self) -> str:
        """Returns the text that names this operator in plans. It may have several lines."""
        return type(self).__name__.lower()

    def grid_links(self) -> tuple[GridLink, ...]:
        """Returns the grids that a picture shows instead of the label's later lines, if any."""
        return ()

    def fused_steps(self) -> tuple[Step, ...]:
        """Returns the steps of a map. Its label has a line for each."""
        return ()

    def fold_functions(self) -> list[object]:
        """Returns the functions of its folds, which may be compiled."""
        return []

    def streams(self, port: int) -> bool:
        """Returns whether `port` is a streaming port."""
        return False

    @property
    def pulls(self) -> bool:
        """Returns whether the operator reads its one input as an iterator, in `Operator.pull`."""
        return False

    def needs(self, port: int) -> Layout:
        """Returns the partitioning and order that the input at `port` must have.

        The verifier checks this requirement.
        """
        return Layout()

    def reveals_order(self, output_order_matters: bool) -> bool:
        """Returns whether the order of its input rows, or their ranks, can affect a job's result.

        The argument says whether those of its output rows can.
        """
        return True

    @property
    def input_size(self) -> Size:
        """Returns the total estimated size of all inputs."""
        sizes = [source.size for source in self.inputs]
        return Size(sum(size.rows for size in sizes), sum(size.bytes for size in sizes))

    def seconds(self, machine: Machine) -> float:
        """Estimates the seconds of work, summed over all ranks.

        The estimate must be linear in the machine's constants, because calibration relies on that.
        """
        return 0.0

    def parallelism(self, ranks: int) -> int:
        """Returns the number of ranks that the work is divided among."""
        return ranks


@frozen
class StreamingOp(Op):
    """An operator that streams its first input, after any other inputs have arrived in full."""

    def streams(self, port: int) -> bool:
        return port == 0


@frozen
class OrderBlindOp(Op):
    """An operator whose output has the same rows, wherever and whenever its input rows arrive."""

    def reveals_order(self, output_order_matters: bool) -> bool:
        return output_order_matters
