"""What the code that runs on a rank may know of the run."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from mrgraph.lowering.physical.op import Op
from mrgraph.runtime.memory.budget import Budget
from mrgraph.settings import Settings


@dataclass
class Environment:
    """One rank's view of one run."""

    rank: int
    ranks: int
    settings: Settings
    budget: Budget
    # The send buffer's bytes: the same on all ranks.
    buffer: int = 1 << 24
    # The same on all ranks, and unlike any other run's.
    run_id: str = ""
    # Each rank's host.
    hosts: tuple[int, ...] = (0,)
    # Operators that chose at run time not to keep their partitioning.
    broke_partitioning: set[Op] = field(default_factory=set)
    # Operators are made in the plan's order, so numbers that they draw then are alike on all ranks.
    serials: Iterator[int] = field(default_factory=count)
    # State that an operator leaves for those of later supersteps.
    shared: dict[Op, Any] = field(default_factory=dict)

    @property
    def batch_bytes(self) -> int:
        """About how large a batch in flight should be."""
        return max(1, min(1 << 20, self.budget.memory // 64))

    def share(self, total: int) -> range:
        """This rank's stretch of `total` things in a row."""
        return range(total * self.rank // self.ranks, total * (self.rank + 1) // self.ranks)
