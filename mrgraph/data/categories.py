"""Ordered categories, which users know as Arrow's ordered dictionary arrays.

In a batch, such a column holds plain values, and its extension type holds the categories. So it is
hashed, joined and sent as any other column is, and batches with equal types agree on the order.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from mrgraph.data import nested

_SHOWN_CATEGORIES = 6


class Categories(pa.ExtensionType):  # type: ignore[misc]
    """The type of a column whose values are all among `values`, and compare in that order.

    If `values` is empty, the order is unknown and the column may hold any values. That is the case
    where a schema declares an ordered dictionary, or where parts disagree on the order.
    """

    def __init__(self, serialized: bytes) -> None:
        """Takes an IPC stream of the categories, whose column is named after the index type."""
        batch = pa.ipc.open_stream(serialized).read_next_batch()
        self._serialized = serialized
        self.values: pa.Array = batch.column(0)
        self.index_type: pa.DataType = pa.type_for_alias(batch.schema.names[0])
        # Checkpoints store this name and the serialized form, so neither may change.
        super().__init__(self.values.type, "mrgraph.categories")

    @staticmethod
    def of(values: pa.Array, index_type: pa.DataType) -> Categories:
        batch, sink = pa.record_batch([values], [str(index_type)]), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        return _deserialize(sink.getvalue().to_pybytes())

    def __arrow_ext_serialize__(self) -> bytes:
        return self._serialized

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: pa.DataType, serialized: bytes) -> Categories:
        return _deserialize(serialized)

    def __reduce__(self) -> tuple[Any, ...]:
        return _deserialize, (self._serialized,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Categories) and (
            self._serialized == other._serialized
            or (self.index_type == other.index_type and self.values.equals(other.values))
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return len(self.values)

    def __str__(self) -> str:
        shown = [str(value) for value in self.values[:_SHOWN_CATEGORIES]]
        order = " < ".join(shown + ["..."] * (len(self.values) > len(shown)))
        return f"ordered categories of {self.storage_type} ({order or 'order unknown'})"

    @functools.cached_property
    def is_ascending(self) -> bool:
        """Whether the categories are in the order that their values have anyway."""
        values = self.values
        return bool(len(values)) and not _compute().less(values[:-1], values[1:]).false_count

    def includes(self, other: Categories) -> bool:
        """Returns whether all of the other's categories are among these, in the same order."""
        if other.storage_type != self.storage_type or not len(other.values):
            return False
        places = _compute().index_in(other.values, value_set=self.values)
        return not places.null_count and not _compute().less(places[:-1], places[1:]).false_count


@functools.lru_cache(maxsize=64)
def _deserialize(serialized: bytes) -> Categories:
    return Categories(serialized)


pa.register_extension_type(Categories.of(pa.nulls(0), pa.int8()))


def _compute() -> Any:
    """Returns Arrow's compute module, which is slow to import."""
    import pyarrow.compute

    return pyarrow.compute


def is_categories(type: pa.DataType) -> bool:
    return isinstance(type, Categories)


def are_in(type: pa.DataType) -> bool:
    """Returns whether the type is ordered categories, or has some within it."""
    return nested.contains(type, is_categories)


def check_order(type: pa.DataType, subject: str) -> None:
    """Raises TypeError if the type lacks an order. `subject` names the column for the message."""
    if lacks_order(type):
        raise TypeError(
            f"{subject} has ordered categories whose order is unknown, because a schema does not"
            f" list them or its parts disagree on them: cast it to {value_type(type)} to compare"
            " its plain values"
        )


def lacks_order(type: pa.DataType) -> bool:
    """Returns whether the type is categories of unknown order, or has some within it."""
    return nested.contains(type, lambda inner: is_categories(inner) and not len(inner.values))


def from_dictionary(dictionary: pa.Array, indices: pa.Array) -> pa.Array:
    """Returns the column for an ordered dictionary array, given its decoded dictionary."""
    values = dictionary.take(indices)
    try:
        distinct = dictionary.drop_null().unique()
        _compute().less(distinct, distinct)
    except pa.ArrowNotImplementedError:
        # Arrow cannot look up such values, of which the common ones are pandas' rising intervals.
        return values
    if nested.is_extension(values.type) or pa.types.is_null(values.type):
        return values
    return Categories.of(distinct, indices.type).wrap_array(values)


def to_dictionaries(array: pa.Array) -> pa.Array:
    """Returns a column as users get it, with ordered dictionaries in place of categories."""

    def encode(column: pa.Array) -> pa.Array:
        type = column.type
        if not len(type.values):
            return column.storage
        indices = _positions(column).cast(type.index_type)
        return pa.DictionaryArray.from_arrays(indices, type.values, ordered=True, safe=False)

    return nested.replaced(array, is_categories, encode)


def to_values(array: pa.Array) -> pa.Array:
    """Returns a column with plain values in place of categories."""
    return nested.replaced(array, is_categories, lambda column: column.storage)


def value_type(type: pa.DataType) -> pa.DataType:
    """Returns the type that `to_values` gives."""
    return to_values(pa.nulls(0, type)).type if are_in(type) else type


def to_positions(array: pa.Array, subject: str) -> pa.Array:
    """Returns a column with each category replaced by its position in the order, as an int32."""
    if not are_in(array.type):
        return array
    check_order(array.type, subject)
    return nested.replaced(array, is_categories, _positions)


def _positions(column: pa.Array) -> pa.Array:
    return _compute().index_in(column.storage, value_set=column.type.values)


def from_values(values: pa.Array, type: Categories) -> pa.Array:
    """Gives plain values the type. Raises ValueError for one that is not among its categories."""
    column = type.wrap_array(values)
    if len(type.values) and (places := _positions(column)).null_count > values.null_count:
        stray = values.filter(places.is_null()).drop_null()[0]
        raise ValueError(f"{stray.as_py()!r:.80} is not among the {type}")
    return column


def common_type(types: Sequence[Categories]) -> Categories:
    """Returns the one of these types that includes the others, or else one of unknown order."""
    longest = max(types, key=lambda type: len(type.values))
    if all(type == longest or longest.includes(type) for type in types):
        return longest
    return Categories.of(longest.values[:0], longest.index_type)
