"""What all physical operators share: their ports, and what is known of their output."""

from __future__ import annotations

from typing import NamedTuple

from mrgraph.ir.node import Origin, Partitioner, frozen
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import UNKNOWN_SIZE, Size


class Partitioning(NamedTuple):
    """Equal keys are on one rank: that of their canonical hash, or the partitioner's choice.

    `unless` holds operators that decide at run time whether they keep this promise. Each sets
    `Environment.scattered` alike on all ranks if it does not.
    """

    keys: tuple[str, ...]
    partitioner: Partitioner | None = None
    unless_broken_by: frozenset[Op] = frozenset()


class Layout(NamedTuple):
    """Where the rows of a stream are, and in what order each rank has its own."""

    partitioning: Partitioning | None = None
    # (column, descending) pairs, in the order of the canonical key encoding.
    order: tuple[tuple[str, bool], ...] = ()
    # The order also runs across ranks, from rank 0 up.
    ordered_globally: bool = False

    def renamed(self, names: dict[str, str]) -> Layout:
        """What still holds when only the columns in `names` pass, under their new names."""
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


class GridLink(NamedTuple):
    """For pictures: a consumer of some of an operator's inputs, and its grid of ranks."""

    name: str
    # The inputs that it reads, by name and by port.
    maps: tuple[str, ...]
    ports: tuple[int, ...]
    # The name and length of each axis.
    axes: tuple[str, ...]
    shape: tuple[int, ...]


@frozen
class Op:
    """A physical operator. `lowering.rules.m.X` is run by `runtime.operators.m.X`.

    Input `i` arrives at port `i`. A *streaming* port may yield output as batches arrive. Any other
    port only takes them in, and has had all of them before the first streamed batch arrives and
    before `finish`. The scheduler keeps that promise, with a buffer where it must.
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
        """Text for plans; it may have several lines."""
        return type(self).__name__.lower()

    def grid_links(self) -> tuple[GridLink, ...]:
        """If there are any, a picture shows them in place of the label's later lines."""
        return ()

    def streams(self, port: int) -> bool:
        return False

    @property
    def pulls(self) -> bool:
        """It takes its one input as an iterator, through `Operator.pull`."""
        return False

    def needs(self, port: int) -> Layout:
        """The partitioning and order that the verifier demands of an input."""
        return Layout()

    @property
    def input_size(self) -> Size:
        """The size of all its inputs together."""
        sizes = [source.size for source in self.inputs]
        return Size(sum(size.rows for size in sizes), sum(size.bytes for size in sizes))

    def seconds(self, machine: Machine) -> float:
        """Its work over all ranks. Calibration needs it to be linear in the machine's constants."""
        return 0.0

    def parallelism(self, ranks: int) -> int:
        """How many ranks that work is divided among."""
        return ranks


@frozen
class StreamingOp(Op):
    """An operator that streams its first input. Any others are whole before that begins."""

    def streams(self, port: int) -> bool:
        return port == 0
