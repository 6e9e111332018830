"""The two sort orders: by the canonical key encoding, and by Python's `<`.

Tables are sorted by the encoding in `mrgraph.data.keys`. Bags are sorted as `sorted` would sort
them.
"""

import bisect
import contextlib
import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from mrgraph.data import categories, columns, keys
from mrgraph.data.batch import Batch
from mrgraph.data.columns import Column, Rows

# A function that locates rows among sorted bounds. For each row it returns the number of bounds
# that sort before the row, and the number that sort before it or equal it, as `bisect_left` and
# `bisect_right` do.
Search: TypeAlias = Callable[[Batch], tuple[Rows, Rows]]


class Order(Protocol):
    """A sort order on the columns `names`."""

    names: Sequence[str]

    def argsort(self, batch: Batch) -> Rows:
        """Returns the row numbers in sorted order. Equal rows keep their input order."""

    def search(self, bounds: Batch) -> Search:
        """Returns a function that locates rows among `bounds`, which must be sorted."""


class CanonicalOrder:
    """The order of the canonical key encoding, over (column, descending) pairs.

    Ordered categories follow their own order. A join, whose sides may have different categories,
    passes `by_value=True` to compare their plain values instead.
    """

    def __init__(self, by: Sequence[tuple[str, bool]], *, by_value: bool = False) -> None:
        self.names: Sequence[str] = [name for name, _ in by]
        self._descending = [descending for _, descending in by]
        self._by_value = by_value

    def argsort(self, batch: Batch) -> Rows:
        return keys.sort_order(self._keys(batch), self._descending)

    def search(self, bounds: Batch) -> Search:
        encoded = columns.to_list(keys.encode(self._keys(bounds), self._descending))
        return lambda batch: keys.search(encoded, self._keys(batch), self._descending)

    def _keys(self, batch: Batch) -> list[Column]:
        return [self._key(name, batch[name]) for name in self.names]

    def _key(self, name: str, column: Column) -> Column:
        if self._by_value or isinstance(column, list):
            return column
        return categories.to_positions(column, f"column {name!r}")


class PythonOrder:
    """The order of Python's `sorted`, including its errors, except that NaN follows the numbers.

    The canonical order is nearly always the same, and its kernels are much faster. It is therefore
    tried first, and its result is kept if one or two Python comparisons per row confirm it.
    """

    def __init__(self, name: str, descending: bool = False) -> None:
        self.names: Sequence[str] = [name]
        self._descending = descending
        self._canonical = CanonicalOrder([(name, descending)])

    def argsort(self, batch: Batch) -> Rows:
        values = batch[self.names[0]]
        if not isinstance(values, list):
            return self._canonical.argsort(batch)
        with contextlib.suppress(TypeError, ValueError):
            order = self._canonical.argsort(batch)
            sorted_values = columns.to_list(columns.take(values, order))
            if self._in_order(sorted_values, sorted_values[1:]):
                return order
        rows = sorted(range(len(values)), key=values.__getitem__, reverse=self._descending)
        return np.array(rows, np.uint32)

    def search(self, bounds: Batch) -> Search:
        bound_values = columns.to_list(bounds[self.names[0]])
        native_type = getattr(columns.pack(bound_values), "type", None)
        canonical = None
        with contextlib.suppress(TypeError, ValueError):
            canonical = self._canonical.search(bounds)

        def search(batch: Batch) -> tuple[Rows, Rows]:
            column = batch[self.names[0]]
            if canonical and not isinstance(column, list) and column.type == native_type:
                return canonical(batch)
            values = columns.to_list(column)
            with contextlib.suppress(TypeError, ValueError):
                if canonical and self._python_agrees(
                    bound_values, values, *(result := canonical(batch))
                ):
                    return result
            return self._bisect(bound_values, values)

        return search

    def _in_order(self, firsts: Any, seconds: Any) -> bool:
        """Returns whether no value in `seconds` sorts before its counterpart in `firsts`."""
        earlier, later = (seconds, firsts) if self._descending else (firsts, seconds)
        return not any(map(operator.lt, later, earlier))

    def _python_agrees(
        self, bound_values: list[Any], values: list[Any], left: Rows, right: Rows
    ) -> bool:
        """Returns whether Python's `<` also puts each value between its neighboring bounds."""
        has_previous = np.flatnonzero(left).astype(np.uint32)
        has_next = np.flatnonzero(right < len(bound_values)).astype(np.uint32)
        take = columns.take
        return self._in_order(
            take(bound_values, left[has_previous] - 1), take(values, has_previous)
        ) and (self._in_order(take(values, has_next), take(bound_values, right[has_next])))

    def _bisect(self, bound_values: list[Any], values: list[Any]) -> tuple[Rows, Rows]:
        """Locates the values among the bounds with Python comparisons only."""
        ascending = bound_values[::-1] if self._descending else bound_values
        left = np.array([bisect.bisect_left(ascending, value) for value in values], np.uint32)
        right = np.array([bisect.bisect_right(ascending, value) for value in values], np.uint32)
        return (
            (len(bound_values) - right, len(bound_values) - left)
            if self._descending
            else (left, right)
        )
