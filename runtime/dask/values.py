"""The values of tasks that one rank keeps while a task graph runs."""

from collections import Counter
from typing import Any

from mrgraph.data.batch import Batch
from mrgraph.runtime.memory.budget import Budget, Spool

# A smaller value is not worth a spool of its own.
_MIN_SPILLABLE_BYTES = 1 << 13
# Values of these types are taken to be small without being measured.
_SCALAR_TYPES = frozenset([int, float, bool, type(None)])


class TaskValues:
    """Values by task number. Each is freed at its last use, and large ones may spill before it."""

    def __init__(self, uses: Counter[int], budget: Budget) -> None:
        self._remaining_uses = uses
        self._budget = budget
        self._resident: dict[int, Any] = {}
        self._spools: dict[int, Spool] = {}

    def put(self, number: int, value: Any, *, may_spill: bool = True) -> None:
        if may_spill and type(value) not in _SCALAR_TYPES:
            batch = Batch.of_records([value])
            if batch.nbytes >= _MIN_SPILLABLE_BYTES:
                self._spools[number] = Spool(self._budget)
                self._spools[number].add(batch)
                return
        self._resident[number] = value

    def use(self, number: int) -> Any:
        """Returns a task's value, and counts one use of it."""
        self._remaining_uses[number] -= 1
        is_last = not self._remaining_uses[number]
        if number in self._resident:
            return self._resident.pop(number) if is_last else self._resident[number]
        (batch,) = self._spools.pop(number).drain() if is_last else self._spools[number]
        return batch.records()[0]

    def clear(self) -> None:
        self._resident.clear()
        self._spools.clear()
