"""Searches and rebuilds nested Arrow types and arrays: lists, structs, maps and unions."""

from collections.abc import Callable, Sequence

import pyarrow as pa

TypeTest = Callable[[pa.DataType], bool]


def fields_of(type: pa.DataType) -> list[pa.Field]:
    return [type.field(child) for child in range(type.num_fields)]


def is_extension(type: pa.DataType) -> bool:
    return isinstance(type, pa.BaseExtensionType)


def contains(type: pa.DataType, test: TypeTest) -> bool:
    """Returns whether the type, or any type within it, passes the test."""
    if test(type):
        return True
    if isinstance(type, pa.BaseExtensionType):
        return contains(type.storage_type, test)
    if isinstance(type, pa.DictionaryType):
        return contains(type.value_type, test)
    return bool(type.num_fields) and any(contains(field.type, test) for field in fields_of(type))


def with_field_types(type: pa.DataType, types: Sequence[pa.DataType]) -> pa.DataType:
    """Returns a nested type of the same kind, whose fields have the given types."""
    fields = [field.with_type(new) for field, new in zip(fields_of(type), types, strict=True)]
    if pa.types.is_struct(type):
        return pa.struct(fields)
    if pa.types.is_union(type):
        return pa.union(fields, type.mode, type.type_codes)
    if pa.types.is_map(type):
        key, item = fields_of(types[0])
        return pa.map_(key, item, type.keys_sorted)
    if pa.types.is_fixed_size_list(type):
        return pa.list_(fields[0], type.list_size)
    if pa.types.is_list_view(type):
        return pa.list_view(fields[0])
    if pa.types.is_large_list_view(type):
        return pa.large_list_view(fields[0])
    return pa.large_list(fields[0]) if pa.types.is_large_list(type) else pa.list_(fields[0])


def with_children(
    array: pa.Array, convert: Callable[[list[pa.Array]], Sequence[pa.Array]]
) -> pa.Array:
    """Rebuilds a nested array from its converted children, which must keep their lengths."""
    # A slice shares the whole children of its parent. Its copy has only its own values.
    array = pa.concat_arrays([array])
    type = array.type
    has_fields = pa.types.is_struct(type) or pa.types.is_union(type)
    children = convert(
        [array.field(child) for child in range(type.num_fields)] if has_fields else [array.values]
    )
    return pa.Array.from_buffers(
        with_field_types(type, [child.type for child in children]),
        len(array),
        array.buffers()[: type.num_buffers],
        children=children,
    )


def replaced(array: pa.Array, test: TypeTest, convert: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Converts the array, or each outermost array within it, whose type passes the test.

    An extension type whose storage changes is lost.
    """
    if not contains(array.type, test):
        return array
    if test(array.type):
        return convert(array)
    if is_extension(array.type):
        return replaced(array.storage, test, convert)
    return with_children(array, lambda children: [replaced(c, test, convert) for c in children])


def find(array: pa.Array, test: TypeTest) -> list[pa.Array]:
    """Returns each outermost array within this one, or the array itself, whose type passes."""
    found: list[pa.Array] = []

    def keep(inner: pa.Array) -> pa.Array:
        found.append(inner)
        return inner

    replaced(array, test, keep)
    return found


def storage(array: pa.Array) -> pa.Array:
    """Returns the array with every extension type within it replaced by its storage."""
    return replaced(array, is_extension, lambda extension: storage(extension.storage))


def storage_type(type: pa.DataType) -> pa.DataType:
    """Returns the type that `storage` gives."""
    return storage(pa.nulls(0, type)).type if contains(type, is_extension) else type
