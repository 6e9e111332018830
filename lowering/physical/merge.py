"""The physical operators of a merge.

`lowering.rules.merge` connects them, and explains when a side needs row ids. The classes of the
same names in `runtime.operators.merge` run them. A *routing* is the rule, chosen at run time, that
sends each row to the ranks where it may match.
"""

from typing import Literal

from mrgraph.ir.merge import LEFT, RIGHT, SIDE_NAMES, SIDES, Merge
from mrgraph.ir.node import frozen
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.physical.exchange import Exchange
from mrgraph.lowering.physical.op import Op, OrderBlindOp, Partitioning, StreamingOp

Method = Literal["hash", "sort", "band", "nested loop"]


@frozen
class Join(OrderBlindOp):
    """Joins this rank's rows of the (left, right) inputs. A third input, if any, is the routing."""

    merge: Merge
    method: Method
    reason: str
    # The probe side, if it streams through an index of the other side. If None, both sides are
    # buffered first.
    streamed: int | None = None
    # Whether each side carries row ids. For such a side, the join yields the ids that matched in
    # place of its unmatched rows.
    has_row_ids: tuple[bool, ...] = (False, False)
    # Whether each side arrives sorted by its keys. That no longer holds if the side's `Route` in
    # `order_broken_by` moves rows at run time.
    in_order: tuple[bool, ...] = (False, False)
    order_broken_by: tuple[Op | None, ...] = (None, None)

    def label(self) -> str:
        lines = [self.merge.label(), f"{self.method} join: {self.reason}"]
        if self.method == "sort":
            lines += [f"sort the {SIDE_NAMES[s]} side" for s in SIDES if not self.in_order[s]]
        return "\n".join(lines)

    def streams(self, port: int) -> bool:
        return port == self.streamed

    def seconds(self, machine: Machine) -> float:
        sides = [source.size for source in self.inputs[:2]]
        build_rows, rows = min(size.rows for size in sides), sum(size.rows for size in sides)
        if self.method == "nested loop":
            return sides[LEFT].rows * sides[RIGHT].rows * machine.match
        sorted_rows = sum(sides[side].rows for side in SIDES if not self.in_order[side])
        setup_seconds = (
            build_rows * machine.build if self.method == "hash" else sorted_rows * machine.sort
        )
        return setup_seconds + rows * machine.match + self.size.bytes * machine.copy


@frozen
class MeasureSide(OrderBlindOp):
    """Yields one side's size and schema on this rank, and a sample of up to `rows` of its keys."""

    keys: tuple[str, ...]
    rows: int

    def label(self) -> str:
        return "measure, and sample keys" if self.keys else "measure"


@frozen
class ChooseRouting(Op):
    """Chooses the routing from the runtime statistics of both sides.

    It counts as having broken the partitioning unless all rows are routed by key, with no hot keys.
    """

    merge: Merge
    # The partitioning that each side needs for routing by key. Empty unless this is an equi-join.
    required: tuple[Partitioning, ...] = ()
    # Each side's current partitioning, if that is already the required one.
    existing: tuple[Partitioning | None, ...] = (None, None)
    # The memory budget of one rank, in bytes.
    memory: int

    def label(self) -> str:
        return "choose routing"

    def reveals_order(self, output_order_matters: bool) -> bool:
        return False


@frozen
class Route(StreamingOp, OrderBlindOp):
    """Addresses one side's rows, using the routing that arrives at port 1.

    It counts as having broken the partitioning if the routing moves any of this side's rows.
    """

    choice: ChooseRouting
    side: int
    # Whether each destination must receive its rows in their input order.
    in_order: bool

    def label(self) -> str:
        return f"route the {SIDE_NAMES[self.side]} side"

    def seconds(self, machine: Machine) -> float:
        stays = self.choice.existing[self.side] is not None
        return 0.0 if stays else self.size.rows * machine.route + self.size.bytes * machine.copy


@frozen
class Deliver(Exchange):
    """Carries the rows that a `Route` addressed.

    Only the `Route` knows whether this amounts to a shuffle, so the `Route` does the counting.
    """


@frozen
class NumberRows(StreamingOp, OrderBlindOp):
    """Gives each row an id that is unique over all ranks and encodes the row's rank."""

    def label(self) -> str:
        return "number rows"


@frozen
class SplitJoinOutput(StreamingOp, OrderBlindOp):
    """Selects one part of the output of a join whose inputs have row ids.

    It yields the matched ids of `side`, addressed to the ranks that the rows came from. If `side`
    is None, it yields the joined rows.
    """

    side: int | None

    def label(self) -> str:
        return "joined rows" if self.side is None else f"{SIDE_NAMES[self.side]} rows that matched"


@frozen
class EmitUnmatched(StreamingOp, OrderBlindOp):
    """Emits the unmatched rows of a side with row ids, or the matched rows in a semi join.

    Its inputs are the side's rows, the ids that matched, and the routing, which has the schemas.
    """

    merge: Merge
    side: int

    def label(self) -> str:
        having = "with a" if self.merge.how == "semi" else "with no"
        return f"{SIDE_NAMES[self.side]} rows {having} match"
