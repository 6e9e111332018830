"""Whether to broadcast one side of a join: asked of estimates when planning, else of measures."""

from collections.abc import Sequence

from mrgraph.ir.merge import RIGHT, SIDES, Merge
from mrgraph.lowering.cost.size import Size

# The work of hashing and placing a row, as bytes moved.
_ROW_BYTES = 16
# A broadcast side may take this part of a rank's memory, index aside.
_MEMORY_SHARE = 1 / 8


def weight(size: Size) -> float:
    return size.bytes + _ROW_BYTES * size.rows


def lighter_side(sizes: Sequence[Size]) -> int:
    return min(reversed(SIDES), key=lambda side: weight(sizes[side]))


def side_to_broadcast(
    merge: Merge, sizes: Sequence[Size], placed: Sequence[bool], ranks: int, memory: int
) -> int | None:
    """The side whose copies cost a rank less than its share of a shuffle, if there is one.

    Sides that are `placed` by their keys need no shuffle.
    """
    shuffled = sum(weight(sizes[side]) for side in SIDES if not placed[side]) / ranks
    sides = [
        side
        for side in (RIGHT, 1 - RIGHT)
        if not merge.emits_by_match(side)
        and weight(sizes[side]) <= min(shuffled, memory * _MEMORY_SHARE)
    ]
    return min(sides, key=lambda side: weight(sizes[side]), default=None)


def shown(size: Size) -> str:
    return f"{size.rows:,.0f} rows, {size.bytes / 2**20:,.1f} MB"
