"""Finds one type for columns whose types differ, and converts columns to it.

Arrow's null type says that no value has shown the type yet, so it gives way to any other type.
"""

from collections.abc import Sequence

import pyarrow as pa

from mrgraph.data import categories, nested
from mrgraph.data.categories import Categories


def has_null_type(type: pa.DataType) -> bool:
    return nested.contains(type, pa.types.is_null)


def filled(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """Returns the type with each null type within it replaced by the other type's, at any depth.

    It returns None if the two differ in any other way.
    """
    if first == second or pa.types.is_null(second):
        return first
    if pa.types.is_null(first):
        return second
    if not _have_same_shape(first, second):
        return None
    pairs = zip(nested.fields_of(first), nested.fields_of(second), strict=True)
    types = [filled(left.type, right.type) for left, right in pairs]
    return None if any(type is None for type in types) else nested.with_field_types(first, types)


def _have_same_shape(first: pa.DataType, second: pa.DataType) -> bool:
    """Returns whether two types are nested, and differ at most in the types of their fields."""
    if first.id != second.id or not first.num_fields or first.num_fields != second.num_fields:
        return False
    return bool(
        nested.with_field_types(first, [f.type for f in nested.fields_of(second)]) == second
    )


def common_type(name: str, types: Sequence[pa.DataType]) -> pa.DataType:
    """Returns a type that can hold the values of all the types, which the column `name` has."""
    types = [type for type in types if not pa.types.is_null(type)] or [pa.null()]
    first = types[0]
    if all(type == first for type in types):
        return first
    if all(_have_same_shape(first, type) for type in types):
        by_field = zip(*map(nested.fields_of, types), strict=True)
        field_types = [common_type(name, [field.type for field in same]) for same in by_field]
        return nested.with_field_types(first, field_types)
    plain = list(map(categories.value_type, types))
    if all(map(categories.is_categories, types)) and all(type == plain[0] for type in plain):
        common = categories.common_type(types)
        # If each part's categories ascend, the plain values keep the order of all of them.
        is_plain = not len(common.values) and all(type.is_ascending for type in types)
        return plain[0] if is_plain else common
    if all(pa.types.is_timestamp(t) and t.tz for t in plain) and len({t.tz for t in plain}) > 1:
        plain = [pa.timestamp(type.unit, "UTC") for type in plain]
    try:
        schemas = [pa.schema([(name, type)]) for type in plain]
        return pa.unify_schemas(schemas, promote_options="permissive")[0].type
    except pa.ArrowException:
        described = " and ".join(dict.fromkeys(map(str, types)))
        raise TypeError(f"column {name!r} has the types {described}: cast it to one") from None


def _needs_own_cast(type: pa.DataType) -> bool:
    """Tests for the types that Arrow cannot cast to within a nested type."""
    is_view = pa.types.is_list_view(type) or pa.types.is_large_list_view(type)
    return bool(is_view or pa.types.is_union(type) or nested.is_extension(type))


def cast(array: pa.Array, type: pa.DataType) -> pa.Array:
    """Converts a column to the type. A lossy cast raises."""
    source = array.type
    if source == type:
        return array
    if pa.types.is_null(source):
        return pa.nulls(len(array), type)
    if isinstance(type, Categories):
        are_known = isinstance(source, Categories) and len(source.values) and len(type.values)
        if are_known and source.storage_type == type.storage_type:
            if not type.includes(source):
                raise ValueError(f"expected {type}, but got {source}")
            return type.wrap_array(array.storage)
        return categories.from_values(cast(categories.to_values(array), type.storage_type), type)
    if _have_same_shape(source, type):
        types = [field.type for field in nested.fields_of(type)]
        if has_null_type(source) or nested.contains(type, _needs_own_cast):
            return nested.with_children(array, lambda children: list(map(cast, children, types)))
    elif categories.are_in(type):
        return cast(categories.to_values(array).cast(categories.value_type(type)), type)
    return categories.to_values(array).cast(type)
