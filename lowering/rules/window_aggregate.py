"""Physical operators and the rule that give each row the aggregates of its group.

The rows never move, so they keep their order and a large group stays spread over the ranks. The
groups reach them in one of two ways, which is chosen at run time from their measured size:

- If there are few, `BroadcastGroups` sends all of them to every rank.
- Otherwise `RequestGroups` sends the distinct keys of each batch to the ranks that own them, and
  `AnswerRequests` sends back those groups.
"""

from mrgraph.ir import window as logical
from mrgraph.ir.node import frozen
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import STATISTICS_SIZE, all_gather
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.planner import Planner
from mrgraph.lowering.rules.row_order import narrow_size, returned
from mrgraph.lowering.rules.window import selected

# The estimates assume a broadcast, so the other way has no rows.
_NO_ROWS = Size(0, 0)


@frozen
class MeasureGroups(Op):
    """Holds this rank's rows and groups for later operators, and yields a record of their sizes."""

    by: tuple[str, ...]
    aggregates: tuple[str, ...]

    def label(self) -> str:
        return "hold rows and measure groups"


@frozen
class GroupLookup(Op):
    """The base class of operators that read what `held` has. Port 0 has all ranks' sizes."""

    held: MeasureGroups


@frozen
class BroadcastGroups(GroupLookup):
    """Yields this rank's groups if all of them fit on every rank."""

    def label(self) -> str:
        return "all groups, if they are few"


@frozen
class RequestGroups(GroupLookup):
    """Yields the distinct keys of each batch, with positions, unless the groups are broadcast."""

    def label(self) -> str:
        return "keys to look up, if groups are many"


@frozen
class AnswerRequests(GroupLookup):
    """Yields the aggregates for each key that port 1 receives, with the request's position."""

    def label(self) -> str:
        return "look up keys"


@frozen
class WindowAggregate(GroupLookup):
    """Yields the held rows with their aggregates. Port 1 has the broadcast, and 2 the answers."""

    def label(self) -> str:
        return f"{logical.describe_window(self.held.by, ())}\n{', '.join(self.held.aggregates)}"

    def seconds(self, machine: Machine) -> float:
        return self.size.rows * machine.match


def lower_window_aggregate(
    node: logical.WindowAggregate, planner: Planner, rows: Op, groups: Op
) -> Op:
    origin = node.origin
    if not node.aggregates:
        return selected(rows, node.outputs, origin)
    rows = selected(rows, node.required_columns(0), origin)
    groups = planner.grouped(groups, node.by, None, origin) if node.by else groups
    held = MeasureGroups(
        inputs=(rows, groups),
        origin=origin,
        size=STATISTICS_SIZE,
        by=node.by,
        aggregates=node.aggregates,
    )
    sizes = all_gather(held, origin)
    size = groups.size if node.by else STATISTICS_SIZE
    few = BroadcastGroups(inputs=(sizes,), origin=origin, size=size, held=held)
    inputs: list[Op] = [sizes, all_gather(few, origin, "broadcast", shared=True)]
    if node.by and (owners := groups.layout.partitioning):
        keys = RequestGroups(inputs=(sizes,), origin=origin, size=_NO_ROWS, held=held)
        requests = planner.partitioned(keys, owners.keys, owners.partitioner, origin)
        answers = AnswerRequests(inputs=(sizes, requests), origin=origin, size=_NO_ROWS, held=held)
        inputs.append(returned(answers, None, origin))
    added_bytes = narrow_size(rows.size.rows, len(node.aggregates)).bytes
    joined = WindowAggregate(
        inputs=tuple(inputs),
        origin=origin,
        layout=rows.layout.without(node.aggregates),
        size=rows.size._replace(bytes=rows.size.bytes + added_bytes),
        held=held,
    )
    return selected(joined, node.outputs, origin)
