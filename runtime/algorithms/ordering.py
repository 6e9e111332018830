"""The two ways to order rows: by canonical keys, and by Python's `<`."""

import bisect
import contextlib
import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from mrgraph.data import columns, keys
from mrgraph.data.batch import Batch
from mrgraph.data.columns import Rows

# For each row, how many bounds come before it, and how many do not come after it.
Search: TypeAlias = Callable[[Batch], tuple[Rows, Rows]]


class Order(Protocol):
    names: Sequence[str]

    def arrange(self, batch: Batch) -> Rows:
        """The rows' stable order."""

    def search(self, bounds: Batch) -> Search:
        """A function that places rows among the bounds, which are in order."""


class CanonicalOrder:
    def __init__(self, by: Sequence[tuple[str, bool]]) -> None:
        self.names: Sequence[str] = [name for name, _ in by]
        self._descending = [descending for _, descending in by]

    def arrange(self, batch: Batch) -> Rows:
        return keys.sort_order([batch[name] for name in self.names], self._descending)

    def search(self, bounds: Batch) -> Search:
        encoded = columns.to_list(keys.encode([bounds[n] for n in self.names], self._descending))
        return lambda batch: keys.search(encoded, [batch[n] for n in self.names], self._descending)


class PythonOrder:
    """What `sorted` gives, errors included, but with NaN after the numbers.

    The kernels' order is nearly always the same and much faster. So it is tried first, and kept
    if a comparison or two for each row confirm it.
    """

    def __init__(self, name: str, descending: bool = False) -> None:
        self.names: Sequence[str] = [name]
        self._descending = descending
        self._canonical = CanonicalOrder([(name, descending)])

    def arrange(self, batch: Batch) -> Rows:
        values = batch[self.names[0]]
        if not isinstance(values, list):
            return self._canonical.arrange(batch)
        with contextlib.suppress(TypeError, ValueError):
            order = self._canonical.arrange(batch)
            arranged = columns.to_list(columns.take(values, order))
            if self._in_order(arranged, arranged[1:]):
                return order
        rows = sorted(range(len(values)), key=values.__getitem__, reverse=self._descending)
        return np.array(rows, np.uint32)

    def search(self, bounds: Batch) -> Search:
        limits = columns.to_list(bounds[self.names[0]])
        native_type = getattr(columns.pack(limits), "type", None)
        canonical = None
        with contextlib.suppress(TypeError, ValueError):
            canonical = self._canonical.search(bounds)

        def search(batch: Batch) -> tuple[Rows, Rows]:
            column = batch[self.names[0]]
            if canonical and not isinstance(column, list) and column.type == native_type:
                return canonical(batch)
            values = columns.to_list(column)
            with contextlib.suppress(TypeError, ValueError):
                if canonical and self._confirms(limits, values, *(found := canonical(batch))):
                    return found
            return self._bisect(limits, values)

        return search

    def _in_order(self, firsts: Any, seconds: Any) -> bool:
        earlier, later = (seconds, firsts) if self._descending else (firsts, seconds)
        return not any(map(operator.lt, later, earlier))

    def _confirms(self, limits: list[Any], values: list[Any], below: Rows, through: Rows) -> bool:
        after = np.flatnonzero(below).astype(np.uint32)
        before = np.flatnonzero(through < len(limits)).astype(np.uint32)
        take = columns.take
        return self._in_order(take(limits, below[after] - 1), take(values, after)) and (
            self._in_order(take(values, before), take(limits, through[before]))
        )

    def _bisect(self, limits: list[Any], values: list[Any]) -> tuple[Rows, Rows]:
        rising = limits[::-1] if self._descending else limits
        below = np.array([bisect.bisect_left(rising, value) for value in values], np.uint32)
        through = np.array([bisect.bisect_right(rising, value) for value in values], np.uint32)
        return (
            (len(limits) - through, len(limits) - below) if self._descending else (below, through)
        )
