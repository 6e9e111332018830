"""The information about a run that operators and algorithms have access to."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from mrgraph.ir.node import Origin
from mrgraph.lowering.physical.op import Op
from mrgraph.runtime.backlog import Backlog
from mrgraph.runtime.function_status import FunctionStatus
from mrgraph.runtime.memory.budget import Budget
from mrgraph.settings import Settings


@dataclass(eq=False, repr=False)
class Environment:
    """One rank's view of one run. All operators of that rank share it."""

    rank: int
    ranks: int
    settings: Settings
    budget: Budget
    # The size of the send buffer in bytes. It is the same on all ranks.
    buffer: int = 1 << 24
    # An identifier that is the same on all ranks and unique to this run.
    run_id: str = ""
    # The host number of each rank.
    hosts: tuple[int, ...] = (0,)
    # The ids of the users' partitioners that must give a key the same owner on every rank.
    required_partitioners: frozenset[int] = frozenset()
    # The operators of the current superstep.
    running: Sequence[Op] = ()
    # Estimates the fraction of an operator's input that has been read, or gives None.
    fraction_read: Callable[[Op], float | None] = lambda op: None
    # The operators that chose at run time not to keep the partitioning that the plan expects.
    broke_partitioning: set[Op] = field(default_factory=set)
    # The combiners whose tables fill the send buffer at present.
    full_combiners: set[Op] = field(default_factory=set)
    # A counter. Operators are constructed in the plan's order, so a number that a constructor draws
    # is the same on all ranks.
    serial_numbers: Iterator[int] = field(default_factory=count)
    # The backlog of each map. The maps that follow a scan may share that of the scan.
    backlogs: dict[Op, Backlog] = field(default_factory=lambda: defaultdict(Backlog))
    # State that an operator leaves for operators of later supersteps.
    shared: dict[Op, Any] = field(default_factory=dict)
    # The status of each of the user's functions, by its id and origin. Operators add theirs when
    # they are constructed, so the order is the same on all ranks.
    functions: dict[tuple[int, Origin], FunctionStatus] = field(default_factory=dict)
    # The seconds that the interpreter is expected to take for each set of functions so far.
    expected_seconds: dict[Hashable, float] = field(default_factory=dict)

    @property
    def batch_bytes(self) -> int:
        """The target size in bytes of a batch that passes between operators."""
        return max(1, min(1 << 20, self.budget.memory // 64))
