"""The cost model that decides whether to broadcast one side of a join.

The planner applies it to estimated sizes, and the runtime applies it to measured sizes.
"""

from collections.abc import Sequence

from mrgraph.ir.merge import RIGHT, SIDES, Merge
from mrgraph.lowering.cost.size import Size

# The cost of hashing and routing one row, expressed as bytes moved.
_ROW_BYTES = 16
# A broadcast side may take this fraction of a rank's memory, not counting its index.
_MEMORY_SHARE = 1 / 8


def transfer_cost(size: Size) -> float:
    """Returns the cost of sending rows to another rank, expressed as bytes moved."""
    return size.bytes + _ROW_BYTES * size.rows


def cheaper_side(sizes: Sequence[Size]) -> int:
    """Returns the side with the lower transfer cost, or the right side in a tie."""
    return min(reversed(SIDES), key=lambda side: transfer_cost(sizes[side]))


def side_to_broadcast(
    merge: Merge, sizes: Sequence[Size], prepartitioned: Sequence[bool], ranks: int, memory: int
) -> int | None:
    """Returns a side that costs each rank no more to receive whole than a shuffle would, or None.

    A side that is `prepartitioned` by its keys needs no shuffle. The broadcast side must fit in
    memory, and its rows must not be emitted according to whether they matched.
    """
    shuffle_cost = (
        sum(transfer_cost(sizes[side]) for side in SIDES if not prepartitioned[side]) / ranks
    )
    sides = [
        side
        for side in (RIGHT, 1 - RIGHT)
        if not merge.emits_by_match(side)
        and transfer_cost(sizes[side]) <= min(shuffle_cost, memory * _MEMORY_SHARE)
    ]
    return min(sides, key=lambda side: transfer_cost(sizes[side]), default=None)


def format_size(size: Size) -> str:
    return f"{size.rows:,.0f} rows, {size.bytes / 2**20:,.1f} MB"
