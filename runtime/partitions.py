"""Cutting spooled rows into parts that fit in memory, for grouping and sorting."""

import math
from collections.abc import Callable, Iterator

from mrgraph.runtime import keys
from mrgraph.runtime.batch import Batch, Coalescer
from mrgraph.runtime.columns import Rows
from mrgraph.runtime.memory import Budget, Claim, Spool

# More parts at a time would make each one's batches too small to be worth a call.
_MAX_PARTS = 32
# Well under the 2 GiB of text that one Arrow array holds.
_MAX_PART_BYTES = 1 << 29
# However small the budget, splitting further would cost more in bookkeeping than it saves.
_MIN_PART_BYTES = 1 << 14
_MAX_BATCH_BYTES = 4 << 20


def room(claim: Claim) -> int:
    """The memory that the work on one part may take."""
    return max(min(claim.allowance, _MAX_PART_BYTES), _MIN_PART_BYTES)


def batch_bytes(budget: Budget) -> int:
    """The size of batches in flight."""
    return max(min(budget.memory // 64, _MAX_BATCH_BYTES), 1)


def part_count(needed: int, room: int) -> int:
    """How many ways to split now, so that few and even splits end in parts with room to spare."""
    parts = 1.3 * needed / room
    passes = max(1, math.ceil(math.log(parts, _MAX_PARTS)))
    return max(2, math.ceil(parts ** (1 / passes)))


def split(
    spool: Spool, count: int, part_of: Callable[[Batch], Rows], budget: Budget
) -> list[Spool]:
    """Empties the spool into `count` others. Rows keep their order."""
    parts = [Spool(budget) for _ in range(count)]
    for batch in coalesced(spool, batch_bytes(budget)):
        for number, rows in keys.scatter(batch, part_of(batch), count):
            parts[number].add(rows)
    return parts


def coalesced(spool: Spool, size: int) -> Iterator[Batch]:
    coalescer = Coalescer(size)
    for batch in spool.drain():
        yield from coalescer.add(batch)
    yield from coalescer.flush()
