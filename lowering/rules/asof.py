"""Physical operators and the rule for an as-of merge.

Both sides get keys of the same types, and are sorted across the ranks with the same bounds, so one
group may span ranks. Of right rows with equal keys, only the one that can match is kept. Each rank
then shows the others its first and last right row, which are all that they can match on it.
"""

from mrgraph.ir.asof import MergeAsof
from mrgraph.ir.map import selection
from mrgraph.ir.merge import LEFT, RIGHT, SIDE_NAMES, SIDES
from mrgraph.ir.node import Origin, frozen
from mrgraph.lowering.cost.machine import Machine
from mrgraph.lowering.cost.size import Size
from mrgraph.lowering.physical.exchange import (
    STATISTICS_SIZE,
    addressed_shuffle,
    all_gather,
)
from mrgraph.lowering.physical.op import Op, StreamingOp
from mrgraph.lowering.planner import Planner
from mrgraph.lowering.rules.arrange import Concat, ListTypes
from mrgraph.lowering.rules.map import map_op
from mrgraph.lowering.rules.row_order import attached, with_positions
from mrgraph.lowering.rules.sort import (
    ChooseBounds,
    RangePartition,
    SortKeys,
    gather_sample,
    sorted_within_ranks,
)
from mrgraph.lowering.rules.window import selected

# The key columns: the encoding of all `by` columns, and the `on` column as an int64. Plans show
# these names, and the brackets keep them apart from users' columns.
GROUP, TIME = "<as-of by>", "<as-of on>"


@frozen
class AsofPart(Op):
    """The base class of the operators of one as-of merge."""

    merge: MergeAsof


@frozen
class AsofKeys(AsofPart, StreamingOp):
    """Yields one side's output columns and keys. Ports 1 and 2 have both sides' schemas.

    A row that can match nothing gets a null time if it is a left row, and is dropped otherwise.
    """

    side: int

    def label(self) -> str:
        return f"as-of keys of the {SIDE_NAMES[self.side]} side"

    def seconds(self, machine: Machine) -> float:
        return self.size.rows * (machine.route if self.merge.by else machine.row)


@frozen
class DistinctKeys(AsofPart, StreamingOp):
    """Keeps one of each run of sorted rows with equal keys."""

    def label(self) -> str:
        return f"{'first' if self.merge.direction == 'forward' else 'last'} row of each key"


@frozen
class EdgeRows(Op):
    """Yields this rank's first and last row, with the rank's number."""

    def label(self) -> str:
        return "first and last row"


@frozen
class AsofJoin(AsofPart, StreamingOp):
    """Adds the right columns to sorted left rows, and drops the keys.

    Ports 1 and 2 have the schemas, 3 has this rank's right rows, and 4 all ranks' edge rows.
    """

    def label(self) -> str:
        return self.merge.label()

    def seconds(self, machine: Machine) -> float:
        return self.input_size.rows * machine.match


def key_names(merge: MergeAsof) -> tuple[str, ...]:
    return (GROUP, TIME) if merge.by else (TIME,)


def lower_merge_asof(node: MergeAsof, planner: Planner, *sources: Op) -> Op:
    # An operator that held the node's inputs would keep the whole graph alive.
    merge, origin, keys = node.replace(inputs=()), node.origin, key_names(node)
    sides = [selected(sources[side], node.required_columns(side), origin) for side in SIDES]
    schemas = [
        all_gather(ListTypes(inputs=(side,), origin=origin, size=STATISTICS_SIZE), origin)
        for side in sides
    ]
    left, right = (
        AsofKeys(
            inputs=(sides[side], *schemas),
            origin=origin,
            layout=sides[side].layout.renamed({old: n for n, old in node.names_from(side).items()}),
            size=sides[side].size,
            merge=merge,
            side=side,
        )
        for side in SIDES
    )
    probes = with_positions(left, keys, origin) if node.in_order else left
    by = tuple((name, False) for name in keys)
    ranges = _with_common_ranges([probes, right], by, origin, planner.context.ranks)
    in_order = [sorted_within_ranks(planner, side, by, origin) for side in ranges]
    distinct = DistinctKeys(inputs=(in_order[RIGHT],), origin=origin, size=right.size, merge=merge)
    edges = all_gather(EdgeRows(inputs=(distinct,), origin=origin, size=STATISTICS_SIZE), origin)
    added_bytes = probes.size.rows * right.size.bytes / max(right.size.rows, 1)
    joined = AsofJoin(
        inputs=(in_order[LEFT], *schemas, distinct, edges),
        origin=origin,
        size=Size(probes.size.rows, probes.size.bytes + added_bytes),
        merge=merge,
    )
    return attached(left, joined, None, origin, dropped=keys) if node.in_order else joined


def _with_common_ranges(sides: list[Op], by: SortKeys, origin: Origin, ranks: int) -> list[Op]:
    """Shuffles the sides by the same ranges of keys, which divide all their rows evenly."""
    if ranks == 1:
        return sides
    only_keys = selection(tuple(name for name, _ in by), origin)
    both = Concat(
        inputs=tuple(map_op(side, origin, only_keys) for side in sides),
        origin=origin,
        size=Size(sum(side.size.rows for side in sides), 0),
        in_order=False,
    )
    samples = gather_sample(both, by, origin, ranks)
    bounds = all_gather(
        ChooseBounds(inputs=(samples,), origin=origin, size=STATISTICS_SIZE, by=by), origin
    )
    return [
        addressed_shuffle(
            RangePartition(inputs=(side, bounds), origin=origin, size=side.size, by=by),
            origin,
            "by range",
            ordered=True,
        )
        for side in sides
    ]
